import type { NextFunction, Request, RequestHandler, Response } from 'express';
import type { LockError } from '../../errors.js';
import { bodyFor, checkFramework, toFailure, type RunHttpFallback } from '../../http/admission.js';
import { lockActionGuard, type Guard } from '../../http/guard.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import { sendReplay } from '../../http/node/replay.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import type { RequestLock } from '../../http/request-lock.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Sources } from '../../keys/placeholder.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- Express's types are extended this way
  namespace Express {
    interface Locals {
      /** The innermost lock of this request. */
      lock?: Lock;
    }
  }
}

/** A request whose path has no wildcard. */
type Req = Request<Record<string, string>>;
type Handler<In = Req, Out = Response> = (req: In, res: Out, next: NextFunction) => unknown;
type Fallback<In = Req, Out = Response> = (
  req: In,
  res: Out,
  next: NextFunction,
  error: LockError,
) => unknown;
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

/** Locks a route until its response is done. */
export function lockAction<In = Req, Out = Response>(
  locker: Locker,
  options?: LockActionOptions<In, Out>,
): Middleware;
/** Locks `handler` until its response is done and its promise has settled. */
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
  const guard = lockActionGuard(locker, sources, options, handler);
  return function lockAction(req, res, next) {
    checkArguments(res, next);
    serve(guard, req, res, next, handler);
  };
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
  const table = new RouteTable(locker, sources, routes, shared);
  return function lockRoutes(req, res, next) {
    checkArguments(res, next);
    const route = table.find(req.method, req.path);
    if (!route) return next();
    // The router sets `req.params` anew for whatever runs next.
    req.params = { ...req.params, ...route.params } as Request['params'];
    serve(route.guard, req as Req, res, next);
  };
}

/** Runs what follows once for each idempotency key, and answers a retry with the first response. */
export function idempotent<In = Req>(locker: Locker, options: IdempotentOptions<In>): Middleware;
/** The same for `handler`. If its response is not kept, the key is freed once it has settled. */
export function idempotent<In = Req, Out = Response>(
  locker: Locker,
  options: IdempotentOptions<In>,
  handler: Handler<In, Out>,
): Handler<In, Out>;
export function idempotent(locker: Locker, options: IdempotentOptions, handler?: Handler): Handler {
  const targetOf = (req: Req): string => req.originalUrl;
  const guard = idempotencyGuard(locker, sources, targetOf, options, handler);
  return function idempotent(req, res, next) {
    checkArguments(res, next);
    serve(guard, req, res, next, handler);
  };
}

function serve(
  guard: Guard<Req, Fallback>,
  req: Req,
  res: Response,
  next: NextFunction,
  handler?: Handler,
): void {
  const reject = (error: LockError): void => {
    if (guard.forwardsErrors || res.headersSent) return next(error);
    res.status(error.status).set(error.headers).type('json').json(bodyFor(error));
  };
  const proceed = (held?: RequestLock): void => {
    if (handler) return runHandler(() => handler(req, res, next), next, held);
    // Middleware cannot see when the handler after it returns.
    void held?.handlerSettled('returned');
    next();
  };

  guard
    .admit(req, NodeExchange.of(req, res))
    .then((admission) => {
      if (admission.step === 'drop') return;
      if (admission.step === 'reject') return reject(admission.error);
      if (admission.step === 'replay') return sendReplay(res, admission.response);
      if (admission.step === 'fallback') {
        const passOn = (signal?: unknown): void => (signal ? next(signal) : proceed());
        return runFallback(admission, req, res, passOn, reject);
      }
      const { held } = admission;
      if (!held) return proceed();
      res.locals.lock = held.lock;
      held.run(() => proceed(held));
    })
    .catch((error: unknown) => next(toFailure(error)));
}

/** The lock waits for the handler's promise. Its rejection goes to `next`, on Express 4 too. */
function runHandler(handler: () => unknown, next: NextFunction, held?: RequestLock): void {
  const returned = (): void => void held?.handlerSettled('returned');
  const failed = (error: unknown): void => {
    void held?.handlerSettled('failed');
    next(toFailure(error));
  };
  try {
    const result = handler();
    if (result === undefined) returned();
    else Promise.resolve(result).then(returned, failed);
  } catch (error) {
    failed(error);
  }
}

async function runFallback(
  admission: RunHttpFallback<Fallback>,
  req: Req,
  res: Response,
  passOn: (signal?: unknown) => void,
  reject: (error: LockError) => void,
): Promise<void> {
  let calledNext = false;
  const next = (signal?: unknown): void => {
    calledNext = true;
    if (!signal) admission.passedOn();
    passOn(signal);
  };
  try {
    await admission.fallback(req, res, next, admission.error);
  } catch (cause) {
    const busy = admission.failed(cause);
    if (busy && !calledNext) reject(busy);
  }
}

/** Fastify calls a hook with three arguments too, but its reply is not Node's response. */
function checkArguments(res: Partial<Response>, next: unknown): void {
  checkFramework(typeof next === 'function' && 'end' in res, 'reqlock/express');
}
