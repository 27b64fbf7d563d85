import { keyError } from '../errors.js';
import { isBytes } from './fingerprint.js';

/** A request's headers, by their names in lower case. */
export type Headers = Readonly<Record<string, unknown>> | undefined;

const FORM_TYPE = /^(application\/x-www-form-urlencoded|multipart\/form-data)\s*(;|$)/i;
const JSON_TYPE = /^[^;]*[/+]json\s*(;|$)/i;

export function isForm(headers: Headers): boolean {
  return FORM_TYPE.test(String(headers?.['content-type']));
}

export function isMultipart(contentType = ''): boolean {
  return /^multipart\//i.test(contentType);
}

export function isJson(headers: Headers): boolean {
  return JSON_TYPE.test(String(headers?.['content-type']));
}

/** Throws if the body is a Buffer or text, in which a path can find no field. */
export function refuseRawBody(body: unknown, subject: string): void {
  if (typeof body !== 'string' && !isBytes(body)) return;
  const raw = typeof body === 'string' ? 'plain text' : 'a raw Buffer';
  throw keyError(
    `${subject} cannot be read, because the body is ${raw}. ` +
      'Parse it before the lock, or use <body|fingerprint> or a key function',
  );
}

/** Throws if the request has no body, or one that no parser has read. */
export function refuseAbsentBody(body: unknown, headers: Headers, subject: string): void {
  // A template cannot see the request's stream, so only the headers can show that `{}` was sent.
  const wasRead = headers?.['content-length'] === '2' && isJson(headers);
  if (!isUnparsed(body, headers, wasRead)) return;
  throw keyError(
    body === undefined
      ? `${subject} is missing because the request has no parsed body. ` +
          'Send one with its Content-Type, and mount a body parser before the lock'
      : `${subject} is missing: the body is empty, or no body parser read it`,
  );
}

/**
 * Whether `body` says nothing about the bytes that were sent. Express 4 and Koa's parser leave {} for
 * a type or a method that they do not parse. It stays there even if other middleware reads the bytes.
 */
export function isUnparsed(body: unknown, headers: Headers, wasRead: boolean): boolean {
  if (!isEmptyObject(body)) return body === undefined;
  const isTiny = Number(headers?.['content-length']) <= '{}'.length;
  return !(wasRead && (isTiny || isJson(headers) || isForm(headers)));
}

export function isEmptyObject(body: unknown): boolean {
  if (typeof body !== 'object' || body === null) return false;
  if (Array.isArray(body) || isBytes(body)) return false;
  for (const _name in body) return false;
  return true;
}
