import { keyError } from '../errors.js';
import type { Exchange } from '../http/exchange.js';
import { isEmptyObject, isMultipart, isUnparsed } from '../keys/body.js';
import { fingerprint } from '../keys/fingerprint.js';

type Request = Pick<Exchange, 'method' | 'header' | 'requestBody'>;

const REPLACEMENT_CHARACTER = /%EF%BF%BD|\uFFFD/gi;
const UNPARSED =
  'no body parser has read the body, so a retry cannot be compared with this request. ' +
  'Mount a parser for its Content-Type before idempotent, or give idempotent a fingerprint function';
const MULTIPART =
  'the files of a multipart body are not in the parsed body, so a retry cannot be compared with ' +
  'this request. Give idempotent a fingerprint function';

/**
 * The hash of a request's method, path, query and parsed body. The query is read from `target`, the
 * URL as it was sent, so that a retry has the same fingerprint on every framework.
 */
export function requestFingerprint(request: Request, target: string, body: unknown): string {
  const at = target.indexOf('?');
  const path = at < 0 ? target : target.slice(0, at);
  const search = at < 0 ? '' : target.slice(at + 1);
  const parts = [request.method, path, sortedQuery(search), ...parsedBody(request, body)];
  return fingerprint(parts, 'the request');
}

/**
 * Decoding turns all bytes that are not UTF-8, such as a name in GBK, into one replacement character.
 * Such a query therefore counts as its text, with the escapes as they were sent.
 */
function sortedQuery(search: string): string | [string, string][] {
  if (search === '') return [];
  const withoutOwn = search.replace(REPLACEMENT_CHARACTER, '-');
  const isLossy = [...new URLSearchParams(withoutOwn)].join().includes('\uFFFD');
  const query = new URLSearchParams(isLossy ? search.replaceAll('%', '%25') : search);
  query.sort();
  return isLossy ? query.toString() : [...query];
}

/** For a request without a body, parsers leave undefined, {} or ''. */
export function isBodyless(request: Request, body: unknown): boolean {
  const isBlank = body === undefined || body === '' || isEmptyObject(body);
  return isBlank && request.requestBody === 'none';
}

/** Empty for a request without a body. */
function parsedBody(request: Request, body: unknown): [body?: unknown] {
  if (isBodyless(request, body)) return [];
  const type = request.header('content-type') ?? '';
  if (isMultipart(type) && !Buffer.isBuffer(body)) throw keyError(MULTIPART);
  const headers = { 'content-type': type, 'content-length': request.header('content-length') };
  // Middleware that has started to collect a text body may leave '', which says as little as {}.
  if (isUnparsed(body === '' ? {} : body, headers, request.requestBody === 'read')) {
    throw keyError(UNPARSED);
  }
  return [body];
}
