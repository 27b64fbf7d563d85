import type { Context, MiddlewareHandler, Next } from 'hono';
import type { LockError } from '../../errors.js';
import { checkFramework } from '../../http/admission.js';
import { lockActionGuard, type Guard } from '../../http/guard.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { addParams, routedPath, sources } from './request.js';
import { keepResponse, serve } from './serve.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** The innermost lock of this request. */
    lock: Lock | undefined;
  }
}

type Fallback<Ctx> = (c: Ctx, next: Next, error: LockError) => Response | Promise<Response | void>;
type Handler<Ctx, Result> = (c: Ctx, next: Next) => Result;

/** `Ctx` is the application's own type of `c`. */
export type LockActionOptions<Ctx = Context> = HttpOptions<Ctx, Fallback<Ctx>>;
export type LockRoute<Ctx = Context> = LockActionOptions<Ctx> & RouteMatch;
export type IdempotentOptions<Ctx = Context> = IdempotencyOptions<Ctx>;

/** Locks what follows until it has returned and its response is done. */
export function lockAction<Ctx = Context>(
  locker: Locker,
  options?: LockActionOptions<Ctx>,
): MiddlewareHandler;
/** The same for `handler`. */
export function lockAction<Ctx = Context, Result = Response>(
  locker: Locker,
  options: LockActionOptions<Ctx>,
  handler: Handler<Ctx, Result>,
): Handler<Ctx, Promise<Awaited<Result>>>;
export function lockAction(
  locker: Locker,
  options: LockActionOptions = {},
  handler?: Handler<Context, unknown>,
): Handler<Context, Promise<unknown>> {
  return mount(lockActionGuard(locker, sources, options, handler), handler);
}

/** Locks each request by the first rule that matches it. */
export function lockRoutes<Ctx = Context>(
  locker: Locker,
  routes: readonly LockRoute<Ctx>[],
  shared?: LockActionOptions<Ctx>,
): MiddlewareHandler;
export function lockRoutes(
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): MiddlewareHandler {
  const table = new RouteTable(locker, sources, routes, shared);
  return function lockRoutes(c: Context, next) {
    checkArguments(c, next);
    const route = table.findRouted(c.req.method, routedPath(c));
    if (!route) return next();
    const removeParams = addParams(c, route.params);
    return serve(route.guard, c, () => (removeParams(), next())).finally(removeParams);
  };
}

/** Runs what follows once for each idempotency key, and answers a retry with the first response. */
export function idempotent<Ctx = Context>(
  locker: Locker,
  options: IdempotentOptions<Ctx>,
): MiddlewareHandler;
/** The same for `handler`. */
export function idempotent<Ctx = Context, Result = Response>(
  locker: Locker,
  options: IdempotentOptions<Ctx>,
  handler: Handler<Ctx, Result>,
): Handler<Ctx, Promise<Awaited<Result>>>;
export function idempotent(
  locker: Locker,
  options: IdempotentOptions,
  handler?: Handler<Context, unknown>,
): Handler<Context, Promise<unknown>> {
  const targetOf = (c: Context): string => c.req.url.replace(/^[^/]*\/\/[^/]*/, '');
  return mount(idempotencyGuard(locker, sources, targetOf, options, handler), handler);
}

function mount(
  guard: Guard<Context, Fallback<Context>>,
  handler: Handler<Context, unknown> | undefined,
): Handler<Context, Promise<unknown>> {
  return function reqlock(c, next) {
    checkArguments(c, next);
    return serve(guard, c, handler ? async () => keepResponse(c, await handler(c, next)) : next);
  };
}

/** Koa calls middleware with a context and `next` too. */
function checkArguments(c: object, next: unknown): void {
  checkFramework(typeof next === 'function' && 'finalized' in c, 'reqlock/hono');
}
