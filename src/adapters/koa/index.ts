import type { DefaultContext, DefaultState, Middleware, Next } from 'koa';
import { lockActionGuard } from '../../http/guard.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { Idempotency } from '../../idempotency/idempotency.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Sources } from '../../keys/placeholder.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { checkArguments, serveRequest, type Context, type Fallback } from './binding.js';
import { watchMiddleware } from './later-middleware.js';

declare module 'koa' {
  interface DefaultState {
    /** The innermost lock of this request. */
    lock?: Lock;
    /** Set for a request that has an idempotency key. */
    idempotency?: Idempotency;
  }
}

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
    return serveRequest(guard, ctx, next, handler);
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
    const find = table.follow();
    const mountPath: unknown = ctx.mountPath;
    // It is asked again before each later middleware, because one may rewrite the URL or the method.
    function applyRule(proceed: Next): Promise<unknown> {
      // @koa/router prefers `newRouterPath`. A target such as 'foo://host' has no path.
      const path = (ctx.newRouterPath as string | undefined) ?? ctx.path ?? '';
      const match = ctx.mountPath === mountPath && find(ctx.method, path);
      if (!match) return proceed();
      const outerParams = ctx.params as object | undefined;
      ctx.params = { ...outerParams, ...match.params };
      return serveRequest(match.guard, ctx, () => {
        // The router would add its parameters to the table's.
        ctx.params = outerParams;
        return proceed();
      });
    }
    watchMiddleware(ctx, applyRule);
    return applyRule(next);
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
  const guard = idempotencyGuard(locker, sources, (ctx) => ctx.originalUrl, options, handler);
  return function idempotent(ctx, next) {
    checkArguments(ctx, next);
    return serveRequest(guard, ctx, next, handler);
  };
}
