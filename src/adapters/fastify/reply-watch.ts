import { isUtf8 } from 'node:buffer';
import type { Http2ServerResponse } from 'node:http2';
import type { FastifyReply } from 'fastify';
import type { Replay } from '../../http/admission.js';
import { isThenable } from '../../http/guarded-request.js';
import type { NodeCapture } from '../../http/node/capture.js';
import { NodeBinding } from '../../http/node/node-binding.js';
import { keepStoredBody, setStoredHeaders } from '../../http/node/replay.js';
import { setMethod } from '../../support/methods.js';

/** A registered symbol, so that the ESM and CommonJS builds share a reply's watch. */
const WATCH = Symbol.for('reqlock.replyWatch');

type Watched = FastifyReply & { [WATCH]?: ReplyWatch; from?: (...args: unknown[]) => unknown };

/** Over HTTP/2, Node calls a response ended once its client has left, and Fastify then drops it. */
const endedByCall: PropertyDescriptor = {
  configurable: true,
  get(this: Http2ServerResponse) {
    return this.finished || (this.headersSent && this.stream.writableEnded);
  },
};

/** Follows a reply, which Fastify keeps to itself until its hooks have run. All guards share it. */
export class ReplyWatch extends NodeBinding {
  /** Whether `reply.send` has been called. Its hooks may still be running. */
  isSending = false;
  /** Whether something waits for the reply, as `return reply` does. */
  isAwaited = false;
  /** The guards whose hooks have let the request pass. */
  readonly passed: object[] = [];
  readonly #reply: Watched;
  #captures: NodeCapture[] = [];
  /** The calls whose promise is pending. `pause` ends the locks' wait for one. */
  readonly #pending = new Map<Promise<unknown>, () => void>();
  #isHandedToProxy = false;

  private constructor(reply: Watched) {
    super(reply.request.raw, reply.raw);
    this.#reply = reply;
    const { httpVersionMajor, method } = reply.request.raw;
    if (httpVersionMajor === 2 && method !== 'HEAD') {
      Object.defineProperty(reply.raw, 'writableEnded', endedByCall);
    }
    const [send, then, from] = [
      reply.send.bind(reply),
      reply.then.bind(reply),
      reply.from?.bind(reply),
    ];
    setMethod(reply, 'send', (payload?: unknown) => (this.#sending(payload), send(payload)));
    setMethod(reply, 'then', (fulfilled, rejected) => this.#awaited(then, fulfilled, rejected));
    // @fastify/reply-from sends nothing if the client leaves while it waits for the other server.
    if (from) {
      setMethod(reply, 'from', (...args) => {
        this.request.hasSettled = this.#isHandedToProxy = true;
        this.callbackEnded();
        return from(...args);
      });
    }
  }

  static of(reply: Watched): ReplyWatch {
    return (reply[WATCH] ??= new ReplyWatch(reply));
  }

  static find(reply: Watched): ReplyWatch | undefined {
    return reply[WATCH];
  }

  override capture(maxBytes: number, onWhole: () => void): NodeCapture {
    const capture = super.capture(maxBytes, onWhole, this.#reply);
    this.#captures.push(capture);
    return capture;
  }

  /** A function that waits for its reply is not at work meanwhile, and may wait for ever. */
  override track<Result>(call: () => Result, isHandler: boolean, isCertain?: boolean): Result {
    let result!: Result;
    const run = (): unknown => {
      const wasSending = this.isSending;
      result = call();
      // The handler has sent its answer at once, or has returned a value for Fastify to send.
      const hasAnswered =
        this.isSending !== wasSending || (result !== undefined && !isThenable(result));
      if (isHandler && hasAnswered) this.callbackEnded();
      if (result === this.#reply || !isThenable(result)) return undefined;
      const promise = Promise.resolve(result);
      result = promise as Result;
      return new Promise<void>((resolve, reject) => {
        this.#pending.set(promise, resolve);
        void promise.then(() => resolve(), reject).then(() => this.#pending.delete(promise));
      });
    };
    void super.track(run, isHandler, isCertain);
    if (result === this.#reply || this.#isHandedToProxy) this.request.hasSettled = true;
    return result;
  }

  /** The hooks get text where they got text at first, unless an earlier one has compressed it. */
  override replay(response: Replay): void {
    const reply = this.#reply;
    const { status, headers, body } = response;
    const target = {
      getHeader: (name: string) => reply.getHeader(name),
      setHeader: (name: string, value: unknown) => reply.header(name, value),
      removeHeader: (name: string) => (reply.raw.removeHeader(name), reply.removeHeader(name)),
    };
    setStoredHeaders(target, headers);
    keepStoredBody(reply.raw, response);
    const isText = !headers['content-encoding'] && isUtf8(body);
    void reply.code(status).send(body.length === 0 ? undefined : isText ? body.toString() : body);
  }

  #sending(payload: unknown): void {
    const { exchange } = this;
    // Fastify ignores this call on a reply that is hijacked, or that has ended.
    if (this.#reply.sent) {
      this.callbackEnded()?.();
      return exchange.expectNoEnd();
    }
    this.isSending = true;
    // A Response is known by its tag, as naming the class loads all of `fetch`.
    const tag: unknown = Reflect.get(Object(payload), Symbol.toStringTag);
    const response = tag === 'Response' ? (payload as Response) : undefined;
    for (const capture of this.#captures) capture.handOver(response && [...response.headers]);
    // The error handler comes next, and its headers are the response's own too.
    if (payload instanceof Error) return;
    this.#captures = [];
    const body = Object(response ? response.body : payload) as object;
    if ('pipe' in body || 'getReader' in body) exchange.followSource(body);
    else exchange.answerMade();
  }

  /** Fastify would end this wait only after the last bytes, which wait for the release, or never. */
  #awaited(
    then: FastifyReply['then'],
    fulfilled: () => void,
    rejected: (error: Error) => void,
  ): void {
    let isWaiting = true;
    const resume = (settle: () => void): void => {
      if (!isWaiting) return;
      isWaiting = false;
      // Unless the request says that it was aborted, Fastify 5.0 sends an empty 200 for `return reply`.
      if (this.exchange.isClientGone) Reflect.set(this.#reply.request.raw, 'aborted', true);
      for (const promise of this.#pending.keys()) void this.request.track(() => promise);
      settle();
    };
    this.isAwaited = true;
    then(
      () => resume(fulfilled),
      (error) => resume(() => rejected(error)),
    );
    if (!isWaiting) return;
    // A hook that has refused the request must go on waiting, or Fastify would start the handler.
    const mayResume = (): boolean => this.#reply.sent || this.request.handlerStarted !== 'no';
    this.exchange.observe({ responseEnded: () => void (mayResume() && resume(fulfilled)) });
    if (this.exchange.hasEnded && mayResume()) return resume(fulfilled);
    for (const pause of this.#pending.values()) pause();
  }
}
