import { isUtf8 } from 'node:buffer';
import { afterThisTurn, later, stopTimer } from '../../support/real-time.js';
import { byteLength, COMPRESSION_MS } from '../capture.js';
import type { Ending } from '../exchange.js';

type Reader = ReadableStreamDefaultReader<Uint8Array>;
type Read = ReturnType<Reader['read']>;

/** Bun gives text its Content-Type only as it sends it. Once the body is read, it looks like bytes. */
const IS_BUN = 'bun' in process.versions;
/** Bun also cuts a large body into chunks, which are all there at once. */
const MAX_WHOLE_CHUNKS = IS_BUN ? 16 : 1;

export interface BodyObserver {
  /** How many more bytes it wants, even if the body's reader is slow or has left. */
  readonly wantedBytes: number;
  head(status: number, headers: Headers): void;
  chunk?(chunk: Uint8Array): void;
  /** Only the first call counts. The end of a complete body waits for the promise. */
  ended(ending: Ending): Promise<unknown> | undefined;
  /** The reader has left. `isStarved` says whether it was waiting for something to feed the body. */
  cutOff?(isStarved: boolean): void;
}

/** The body of `fetch`, of a file and of plain text is a byte stream, behind which is no job. */
export function isByteStream(stream: ReadableStream): boolean {
  try {
    stream.getReader({ mode: 'byob' }).releaseLock();
    return true;
  } catch {
    return false;
  }
}

/**
 * Reads a Response for `observers`, and resolves with one to send in its place. JSON and text look like
 * any stream, but they are one chunk that is there at once, and they end in this call. A real stream
 * is passed on as it comes. `isStream` says that the body must be sent as a stream in any case.
 */
export async function followResponse(
  response: Response,
  observers: BodyObserver[],
  isStream = false,
): Promise<Response> {
  const { status, statusText, headers, body } = response;
  for (const observer of observers) observer.head(status, headers);
  if (!body) return (await end(observers, 'complete'), response);

  const mayHaveJob = !isByteStream(body);
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const reads: Read[] = [];
  const whole = await readIfWhole(reads, reader);
  const init = { status, statusText, headers };
  if (!whole) return new Response(passOn(reader, reads, headers, observers, mayHaveJob), init);
  if (IS_BUN && !headers.has('content-type') && whole.length > 0 && isUtf8(joined([whole]))) {
    init.headers = new Headers([...headers, ['content-type', 'text/plain;charset=utf-8']]);
    for (const observer of observers) observer.head(status, init.headers);
  }
  for (const observer of observers) observer.chunk?.(whole);
  await end(observers, 'complete');
  // A server gives bytes a Content-Length, which must not meet the header of a stream.
  const staysStream = isStream || headers.has('transfer-encoding');
  return new Response(staysStream ? new Response(whole).body : whole, init);
}

/** Adds its reads to `reads`. One that fails is met again by the stream that passes the body on. */
async function readIfWhole(reads: Read[], reader: Reader): Promise<Uint8Array | undefined> {
  const nextTurn = new Promise<undefined>((resolve) => afterThisTurn(() => resolve(undefined)));
  const chunks: Uint8Array[] = [];
  while (chunks.length <= MAX_WHOLE_CHUNKS) {
    reads.push(reader.read());
    const read = await Promise.race([reads.at(-1)!.catch(() => undefined), nextTurn]);
    if (!read) return undefined;
    if (read.done) return chunks.length === 1 ? chunks[0] : joined(chunks);
    chunks.push(read.value);
  }
  return undefined;
}

/** Bun lets a stream give strings too. */
function joined(chunks: (Uint8Array | string)[]): Uint8Array {
  return Buffer.concat(chunks.map((each) => (typeof each === 'string' ? Buffer.from(each) : each)));
}

function passOn(
  reader: Reader,
  reads: Read[],
  headers: Headers,
  observers: BodyObserver[],
  mayHaveJob: boolean,
): ReadableStream<Uint8Array> {
  // With a Content-Length, the client has the whole response before the stream closes.
  let bytesLeft = Number(headers.get('content-length') ?? Infinity);
  let isWaiting = false;
  let isCancelled = false;
  let isOver = false;
  for (const read of reads) read.catch(() => {});

  async function next(): Read {
    isWaiting = true;
    const result = await (reads.shift() ?? reader.read()).catch(async (error: unknown) => {
      isOver = true;
      await end(observers, 'broken');
      throw error;
    });
    isWaiting = false;
    if (isOver) return result;
    if (!result.done) for (const observer of observers) observer.chunk?.(result.value);
    isOver = result.done || (bytesLeft -= byteLength(result.value)) <= 0;
    if (isOver) await end(observers, 'complete');
    return result;
  }
  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const { done, value } = await next();
    if (isCancelled) return;
    if (done) controller.close();
    else controller.enqueue(value);
  }
  async function finishCopy(): Promise<void> {
    while (!isOver && observers.some(({ wantedBytes }) => wantedBytes >= 0)) await next();
  }
  async function cancel(reason: unknown): Promise<void> {
    isCancelled = true;
    if (headers.has('content-encoding')) await within(COMPRESSION_MS, finishCopy());
    if (!isOver) for (const observer of observers) observer.cutOff?.(mayHaveJob && isWaiting);
    isOver = true;
    await reader.cancel(reason);
  }
  const highWaterMark = Math.max(...observers.map(({ wantedBytes }) => wantedBytes + 1));
  return new ReadableStream(
    { pull, cancel },
    { highWaterMark, size: (chunk) => byteLength(chunk) },
  );
}

async function end(observers: BodyObserver[], ending: Ending): Promise<void> {
  for (const waited of observers.map((observer) => observer.ended(ending))) await waited;
}

/** Resolves when `work` has settled, or after `ms`. */
export function within(ms: number, work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = later(ms, resolve);
    const done = (): void => resolve(stopTimer(timer));
    work.then(done, done);
  });
}
