// Reads a web Request. Its body and its query get the shape that the parsers of Express give them.
import { keyError, LockError } from '../../errors.js';
import { isForm, isJson } from '../../keys/body.js';
import type { BodyNeed } from '../binding.js';
import { cloneOf } from './clone.js';

type Fields = Record<string, string | string[]>;
/** A Response, or a framework's request that keeps a copy of its body. */
export type BodyReader = Pick<Response, 'text' | 'formData' | 'arrayBuffer'>;

/** The most that is read of a body. The handler can still read it, so it is in memory twice. */
export const MAX_BODY_BYTES = 8 * 1024 * 1024;
const TOO_LARGE =
  `The request's body is over ${MAX_BODY_BYTES / 2 ** 20} MiB, which is the most that is read for a ` +
  'lock key or a fingerprint.';
const USED_UP = 'earlier middleware has used up the Request. Let it read a clone, or c.req on Hono';

/** A function, so that a malformed body is an error only where a key needs it. */
const bodies = new WeakMap<Request, () => unknown>();
const emptyBodies = new WeakSet<Request>();

export function bodyOf(request: Request): unknown {
  return bodies.get(request)?.();
}

/** Deno and Next.js give a stream even to a request without a body, so only `loadBody` can tell. */
export function isKnownEmpty(request: Request): boolean {
  return emptyBodies.has(request);
}

/** Makes `bodyOf` ready. `copy` has the body if earlier middleware has read it. */
export async function loadBody(request: Request, need: BodyNeed, copy?: BodyReader): Promise<void> {
  if (bodies.has(request) || request.method === 'GET' || request.method === 'HEAD') return;
  const headers = { 'content-type': request.headers.get('content-type') ?? '' };
  const parse = isJson(headers) ? parseJson : isForm(headers) ? parseForm : readBytes;
  // Bytes have no fields, and may be an upload of any size.
  if (parse === readBytes && need === 'fields' && !copy) return;
  const fail = (problem: string): void => void bodies.set(request, () => raise(keyError(problem)));
  if (request.bodyUsed && !copy) return fail(USED_UP);
  const body = copy ?? new Response(await readClone(request), { headers });
  try {
    const value = await parse(body);
    if (value === undefined) emptyBodies.add(request);
    bodies.set(request, () => value);
  } catch {
    fail(`the body is not ${parse === parseJson ? 'valid JSON' : 'a valid form'}`);
  }
}

async function readClone(request: Request): Promise<Buffer> {
  if (Number(request.headers.get('content-length')) > MAX_BODY_BYTES) throw tooLarge();
  const reader = (cloneOf(request).body as ReadableStream<Uint8Array> | null)?.getReader();
  const chunks: Uint8Array[] = [];
  let size = 0;
  for (let read; (read = await reader?.read().catch(cutOff))?.value;) {
    chunks.push(read.value);
    if ((size += read.value.byteLength) <= MAX_BODY_BYTES) continue;
    // The promise settles only when the original is cancelled too.
    reader!.cancel().catch(() => {});
    throw tooLarge();
  }
  if (size === 0) emptyBodies.add(request);
  return Buffer.concat(chunks);
}

/** No bytes give {}, as in the parsers of Express and Koa. */
async function parseJson(body: BodyReader): Promise<unknown> {
  const text = await body.text();
  return text === '' ? {} : JSON.parse(text);
}

async function readBytes(body: BodyReader): Promise<Buffer | undefined> {
  const bytes = await body.arrayBuffer();
  return bytes.byteLength === 0 ? undefined : Buffer.from(bytes);
}

/** Leaves files out, as the parsers of other frameworks do. */
async function parseForm(body: BodyReader): Promise<Fields> {
  return toFields(await body.formData());
}

/** A repeated name gives a list, which is no key: a handler might read either of its values. */
export function toFields(entries: Iterable<[string, unknown]>): Fields {
  const lists = new Map<string, string[]>();
  for (const [name, value] of entries) {
    if (typeof value !== 'string') continue;
    if (!lists.has(name)) lists.set(name, []);
    lists.get(name)!.push(value);
  }
  const fields = [...lists].map(([name, all]) => [name, all.length === 1 ? all[0] : all]);
  return Object.fromEntries(fields) as Fields;
}

function tooLarge(): LockError {
  return new LockError('LOCK_KEY_INVALID', TOO_LARGE, { status: 413 });
}

function cutOff(): never {
  throw keyError('the upload of the body was cut off');
}

function raise(error: Error): never {
  throw error;
}

/** The path and the query, without parsing the URL again. */
export function targetOf({ url }: Request): string {
  return url.replace(/^[^/]*\/\/[^/]*/, '');
}
