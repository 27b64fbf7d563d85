import type { ServerResponse } from 'node:http';
import { setMethod } from '../../support/methods.js';
import { BodyCopy, headerChanges, withBodyHeaders } from '../capture.js';
import type { HeaderMap, ResponseCapture } from '../capture.js';
import { afterCompressionTime } from '../compression-time.js';
import type { Ending, HeaderChanges } from '../exchange.js';
import { beforeEachSend, holdResponse } from './hold.js';
import { headerEntries, type Method, type Methods } from './response.js';

/** Whatever has a response's headers: Node's response, or a framework's wrapper around it. */
export interface HeaderHolder {
  getHeaders(): Record<string, unknown>;
}

/**
 * A copy of what is written to a response. Its hooks lie over those of earlier middleware, so it sees
 * neither their compression nor the headers that they add at the last moment.
 */
export class NodeCapture implements ResponseCapture {
  status: number | undefined;
  /** Gives the headers to copy if earlier middleware, such as a timeout, answers before the handler. */
  ownIfOvertaken:
    ((status: number, comesWithBody: boolean) => HeaderChanges | undefined) | undefined;
  readonly #res: ServerResponse;
  readonly #holder: HeaderHolder;
  readonly #before: HeaderMap;
  readonly #copy: BodyCopy;
  readonly #onWhole: () => void;
  readonly #writeHead: Method;
  readonly #stopWatching: () => void;
  #own: HeaderChanges | undefined;
  #comingNames: string[] = [];
  readonly #leftOut: string[] = [];
  #head: Map<string, string | string[]> | undefined;
  #beforeHeadHooks: HeaderMap | undefined;
  #liftHold: (() => void) | undefined;
  #freeCompressor: (() => void) | undefined;
  #onFlushed: (() => void) | undefined;
  #isWriting = false;
  #isWhole = false;

