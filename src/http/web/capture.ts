import { BodyCopy, headerChanges, withBodyHeaders } from '../capture.js';
import type { HeaderMap, ResponseCapture } from '../capture.js';
import type { Ending, HeaderChanges } from '../exchange.js';
import type { BodyObserver } from './body.js';

/** A copy of the Response that a guard gets from its handler. */
export class WebCapture implements ResponseCapture, BodyObserver {
  status: number | undefined;
  /** It may start with headers that the server will add to those of the Response. */
  headers: HeaderChanges = {};
  isWhole = false;
  /** Resolves when the copy is whole. */
  readonly done: Promise<void>;
  readonly #before: HeaderMap;
  readonly #maxBytes: number;
  readonly #copy: BodyCopy;
  readonly #onWhole: () => void;
  #resolveDone!: () => void;
  #hasOwnHeaders = true;

  /** `before` are the headers that earlier middleware has prepared for the response. */
  constructor(before: HeaderMap, maxBytes: number, onWhole: () => void) {
    this.#before = before;
    this.#maxBytes = maxBytes;
    this.#copy = new BodyCopy(maxBytes);
    this.#onWhole = onWhole;
    this.done = new Promise((resolve) => (this.#resolveDone = resolve));
  }

  get body(): Buffer | undefined {
    return this.#copy.bytes;
  }

  get wantedBytes(): number {
    return this.#maxBytes - this.#copy.size;
  }

  /** For a Response that earlier middleware has made, whose headers are for one request. */
  keepBodyHeadersOnly(): void {
    this.#hasOwnHeaders = false;
  }

  head(status: number, headers: Headers): void {
    const head = new Map(headers);
    // Next.js repeats a response's cookies here, and cookies must not be stored.
    head.delete('x-middleware-set-cookie');
    this.status = status;
    const own = this.#hasOwnHeaders ? headerChanges(this.#before, head) : {};
    this.headers = { ...this.headers, ...withBodyHeaders(own, head) };
  }

  chunk(chunk: Uint8Array): void {
    this.#copy.append(chunk);
  }

  ended(ending: Ending): undefined {
    this.isWhole = ending === 'complete';
    if (!this.isWhole) return;
    this.#onWhole();
    this.#resolveDone();
  }
}
