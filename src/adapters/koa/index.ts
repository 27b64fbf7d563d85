import { finished, Stream, type Readable } from 'node:stream';
import type { DefaultContext, DefaultState, Middleware, Next, ParameterizedContext } from 'koa';
import type { LockError } from '../../errors.js';
import { bodyFor, checkFramework } from '../../http/admission.js';
import { runFallback } from '../../http/fallback.js';
import { lockActionGuard, type Guard } from '../../http/guard.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import type { RequestLock } from '../../http/request-lock.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Sources } from '../../keys/placeholder.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { replay, respondWithoutClient } from './replay.js';

declare module 'koa' {
  interface DefaultState {
    /** The innermost lock of this request. */
    lock?: Lock;
  }
}

type Context<State = DefaultState, Custom = DefaultContext> = ParameterizedContext<State, Custom>;
type Fallback<Ctx> = (ctx: Ctx, next: Next, error: LockError) => unknown;

export type LockActionOptions<State = DefaultState, Custom = DefaultContext> = HttpOptions<
  Context<State, Custom>,
  Fallback<Context<State, Custom>>
>;
export type LockRoute<State = DefaultState, Custom = DefaultContext> = LockActionOptions<
  State,
  Custom
> &
  RouteMatch;
export type IdempotentOptions<State = DefaultState, Custom = DefaultContext> = IdempotencyOptions<
  Context<State, Custom>
>;

/** Koa 3 streams these too. They are known by tag, as naming `Response` loads all of `fetch`. */
const WEB_BODIES = new Set<unknown>(['ReadableStream', 'Blob', 'File', 'Response']);
const sources: Sources<[Context]> = {
  params: ([ctx]): unknown => ctx.params,
  query: ([ctx]) => ctx.query,
  body: ([ctx]) => (ctx.request as { body?: unknown }).body,
  headers: ([ctx]) => ctx.headers,
  user: ([ctx]): unknown => ctx.state.user,
  state: ([ctx]) => ctx.state,
};

/** Locks what follows, or `handler`, until it has settled and its response is done. */
export function lockAction<State = DefaultState, Custom = DefaultContext>(
  locker: Locker,
  options?: LockActionOptions<State, Custom>,
  handler?: Middleware<State, Custom>,
): Middleware<State, Custom>;
export function lockAction(
  locker: Locker,
  options: LockActionOptions = {},
  handler?: Middleware,
): Middleware {
  const guard = lockActionGuard(locker, sources, options, handler);
  return function lockAction(ctx, next) {
    checkArguments(ctx, next);
    return serve(guard, ctx, next, handler);
  };
}

/** Locks each request by the first rule that matches it. */
export function lockRoutes<State = DefaultState, Custom = DefaultContext>(
  locker: Locker,
  routes: readonly LockRoute<State, Custom>[],
  shared?: LockActionOptions<State, Custom>,
): Middleware<State, Custom>;
export function lockRoutes(
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): Middleware {
  const table = new RouteTable(locker, sources, routes, shared);
  return function lockRoutes(ctx, next) {
    checkArguments(ctx, next);
    // A target such as 'foo://host' has no path.
    const route = table.find(ctx.method, ctx.path ?? '');
    if (!route) return next();
    const outerParams = ctx.params as object | undefined;
    ctx.params = { ...outerParams, ...route.params };
    return serve(route.guard, ctx, () => {
      // The router would add its parameters to the table's.
      ctx.params = outerParams;
      return next();
    });
  };
}

/** Runs what follows, or `handler`, once for each idempotency key, and replays its response. */
export function idempotent<State = DefaultState, Custom = DefaultContext>(
  locker: Locker,
  options: IdempotentOptions<State, Custom>,
  handler?: Middleware<State, Custom>,
): Middleware<State, Custom>;
export function idempotent(
  locker: Locker,
  options: IdempotentOptions,
  handler?: Middleware,
): Middleware {
  const targetOf = (ctx: Context): string => ctx.originalUrl;
  const guard = idempotencyGuard(locker, sources, targetOf, options, handler);
  return function idempotent(ctx, next) {
    checkArguments(ctx, next);
    return serve(guard, ctx, next, handler);
  };
}

async function serve(
  guard: Guard<Context, Fallback<Context>>,
  ctx: Context,
  next: Next,
  handler?: Middleware,
): Promise<void> {
  const proceed = handler ? async (): Promise<unknown> => await handler(ctx, next) : next;
  const exchange = NodeExchange.of(ctx.req, ctx.res);
  const admission = await guard.admit(ctx, exchange);
  if (admission.step === 'drop') return;
  if (admission.step === 'replay') return replay(ctx, admission.response);
  if (admission.step === 'run') {
    await (admission.held ? runLocked(admission.held, exchange, ctx, proceed) : proceed());
    return;
  }
  const error =
    admission.step === 'reject' ? admission.error : await runFallback(admission, ctx, proceed);
  if (!error) return;
  if (guard.forwardsErrors || ctx.headerSent) throw error;
  // A fallback that failed may have turned this off.
  ctx.respond = true;
  ctx.status = error.status;
  ctx.set(error.headers);
  ctx.type = 'json';
  ctx.body = bodyFor(error);
}

async function runLocked(
  held: RequestLock,
  exchange: NodeExchange,
  ctx: Context,
  next: Next,
): Promise<unknown> {
  ctx.state.lock = held.lock;
  try {
    await held.run(next);
  } catch (error) {
    if (exchange.isCapturing) respondWithoutClient(ctx);
    void held.responseDone(false);
    await held.handlerSettled('failed');
    throw error;
  }
  // The handler writes the response itself, and the exchange sees it end.
  if (ctx.respond === false) return void held.handlerSettled('returned');
  const { body } = ctx;
  if (isStreamed(body)) {
    // Koa 2 neither ends nor closes a response whose body fails.
    if (body instanceof Stream) finished(body as Readable, (error) => error && exchange.breakOff());
    return void held.handlerSettled('finished');
  }
  if (exchange.isCapturing) respondWithoutClient(ctx);
  // Koa sends a plain body after this middleware returns, so the release can be confirmed first.
  void held.responseDone(ctx.status < 400);
  return await held.handlerSettled('returned');
}

function isStreamed(body: unknown): boolean {
  if (typeof body !== 'object' || body === null) return false;
  const { pipe, [Symbol.toStringTag]: tag } = body as Record<string | symbol, unknown>;
  return typeof pipe === 'function' || WEB_BODIES.has(tag);
}

/** Hono calls middleware with a context and `next` too. */
function checkArguments(ctx: object, next: unknown): void {
  checkFramework(typeof next === 'function' && 'originalUrl' in ctx, 'reqlock/koa');
}
