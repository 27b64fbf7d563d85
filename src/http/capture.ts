// What the captures of Node's responses and of web responses have in common.
import type { HeaderChanges } from './exchange.js';

/** A copy of a response, as what follows a guard has made it. */
export interface ResponseCapture {
  /** Undefined until the response has begun. */
  readonly status: number | undefined;
  /** The headers that describe the body, and those that were changed after the guard. */
  readonly headers: HeaderChanges;
  /** The body so far, in the encoding that `headers` names. Undefined if it grew too large. */
  readonly body: Buffer | undefined;
}

/** By name, in lower case. */
export type HeaderMap = ReadonlyMap<string, string | string[]>;

/** These describe the bytes of the body, so they stay with those bytes whoever has set them. */
export const BODY_HEADERS: readonly string[] = [
  ...['content-type', 'content-encoding', 'content-length'],
  ...['etag', 'content-digest', 'repr-digest', 'digest', 'content-md5'],
];

/** Earlier middleware and the handler both add to these. What the handler adds is stored as ', item'. */
const LIST_HEADERS: readonly string[] = ['link', 'server-timing'];

/**
 * An object without a prototype, so that a header can have any name. Filling it in a loop is faster
 * than `Object.fromEntries`: with the short cut in `findAccident`, by 10% of an idempotent request.
 */
export function noHeaders(): HeaderChanges {
  return Object.create(null) as HeaderChanges;
}

export function headerChanges(before: HeaderMap, after: HeaderMap): HeaderChanges {
  const changes = noHeaders();
  for (const name of before.keys()) if (!after.has(name)) changes[name] = null;
  for (const [name, value] of after) {
    const earlier = before.get(name);
    if (String(value) === earlier?.toString()) continue;
    changes[name] = earlier && LIST_HEADERS.includes(name) ? addedTo(earlier, value) : value;
  }
  return changes;
}

/** `own` with the headers of `head` that describe the body, and without those that `head` lacks. */
export function withBodyHeaders(own: HeaderChanges, head: HeaderMap): HeaderChanges {
  const headers = noHeaders();
  for (const name in own) {
    const isKept = own[name] === null || head.has(name);
    if (isKept && !BODY_HEADERS.includes(name)) headers[name] = own[name]!;
  }
  for (const [name, value] of head) if (BODY_HEADERS.includes(name)) headers[name] = value;
  return headers;
}

/** The value of a header in a replay. `fresh` is what earlier middleware has set for the retry. */
export function replayedValue(
  name: string,
  stored: string | string[] | null,
  fresh: string | string[] | undefined,
): string | string[] | null {
  // CORS middleware has answered for the retry's origin, which may not be the first request's.
  if (name.startsWith('access-control-')) return fresh ?? stored;
  if (!LIST_HEADERS.includes(name) || typeof stored !== 'string' || stored[0] !== ',')
    return stored;
  return fresh === undefined ? stored.slice(1).trimStart() : asLine(fresh) + stored;
}

/** `value` without the items of `earlier` at its start. */
function addedTo(earlier: string | string[], value: string | string[]): string {
  const [start, line] = [asLine(earlier), asLine(value)];
  return line.startsWith(`${start},`) ? line.slice(start.length) : line;
}

export function asLine(value: string | string[]): string {
  return [value].flat().join(', ');
}

/** A copy of a body that is given up once it grows past `maxBytes`. */
export class BodyCopy {
  /** The length of the whole body so far, also of one that was given up. */
  size = 0;
  readonly #maxBytes: number;
  /** One buffer, because a list of small chunks would take many times their bytes. */
  #buffer: Buffer | undefined = Buffer.alloc(0);

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get hasRoom(): boolean {
    return this.#buffer !== undefined;
  }

  get bytes(): Buffer | undefined {
    return this.#buffer?.subarray(0, this.size);
  }

  append(chunk: unknown, encoding?: unknown): void {
    const start = this.size;
    this.size += byteLength(chunk, encoding);
    if (this.size > this.#maxBytes) this.#buffer = undefined;
    if (!this.#buffer || this.size === start) return;
    // Always a copy, because the writer may use its buffer again.
    const added = Buffer.from(chunk as string, encodingOf(encoding));
    if (start === 0) this.#buffer = added;
    else if (this.size <= this.#buffer.length) added.copy(this.#buffer, start);
    else {
      const capacity = Math.min(2 * this.size, this.#maxBytes);
      this.#buffer = Buffer.concat([this.#buffer.subarray(0, start), added], capacity);
    }
  }
}

export function byteLength(chunk: unknown, encoding?: unknown): number {
  if (typeof chunk !== 'string') return ArrayBuffer.isView(chunk) ? chunk.byteLength : 0;
  return Buffer.byteLength(chunk, encodingOf(encoding));
}

/** The argument after a chunk can also be a callback. */
function encodingOf(argument: unknown): BufferEncoding {
  return typeof argument === 'string' && Buffer.isEncoding(argument) ? argument : 'utf8';
}
