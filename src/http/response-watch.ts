import type { IncomingMessage, ServerResponse } from 'node:http';
import { hasClientLeft, onClose } from './connection.js';

export interface ResponseObserver {
  /** Nothing more will be written. `ended` is false if the response was cut off. */
  produced(ended: boolean): void;
  /** The client has gone before the response was complete. */
  abandoned(): void;
}

type Method = (this: ServerResponse, ...args: unknown[]) => unknown;
type Watched = ServerResponse & { [WATCH]?: ResponseWatch };

const WATCH = Symbol('reqlock.watch');

/**
 * Sees a response being produced, just before its last bytes leave. The hooks never delay or
 * reorder a call. They are shared functions, since closures would give every response a new shape.
 */
export class ResponseWatch {
  readonly #req: IncomingMessage;
  readonly #res: ServerResponse;
  readonly #realWriteHead: Method;
  readonly #realWrite: Method;
  readonly #realEnd: Method;
  readonly #observers: ResponseObserver[] = [];
  readonly #stopListening: () => void;
  #outermostEnd: Method;
  #declaredLength: unknown;
  #written = 0;
  #pipes = 0;
  #endCalled = false;
  #writerGone = false;
  #closed = false;
  #ended: boolean | undefined;

  private constructor(req: IncomingMessage, res: ServerResponse) {
    const methods = res as unknown as Record<'writeHead' | 'write' | 'end', Method>;
    this.#req = req;
    this.#res = res;
    this.#realWriteHead = methods.writeHead;
    this.#realWrite = methods.write;
    this.#realEnd = methods.end;
    this.#outermostEnd = ResponseWatch.#end;
    methods.writeHead = ResponseWatch.#writeHead;
    methods.write = ResponseWatch.#write;
    Object.defineProperty(res, 'end', ResponseWatch.#endAccessor);
    res.on('pipe', ResponseWatch.#pipe).on('unpipe', ResponseWatch.#unpipe);
    this.#stopListening = onClose(req, res, () => this.#close());
  }

  /** The locks of one request share one watch. */
  static of(req: IncomingMessage, res: Watched): ResponseWatch {
    return (res[WATCH] ??= new ResponseWatch(req, res));
  }

  observe(observer: ResponseObserver): void {
    if (this.#ended === undefined) this.#observers.push(observer);
    else observer.produced(this.#ended);
  }

  /** The handler has failed or returned for good, so that no `end` follows a closed connection. */
  expectNoEnd(): void {
    this.#writerGone = true;
    this.#settleIfClosed();
  }

  #close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#settleIfClosed();
    if (this.#ended === undefined) for (const observer of this.#observers) observer.abandoned();
  }

  /** A closed connection alone proves nothing: the handler may still be at work. */
  #settleIfClosed(): void {
    if (!this.#closed) return;
    if (this.#endCalled || this.#res.writableEnded) this.#settle(true);
    else if (this.#pipes > 0 || this.#writerGone) this.#settle(false);
  }

  #settle(ended: boolean): void {
    if (this.#ended !== undefined) return;
    this.#ended = ended;
    this.#stopListening();
    for (const observer of this.#observers) observer.produced(ended);
  }

  /** Node throws on such a call, and the handler can still answer after that. */
  #wouldThrow(chunk: unknown): boolean {
    const { headersSent, statusCode } = this.#res;
    if (!headersSent && !(statusCode >= 100 && statusCode <= 999)) return true;
    if (!chunk || chunk instanceof Uint8Array) return false;
    return typeof chunk !== 'string' && typeof chunk !== 'function';
  }

  /** With a Content-Length, the client has everything before `end` is called. */
  #count(chunk: unknown, encoding: unknown): void {
    const length = Number(this.#declaredLength ?? this.#res.getHeader('content-length'));
    if (Number.isNaN(length) || this.#wouldThrow(chunk)) return;
    if (typeof chunk !== 'string' && !(chunk instanceof Uint8Array)) return;
    this.#written += Buffer.byteLength(chunk, encoding as BufferEncoding);
    if (this.#written >= length) this.#settle(true);
  }

  /** Headers given to `writeHead` alone are not seen by `getHeader`. */
  static readonly #writeHead: Method = function (this: Watched, ...args) {
    const watch = this[WATCH]!;
    if (args.length > 1) watch.#declaredLength = findLength(args.at(-1));
    return watch.#realWriteHead.apply(this, args);
  };

  static readonly #write: Method = function (this: Watched, ...args) {
    const watch = this[WATCH]!;
    watch.#count(args[0], args[1]);
    return watch.#realWrite.apply(this, args);
  };

  static readonly #end: Method = function (this: Watched, ...args) {
    const watch = this[WATCH]!;
    if (!watch.#wouldThrow(args[0])) watch.#settle(true);
    return watch.#realEnd.apply(this, args);
  };

  /**
   * Middleware mounted later wraps `end` in turn. A session is saved between its wrapper and our
   * hook, so the lock waits for the hook; but after an abort compression never gets that far.
   */
  static readonly #endAccessor: PropertyDescriptor = {
    configurable: true,
    enumerable: true,
    get(this: Watched): Method {
      return this[WATCH]!.#outermostEnd;
    },
    set(this: Watched, wrapper: Method) {
      const watch = this[WATCH]!;
      watch.#outermostEnd = function (...args) {
        const result = wrapper.apply(this, args);
        watch.#endCalled = true;
        watch.#settleIfClosed();
        return result;
      };
    },
  };

  static #pipe(this: Watched): void {
    const watch = this[WATCH]!;
    watch.#pipes++;
    watch.#settleIfClosed();
  }

  /** A source that has run dry, under `{ end: false }`, hands the response back to the handler. */
  static #unpipe(this: Watched): void {
    const watch = this[WATCH]!;
    if (!hasClientLeft(watch.#req) && !this.destroyed) watch.#pipes--;
  }
}

function findLength(headers: unknown): unknown {
  if (typeof headers !== 'object' || headers === null) return undefined;
  const flat: unknown[] = Array.isArray(headers) ? headers.flat() : Object.entries(headers).flat();
  const at = flat.findIndex((name, i) => i % 2 === 0 && /^content-length$/i.test(String(name)));
  return at === -1 ? undefined : flat[at + 1];
}
