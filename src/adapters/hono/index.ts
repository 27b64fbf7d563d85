import type { Context, MiddlewareHandler, Next } from 'hono';
import { configError } from '../../errors.js';
import { checkFramework } from '../../http/binding.js';
import { lockActionGuard, type Guard } from '../../http/guard.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { targetOf } from '../../http/web/request.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { Idempotency } from '../../idempotency/idempotency.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { serveRequest, type Fallback, type Handler } from './binding.js';
import { prepareHono } from './internals.js';
import { sources } from './request.js';
import { mountTable, type App } from './table.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** The innermost lock of this request. */
    lock: Lock | undefined;
    /** Set for a request that has an idempotency key. */
    idempotency: Idempotency | undefined;
  }
}

const NEEDS_APP =
  'lockRoutes of reqlock/hono mounts itself, so that it can check the order of the routes. ' +
  'Write lockRoutes(app, locker, rules) in place of app.use(lockRoutes(locker, rules)).';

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

/** Mounts middleware on `app` that locks each request by the first rule that matches it. */
export function lockRoutes<Ctx = Context>(
  app: App,
  locker: Locker,
  routes: readonly LockRoute<Ctx>[],
  shared?: LockActionOptions<Ctx>,
): void;
export function lockRoutes(
  app: App,
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): void {
  if (!Array.isArray(app?.routes)) throw configError(NEEDS_APP);
  prepareHono();
  mountTable(app, new RouteTable(locker, sources, routes, shared));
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
  const guard = idempotencyGuard(locker, sources, (c) => targetOf(c.req.raw), options, handler);
  return mount(guard, handler);
}

function mount(
  guard: Guard<Context, Fallback<Context>>,
  handler: Handler<Context, unknown> | undefined,
): Handler<Context, Promise<unknown>> {
  prepareHono();
  return function reqlock(c, next: Next) {
    // Koa calls middleware with a context and `next` too.
    checkFramework(typeof next === 'function' && 'finalized' in c, 'reqlock/hono');
    return serveRequest(guard, c, next, handler);
  };
}
