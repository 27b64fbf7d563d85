import { finished, Stream, type Duplex, type Readable } from 'node:stream';
import type { DefaultContext, DefaultState, Middleware, Next } from 'koa';
import type { ParameterizedContext, Response } from 'koa';
import type { LockError } from '../../errors.js';
import { bodyFor, type Replay } from '../../http/admission.js';
import { checkFramework, type Binding } from '../../http/binding.js';
import { isTimeout } from '../../http/exchange.js';
import type { Guard } from '../../http/guard.js';
import type { NodeCapture } from '../../http/node/capture.js';
import { NodeBinding } from '../../http/node/node-binding.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import { keepStoredBody, setStoredHeaders } from '../../http/node/replay.js';
import { serve } from '../../http/serve.js';
import { isJson } from '../../keys/body.js';
import { beforeCall, setMethod } from '../../support/methods.js';
import { mayHideHandler, onEarlierReturn, watchMiddleware } from './later-middleware.js';

export type Context<State = DefaultState, Custom = DefaultContext> = ParameterizedContext<
  State,
  Custom
>;
export type Fallback<Ctx = Context> = (ctx: Ctx, next: Next, error: LockError) => unknown;

type Thrown = Partial<Record<'status' | 'message' | 'headers' | 'syscall', unknown>>;

/** Koa 3 streams these too. They are known by tag, as naming `Response` loads all of `fetch`. */
const WEB_BODIES = new Set<unknown>(['ReadableStream', 'Blob', 'File', 'Response']);

/** All requests share it: V8 slows an object with an accessor of its own, by 12% of a request. */
const writableUntilAnswered: PropertyDescriptor = {
  configurable: true,
  get(this: Response): boolean {
    return !NodeExchange.of(this.req, this.res).isAnswered;
  },
};

export function serveRequest(
  guard: Guard<Context, Fallback>,
  ctx: Context,
  next: Next,
  handler?: Middleware,
): Promise<unknown> {
  const proceed = handler ? (): unknown => handler(ctx, next) : next;
  return serve(guard, new KoaBinding(ctx, proceed));
}

/** Hono calls middleware with a context and `next` too. */
export function checkArguments(ctx: object, next: unknown): void {
  checkFramework(typeof next === 'function' && 'originalUrl' in ctx, 'reqlock/koa');
}

class KoaBinding extends NodeBinding implements Binding<Context, Fallback> {
  readonly subject: Context;
  readonly #proceed: () => unknown;
  #isOvertaken = false;
  #hasOutermostReturned = false;

  constructor(ctx: Context, proceed: () => unknown) {
    super(ctx.req, ctx.res);
    this.subject = ctx;
    this.#proceed = proceed;
  }

  expose(name: string, value: unknown): void {
    this.subject.state[name] = value;
  }

  async run(isLocked: boolean): Promise<void> {
    const { subject: ctx, copy } = this;
    const lockRoute: unknown = ctx._matchedRoute;
    watchMiddleware(ctx);
    if (copy) this.#watchOvertaking(copy);
    answerErrorsWithoutClient(ctx);
    let thrown: Thrown | undefined;
    try {
      await this.track(this.#proceed, true);
    } catch (error) {
      thrown = Object(error) as object;
      throw error;
    } finally {
      const hasTimedOut = isTimeout(thrown?.status ?? ctx.status) || soundsLikeTimeout(thrown);
      if (isLocked && hasTimedOut && mayHideHandler(ctx, lockRoute))
        this.request.awaitUnseenHandler();
      // A router behind koa-mount or koa-compose shows only once it has routed a request.
      watchMiddleware(ctx);
      // Otherwise the handler writes the response itself, and the exchange sees it end.
      if (thrown || ctx.respond !== false) this.#handOver(thrown);
      else if (copy) this.#leaveOutLaterSets(copy);
    }
  }

  fallback(fallback: Fallback, error: LockError, passOn: () => unknown): unknown {
    return this.track(() => fallback(this.subject, passOn as Next, error), false);
  }

  refuse(error: LockError): void {
    const ctx = this.subject;
    // A fallback that failed may have turned this off.
    ctx.respond = true;
    ctx.status = error.status;
    ctx.set(error.headers);
    ctx.type = 'json';
    ctx.body = bodyFor(error);
  }

  /** Earlier middleware often takes a response without a body for a route that was not found. */
  override replay(response: Replay): void {
    const ctx = this.subject;
    ctx.status = response.status;
    setStoredHeaders(ctx.res, response.headers);
    ctx.body = bodyAsGiven(response);
    keepStoredBody(ctx.res, response);
  }

  forward(error: LockError): never {
    throw error;
  }

  /** Once earlier middleware goes on without the handler, as a timeout does, the headers are its own. */
  #watchOvertaking(copy: NodeCapture): void {
    const ctx = this.subject;
    onEarlierReturn(ctx, (isOutermost) => {
      this.#isOvertaken ||= ctx.respond !== false;
      this.#hasOutermostReturned ||= isOutermost;
    });
    setMethod(copy, 'ownIfOvertaken', (status, comesWithBody) => {
      // No middleware is wrapped in an application's first request, so only the answer tells.
      const isSentByKoa =
        ctx.respond !== false && (status >= 400 || (comesWithBody && ctx.body !== undefined));
      return this.#isOvertaken || isSentByKoa ? {} : undefined;
    });
  }

