import { isUtf8 } from 'node:buffer';
import { afterThisTurn, later } from '../../support/real-time.js';
import { byteLength } from '../capture.js';
import { withinCompressionTime } from '../compression-time.js';
import type { Ending } from '../exchange.js';
import { givenBody } from './response.js';

type Reader = ReadableStreamDefaultReader<Uint8Array>;
type Read = ReturnType<Reader['read']>;

const IS_BUN = 'bun' in process.versions;
/** Bun cuts a large body into chunks, which are all there at once. */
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

const UNREAD = 'reqlock has cancelled this body, because nobody read it within watchdogTimeout.';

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
 * is passed on as it comes, and is given up if nobody has begun to read it after `unreadMs`.
 */
export async function followResponse(
  response: Response,
  observers: BodyObserver[],
  unreadMs: number,
): Promise<Response> {
  const isStream = givenBody(response) instanceof ReadableStream;
  const { status, statusText, headers } = response;
  const init = { status, statusText, headers };
  // Bun gives text its Content-Type only as it sends it, and tells nobody before. So the handler's own
  // Response must go out, and a clone is read.
  const isCloned = IS_BUN && !headers.has('content-type');
  const { body } = isCloned ? response.clone() : response;
  for (const observer of observers) observer.head(status, headers);
  if (!body) return (await end(observers, 'complete'), response);

  const followed = new FollowedBody(body as ReadableStream<Uint8Array>, headers, observers);
  const whole = await followed.readIfWhole();
  if (!whole) {
    if (isCloned) response.body!.cancel().catch(() => {});
    return new Response(followed.passOn(unreadMs), init);
  }
  // A replay needs a type, and can only have a guess.
  if (isCloned && whole.length > 0 && isUtf8(whole)) {
    const typed = new Headers([...headers, ['content-type', 'text/plain;charset=utf-8']]);
    for (const observer of observers) observer.head(status, typed);
  }
  for (const observer of observers) observer.chunk?.(whole);
  await end(observers, 'complete');
  if (isCloned) return response;
  // A server gives bytes a Content-Length, which must not meet the header of a stream.
  const staysStream = isStream || headers.has('transfer-encoding');
  return new Response(staysStream ? new Response(whole).body : whole, init);
}

class FollowedBody {
  readonly #observers: BodyObserver[];
  readonly #mayHaveJob: boolean;
  readonly #isEncoded: boolean;
  readonly #reader: Reader;
  readonly #firstReads: Read[] = [];
  /** With a Content-Length, the client has the whole response before the stream closes. */
  #bytesLeft: number;
  #isWaiting = false;
  #isCancelled = false;
  #isOver = false;

  constructor(body: ReadableStream<Uint8Array>, headers: Headers, observers: BodyObserver[]) {
    this.#observers = observers;
    this.#mayHaveJob = !isByteStream(body);
    this.#isEncoded = headers.has('content-encoding');
    this.#reader = body.getReader();
    this.#bytesLeft = Number(headers.get('content-length') ?? Infinity);
  }

  /** A read that fails is met again by the stream that passes the body on. */
  async readIfWhole(): Promise<Uint8Array | undefined> {
    const nextTurn = new Promise<void>(afterThisTurn);
    const chunks: Uint8Array[] = [];
    while (chunks.length <= MAX_WHOLE_CHUNKS) {
      const reading = this.#read();
      this.#firstReads.push(reading);
      const read = await Promise.race([reading.catch(() => undefined), nextTurn]);
      if (!read) return undefined;
      if (read.done) return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
      chunks.push(read.value);
    }
    return undefined;
  }

  passOn(unreadMs: number): ReadableStream<Uint8Array> {
    let controller: ReadableStreamDefaultController<Uint8Array>;
    const pull = async (): Promise<void> => {
      // A failure waits for a reader, whose read meets it again. If the client has left, an old
      // @hono/node-server cancels the stream unread, and a rejection there would end the process.
      const read = await this.#next().catch((error: unknown) => {
        if (stream.locked) throw error;
      });
      if (!read || this.#isCancelled) return;
      if (read.done) controller.close();
      else controller.enqueue(read.value);
    };
    const highWaterMark = Math.max(...this.#observers.map(({ wantedBytes }) => wantedBytes + 1));
    const stream = new ReadableStream<Uint8Array>(
      { start: (own) => void (controller = own), pull, cancel: (why) => this.#cancel(why) },
      { highWaterMark, size: (chunk) => byteLength(chunk) },
    );
    // A timeout around the guard drops the Response without cancelling it.
    later(unreadMs, () => {
      if (stream.locked || this.#isOver) return;
      const error = new Error(UNREAD);
      controller.error(error);
      this.#cancel(error).catch(() => {});
    });
    return stream;
  }

  /** Bun lets a stream give strings and ArrayBuffers too. */
  async #read(): Read {
    const read = await this.#reader.read();
    const value: unknown = read.value;
    const isOther = typeof value === 'string' || value instanceof ArrayBuffer;
    return isOther ? { done: false, value: Buffer.from(value as string) } : read;
  }

  async #next(): Read {
    const observers = this.#observers;
    this.#isWaiting = true;
    const result = await (this.#firstReads.shift() ?? this.#read()).catch(async (error) => {
      this.#isOver = true;
      await end(observers, 'broken');
      throw error;
    });
    this.#isWaiting = false;
    if (this.#isOver) return result;
    if (!result.done) for (const observer of observers) observer.chunk?.(result.value);
    this.#isOver = result.done || (this.#bytesLeft -= byteLength(result.value)) <= 0;
    if (this.#isOver) await end(observers, 'complete');
    return result;
  }

  async #cancel(reason: unknown): Promise<void> {
    this.#isCancelled = true;
    if (this.#isEncoded) await withinCompressionTime(this.#readWanted());
    const isStarved = this.#mayHaveJob && this.#isWaiting;
    if (!this.#isOver) for (const observer of this.#observers) observer.cutOff?.(isStarved);
    this.#isOver = true;
    // It rejects if reading ahead has met a failure, which the server has not asked for.
    await this.#reader.cancel(reason).catch(() => {});
  }

  async #readWanted(): Promise<void> {
    const isWanted = (): boolean => this.#observers.some(({ wantedBytes }) => wantedBytes >= 0);
    while (!this.#isOver && isWanted()) await this.#next();
  }
}

async function end(observers: BodyObserver[], ending: Ending): Promise<void> {
  for (const waited of observers.map((observer) => observer.ended(ending))) await waited;
}
