import type { ServerResponse } from 'node:http';
import { setMethod } from '../../support/methods.js';
import type { Replay } from '../admission.js';
import { BODY_HEADERS, replayedValue } from '../capture.js';
import { hasNoBody, headerEntries, type Methods } from './response.js';

const REPLAYED = 'idempotent-replayed';

/** Node's response, or a framework's wrapper around it. */
export interface HeaderTarget {
  getHeader(name: string): unknown;
  setHeader(name: string, value: string | string[]): unknown;
  removeHeader(name: string): unknown;
}

export function setStoredHeaders(target: HeaderTarget, headers: Replay['headers']): void {
  for (const [name, stored] of Object.entries(headers)) {
    const value = replayedValue(name, stored, target.getHeader(name) as string | undefined);
    if (value === null) target.removeHeader(name);
    else target.setHeader(name, value);
  }
}

/** Sends the stored status and bytes. The headers that are not about the body must be set already. */
export function sendStoredBody(res: ServerResponse, { status, headers, body }: Replay): void {
  // Earlier middleware may have described a body of its own.
  for (const name of [...BODY_HEADERS, 'transfer-encoding']) {
    const value = headers[name];
    if (value) res.setHeader(name, value);
    else if (res.hasHeader(name)) res.removeHeader(name);
  }
  if (!hasNoBody(undefined, status)) res.setHeader('content-length', body.length);
  if (res.statusCode !== status && res.statusMessage) res.statusMessage = '';
  res.statusCode = status;
  // Given a whole body, Node spoils the letters of a file name that are not ASCII.
  if (!/[^ -~]/.test(String(headers['content-disposition']))) return void res.end(body);
  res.write(body);
  res.end();
}

/**
 * For a framework whose earlier middleware or hooks work on a response on its way out. They run for a
 * replay too, and set their headers anew. But the stored body has been through them already, so it
 * takes the place of whatever they make of it this time.
 */
export function keepStoredBody(res: ServerResponse, replay: Replay): void {
  const methods = res as unknown as Methods;
  const { writeHead, write, end } = methods;
  const restore = (): unknown => Object.assign(methods, { writeHead, write, end });
  /** Earlier middleware may refuse this caller. When it throws, Koa removes all headers. */
  const isRefused = (status = res.statusCode): boolean => {
    const isOwnRefusal = status >= 400 && status < 500 && status !== replay.status;
    if (!isOwnRefusal && res.hasHeader(REPLAYED)) return false;
    restore();
    for (const name of Object.keys(replay.headers)) {
      if (
        !['content-type', 'content-encoding'].includes(name) &&
        res.getHeader(name) === replay.headers[name]
      )
        res.removeHeader(name);
    }
    return true;
  };
  setMethod(methods, 'writeHead', (status, ...rest) => {
    for (const [name, value] of headerEntries(rest[1] ?? rest[0]))
      res.setHeader(name, value as string);
    return isRefused(Number(status)) ? writeHead.call(res, status) : res;
  });
  setMethod(methods, 'write', (...args) => !isRefused() || write.apply(res, args));
  setMethod(methods, 'end', (...args) => {
    if (isRefused()) return end.apply(res, args);
    restore();
    sendStoredBody(res, replay);
    return res;
  });
}