  constructor(res: ServerResponse, holder: HeaderHolder, maxBytes: number, onWhole: () => void) {
    this.#res = res;
    this.#holder = holder;
    this.#before = headersOf(holder);
    this.#copy = new BodyCopy(maxBytes);
    this.#onWhole = onWhole;
    this.#stopWatching = beforeEachSend(res, (name) => name === 'destroy' && this.#letCompress());

    const methods = res as unknown as Methods;
    const { writeHead, write, end } = methods;
    setMethod(methods, 'writeHead', (...args) => {
      if (!res.headersSent) this.#noteHead(Number(args[0]), args[2] ?? args[1]);
      return writeHead.apply(res, args);
    });
    this.#writeHead = methods.writeHead;
    setMethod(
      methods,
      'write',
      (...args) => this.#write(write, args, false) || this.#takesAllAtOnce,
    );
    setMethod(methods, 'end', (...args) => this.#write(end, args, true));
  }

  get headers(): HeaderChanges {
    const head = this.#head!;
    const own = this.#own ?? headerChanges(this.#before, head);
    for (const name of this.#leftOut) delete own[name];
    for (const name of this.#comingNames) {
      const value = head.get(name);
      if (value !== undefined && value !== this.#before.get(name)) own[name] = value;
    }
    return withBodyHeaders(own, head);
  }

  get body(): Buffer | undefined {
    return this.#copy.bytes;
  }

  /**
   * Says that earlier middleware has the response from here on. What that sets is for one request, and
   * is not copied. `coming` are the handler's headers that the framework has yet to set, and
   * `comingNames` name those whose values are not known yet.
   */
  handOver(coming?: unknown, comingNames: string[] = []): void {
    if (this.#head) return;
    this.#own = this.changes(coming);
    this.#comingNames = comingNames;
  }

  /** Says that earlier middleware has set this header, for one request. */
  leaveOut(name: string): void {
    this.#leftOut.push(name);
  }

  /** The headers that have been changed since the guard. */
  changes(coming?: unknown): HeaderChanges {
    return headerChanges(this.#before, withGiven(headersOf(this.#holder), coming));
  }

  /** For a response that has ended. Gives a promise if a compressor has yet to pass its last bytes on. */
  flush(ending: Ending): Promise<void> | undefined {
    const free = this.#freeCompressor;
    if (!free || ending !== 'complete' || !this.#wantsMore) return void free?.();
    return new Promise<void>((resolve) => {
      this.#onFlushed = resolve;
      afterCompressionTime(resolve);
    }).then(free);
  }

  get #wantsMore(): boolean {
    return !this.#isWhole && this.#copy.hasRoom;
  }

  /**
   * A body that is made already is taken as fast as it comes, even if no client reads it. Any other
   * stream gets the true answer, as a pipeline takes a 'drain' that it has not waited for as the end.
   */
  get #takesAllAtOnce(): boolean {
    const head = this.#head;
    return (
      this.#wantsMore && !!head && (head.has('content-length') || head.has('content-encoding'))
    );
  }

  #write(real: Method, args: unknown[], isLast: boolean): unknown {
    const res = this.#res;
    if (this.#isWriting || this.#isWhole) return real.apply(res, args);
    if (!this.#head) this.#noteImplicitHead();
    this.#isWriting = true;
    let result: unknown;
    try {
      // The connection only seems to be open, and over HTTP/2 a write to it would fail the response.
      result = this.#liftHold && !isLast ? true : real.apply(res, args);
    } catch (error) {
      // The handler can still give another answer.
      if (!res.headersSent) this.#head = this.status = undefined;
      throw error;
    } finally {
      this.#isWriting = false;
    }
    this.#copy.append(args[0], args[1]);
    if (isLast || this.#copy.size >= Number(this.#head!.get('content-length'))) this.#complete();
    return result;
  }

  #noteImplicitHead(): void {
    const methods = this.#res as unknown as Methods;
    this.#noteHead(this.#res.statusCode, undefined, true);
    const { writeHead } = methods;
    if (writeHead === this.#writeHead) return;
    // Later middleware has a hook on `writeHead`, and the headers that it sets there are its own.
    setMethod(methods, 'writeHead', (...args) => {
      this.#beforeHeadHooks = headersOf(this.#res);
      return writeHead.apply(this.#res, args);
    });
  }

  /** `given` are the headers passed to `writeHead`, which `getHeaders` does not show. */
  #noteHead(status: number, given: unknown, comesWithBody = false): void {
    const now = (): Map<string, string | string[]> => withGiven(headersOf(this.#res), given);
    this.status = status;
    this.#own ??= this.ownIfOvertaken?.(status, comesWithBody);
    if (!this.#isWriting) return void (this.#head = now());
    const changes = this.#beforeHeadHooks ? headerChanges(this.#beforeHeadHooks, now()) : {};
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.#head!.delete(name);
      else this.#head!.set(name, value);
    }
  }

  #complete(): void {
    this.#isWhole = true;
    this.#stopWatching();
    this.#onWhole();
    this.#onFlushed?.();
    this.#liftHold?.();
  }

  /** The connection is about to close, which would stop the compression that feeds this copy. */
  #letCompress(): void {
    const isEncoded =
      this.#res.hasHeader('content-encoding') || this.#head?.has('content-encoding');
    if (!isEncoded || !this.#wantsMore || this.#liftHold) return;
    this.#liftHold = holdResponse(this.#res);
    afterCompressionTime(this.#liftHold);
    this.#freeCompressor = keepCompressor(this.#res);
  }
}

/**
 * Express's compression destroys its stream when the response closes, although the handler may write
 * on. This takes away the listener that does so, and returns it.
 */
function keepCompressor(res: ServerResponse): (() => void) | undefined {
  const listeners = res.listeners('close') as (() => void)[];
  const listener = listeners.find(({ name }) => name === 'onResponseClose');
  if (listener) res.off('close', listener);
  return listener;
}

/** A copy, because Node adds to a header's list in place. */
function headersOf(holder: HeaderHolder): Map<string, string | string[]> {
  const all = holder.getHeaders();
  const copy = new Map<string, string | string[]>();
  for (const name in all) copy.set(name, toText(all[name]));
  return copy;
}

function withGiven<Headers extends Map<string, unknown>>(
  headers: Headers,
  given: unknown,
): Headers {
  if (!given) return headers;
  const passed = new Map<string, unknown[]>();
  for (const [name, value] of headerEntries(given)) {
    passed.set(name, (passed.get(name) ?? []).concat(value));
  }
  for (const [name, values] of passed) headers.set(name, toText(values));
  return headers;
}

function toText(value: unknown): string | string[] {
  return Array.isArray(value) && value.length !== 1 ? value.map(String) : String(value);
}
