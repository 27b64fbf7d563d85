import { isErrored } from 'node:stream';
import type { Ending, Exchange, ExchangeObserver } from '../exchange.js';
import type { BodyObserver } from './body.js';
import { isKnownEmpty } from './request.js';

/** This stands for a socket's buffer: a short stream ends even if nobody reads it. */
const READ_AHEAD_BYTES = 64 * 1024;
const READERS = ['arrayBuffer', 'blob', 'bytes', 'formData', 'json', 'text'] as const;

/** A Request, and the Response that one guard gets for it. */
export class WebExchange implements Exchange, BodyObserver {
  readonly wantedBytes = READ_AHEAD_BYTES;
  status: number | undefined;
  writes = 0;
  readonly #request: Request;
  readonly #onAbort = (): void => this.#clientLeft();
  #observers: ExchangeObserver[] = [];
  #expectsEnd = true;
  #hasLeft = false;
  #isCutOff = false;
  #hasJobEnded = false;
  #hasReadFailed = false;
  #upload: Request['body'] = null;
  #ending: Promise<unknown> | undefined;

  constructor(request: Request) {
    this.#request = request;
    request.signal.addEventListener('abort', this.#onAbort);
  }

  get method(): string {
    return this.#request.method;
  }

  /** A Request does not show how far its body has been read. */
  get requestBody(): Exchange['requestBody'] {
    return isKnownEmpty(this.#request) ? 'none' : 'read';
  }

  get isUploadCutOff(): boolean {
    return this.isClientGone && (this.#hasReadFailed || isErrored(this.#upload as never));
  }

  get isAnswered(): boolean {
    return this.#ending !== undefined;
  }

  get isOver(): boolean {
    return this.isAnswered || this.isClientGone;
  }

  get isClientGone(): boolean {
    return this.#hasLeft || this.#request.signal.aborted;
  }

  get hasBegun(): boolean {
    return this.status !== undefined;
  }

  header(name: string): string | undefined {
    return this.#request.headers.get(name) ?? undefined;
  }

  /** Makes `isUploadCutOff` work. A Request does not say that the handler has failed to read it. */
  watchUpload(): void {
    if (this.isClientGone) return;
    const request = this.#request;
    // It must be taken now: Deno throws, or even crashes, for the body of a request that it has answered.
    this.#upload = request.body;
    for (const name of READERS) {
      const read = Reflect.get(request, name) as (() => Promise<unknown>) | undefined;
      const value = (): Promise<unknown> =>
        read!.call(request).catch((error: unknown) => {
          this.#hasReadFailed ||= !(error instanceof SyntaxError);
          throw error;
        });
      if (read) Object.defineProperty(request, name, { configurable: true, writable: true, value });
    }
  }

  observe(observer: ExchangeObserver): void {
    this.#observers.push(observer);
  }

  forget(observer: ExchangeObserver): void {
    this.#observers = this.#observers.filter((each) => each !== observer);
  }

  expectNoEnd(): void {
    this.#expectsEnd = false;
    if (this.isClientGone) void this.ended('abandoned');
  }

  abandon(): void {
    void this.ended('abandoned');
  }

  jobWrote(): void {
    this.writes++;
  }

  jobEnded(): void {
    this.#hasJobEnded = true;
    if (this.#isCutOff) void this.ended('abandoned');
  }

  head(status: number): void {
    this.status = status;
  }

  cutOff(isStarved: boolean): void {
    if (this.isAnswered) return;
    this.#isCutOff = true;
    if (this.#hasJobEnded || (!isStarved && this.writes === 0)) void this.ended('abandoned');
    else for (const observer of this.#observers) observer.bodyCutOff?.();
    this.#clientLeft();
  }

  ended(ending: Ending): Promise<unknown> {
    // Deno aborts the signal of every request once its response has left.
    if (ending === 'complete') this.#request.signal.removeEventListener('abort', this.#onAbort);
    return (this.#ending ??= Promise.all(
      this.#observers.map(async (observer) => observer.responseEnded?.(ending, this.status ?? 500)),
    ));
  }

  #clientLeft(): void {
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    if (!this.#expectsEnd) void this.ended('abandoned');
    for (const observer of this.#observers) observer.clientLeft?.();
  }
}