  /** The handler goes on with Node's response, while earlier middleware sets headers through Koa's. */
  #leaveOutLaterSets(copy: NodeCapture): void {
    beforeCall(this.subject.response, 'set', (name) => {
      if (typeof name === 'string' && !this.#hasOutermostReturned)
        copy.leaveOut(name.toLowerCase());
    });
  }

  /** Koa sends the response once all earlier middleware has returned. */
  #handOver(thrown: Thrown | undefined): void {
    const { subject: ctx, exchange } = this;
    const body = thrown ? undefined : ctx.body;
    if (!this.#isOvertaken) this.copy?.handOver(thrown?.headers);
    if (!isStreamed(body)) {
      if (ctx.headerSent && thrown) return exchange.expectNoEnd();
      respondWithoutClient(ctx);
      return exchange.answerMade();
    }
    // Koa 2 neither ends nor closes a response whose body fails.
    if (body instanceof Stream) finished(body as Readable, (error) => error && exchange.breakOff());
    // Compression has been given all of a plain body.
    if ((body as Duplex).writableEnded) exchange.answerMade();
    exchange.followSource(body);
  }
}

/** A system call's ETIMEDOUT is the handler's own failure, and leaves nothing behind. */
function soundsLikeTimeout(thrown: Thrown | undefined): boolean {
  return !!thrown && !thrown.syscall && /timed?.?out/i.test(String(thrown.message));
}

/** Earlier middleware may read a body's text, or its fields. What it makes of them is not sent. */
function bodyAsGiven({ headers, body }: Replay): unknown {
  if (headers['content-encoding']) return body;
  if (String(headers['content-type']).startsWith('text/')) return body.toString();
  if (!isJson(headers)) return body;
  try {
    return JSON.parse(body.toString()) ?? body;
  } catch {
    return body;
  }
}

function isStreamed(body: unknown): body is object {
  if (typeof body !== 'object' || body === null) return false;
  const { pipe, [Symbol.toStringTag]: tag } = body as Record<string | symbol, unknown>;
  return typeof pipe === 'function' || WEB_BODIES.has(tag);
}

/** Koa writes no response once its client has left. Its retry needs it, and a cooldown its status. */
function respondWithoutClient({ response }: Context): void {
  Object.defineProperty(response, 'writable', writableUntilAnswered);
}

/** The same for an error, which earlier middleware may throw while the handler is still at work. */
function answerErrorsWithoutClient(ctx: Context): void {
  const onerror = ctx.onerror.bind(ctx);
  setMethod(ctx, 'onerror', (error) => {
    if (!error) return;
    const wasSet = Object.hasOwn(ctx.response, 'writable');
    // Koa would answer a reset connection with a 500, which would be taken for the response.
    const isReset = error === ctx.req.socket.errored;
    if (isReset) Reflect.deleteProperty(ctx.response, 'writable');
    else respondWithoutClient(ctx);
    onerror(error);
    if (wasSet) respondWithoutClient(ctx);
  });
}
