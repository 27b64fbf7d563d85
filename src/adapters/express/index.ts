import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { lockActionGuard } from '../../http/guard.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { Idempotency } from '../../idempotency/idempotency.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Sources } from '../../keys/placeholder.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { middlewareFor, type Fallback, type Handler, type Req } from './binding.js';
import { tableMiddleware } from './table.js';

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- Express's types are extended this way
  namespace Express {
    interface Locals {
      /** The innermost lock of this request. */
      lock?: Lock;
      /** Set for a request that has an idempotency key. */
      idempotency?: Idempotency;
    }
  }
}

/** Generic, so that the handlers after it keep their own types, and their path's parameters. */
type Middleware = <P, ResBody, ReqBody, Query, Locals extends object>(
  req: Request<P, ResBody, ReqBody, Query, Locals>,
  res: Response<ResBody, Locals>,
  next: NextFunction,
) => void;

/** `In` and `Out` are the application's own types of `req` and `res`. */
export type LockActionOptions<In = Req, Out = Response> = HttpOptions<In, Fallback<In, Out>>;
export type LockRoute<In = Req, Out = Response> = LockActionOptions<In, Out> & RouteMatch;
export type IdempotentOptions<In = Req> = IdempotencyOptions<In>;

const sources: Sources<[Req]> = {
  params: ([req]) => req.params,
  query: ([req]) => req.query,
  body: ([req]): unknown => req.body,
  headers: ([req]) => req.headers,
  user: ([req]) => (req as { user?: unknown }).user,
  state: ([req]) => req.res?.locals,
};

/** Locks what follows until it has settled and its response is done. */
export function lockAction<In = Req, Out = Response>(
  locker: Locker,
  options?: LockActionOptions<In, Out>,
): Middleware;
/** The same for `handler`. */
export function lockAction<In = Req, Out = Response>(
  locker: Locker,
  options: LockActionOptions<In, Out>,
  handler: Handler<In, Out>,
): Handler<In, Out>;
export function lockAction(
  locker: Locker,
  options: LockActionOptions = {},
  handler?: Handler,
): Handler {
  return middlewareFor('lockAction', lockActionGuard(locker, sources, options, handler), handler);
}

/** Locks each request by the first rule that matches it. */
export function lockRoutes<In = Req, Out = Response>(
  locker: Locker,
  routes: readonly LockRoute<In, Out>[],
  shared?: LockActionOptions<In, Out>,
): RequestHandler;
export function lockRoutes(
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): RequestHandler {
  return tableMiddleware(new RouteTable(locker, sources, routes, shared)) as RequestHandler;
}

/** Runs what follows once for each idempotency key, and answers a retry with the first response. */
export function idempotent<In = Req>(locker: Locker, options: IdempotentOptions<In>): Middleware;
/** The same for `handler`. */
export function idempotent<In = Req, Out = Response>(
  locker: Locker,
  options: IdempotentOptions<In>,
  handler: Handler<In, Out>,
): Handler<In, Out>;
export function idempotent(locker: Locker, options: IdempotentOptions, handler?: Handler): Handler {
  const guard = idempotencyGuard(locker, sources, (req) => req.originalUrl, options, handler);
  return middlewareFor('idempotent', guard, handler);
}
