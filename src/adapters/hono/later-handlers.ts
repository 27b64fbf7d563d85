import type { Context, Next } from 'hono';
import { isLockError } from '../../errors.js';
import { isTimeout } from '../../http/exchange.js';
import { GuardedRequest } from '../../http/guarded-request.js';
import { isByteStream } from '../../http/web/body.js';
import { isResponse, peekBody } from '../../http/web/response.js';
import { refusalFor, type Answer } from '../fetch/binding.js';
import { isAtHandler, wrapLaterHandlers } from './internals.js';

type Handler = (c: Context, next: Next) => unknown;

/** The body of the Response that a request's handler has returned, before middleware changed it. */
const handlerBodies = new WeakMap<Context, unknown>();

const overtaken = new WeakSet<Context>();

/** Makes the request's locks wait for each later handler, also for one that `timeout()` leaves behind. */
export function watchLaterHandlers(c: Context): void {
  wrapLaterHandlers(c, tracked);
}

/** The stream behind a Response, if a job may be feeding it. */
export function jobStreamOf(c: Context, response: Response): ReadableStream | undefined {
  const body = peekBody(response);
  // Compression makes a stream of any body, and hides the stream of a job.
  const isEncoded = body instanceof ReadableStream && response.headers.has('content-encoding');
  const source = isEncoded && (handlerBodies.has(c) || c.error) ? handlerBodies.get(c) : body;
  return source instanceof ReadableStream && !isByteStream(source) ? source : undefined;
}

/** It has the headers that earlier middleware has prepared. */
export function answerOn(c: Context, [body, init]: Answer): Response {
  return c.newResponse(body, init as Parameters<Context['newResponse']>[1] & object);
}

/** Hono's own error handler asks an error for its response, and so do most applications'. */
export function answerable(error: unknown, c: Context): unknown {
  if (!isLockError(error) || !error.expose) return error;
  const value = (): Response => answerOn(c, refusalFor(error));
  return Object.defineProperty(error, 'getResponse', { configurable: true, value });
}

/** Whether other code, such as a timeout, had made the Response by the time that the handler ended. */
export function isOvertaken(c: Context): boolean {
  return overtaken.has(c);
}

export async function callHandler(handler: Handler, c: Context, next: Next): Promise<unknown> {
  let result: unknown;
  let laterError: unknown;
  const ownNext: Next = () => Promise.resolve(next()).finally(() => (laterError = c.error));
  try {
    return (result = await handler(c, ownNext));
  } finally {
    if (c.finalized && isAnsweredByOthers(c, result, c.error !== laterError)) overtaken.add(c);
  }
}

/** A handler may set `c.res` itself, and that of a sub-application includes its `onError`. */
function isAnsweredByOthers({ res }: Context, result: unknown, hasError: boolean): boolean {
  if (hasError) return result !== res || isTimeout(res.status);
  if (!isResponse(result) || result === res) return false;
  // Hono copies a Response to add earlier middleware's headers.
  return result.status !== res.status || peekBody(result) !== peekBody(res);
}

function tracked(handler: Handler): Handler {
  return (c, next) => {
    const request = GuardedRequest.find(c);
    if (!request) return handler(c, next);
    const isHandler = isAtHandler(c);
    const call = async (): Promise<unknown> => {
      try {
        const result = await (isHandler ? callHandler(handler, c, next) : handler(c, next));
        if (isResponse(result) && !c.finalized) handlerBodies.set(c, peekBody(result));
        return result;
      } catch (error) {
        throw answerable(error, c);
      }
    };
    return isHandler ? request.trackHandler(call) : request.track(call);
  };
}
