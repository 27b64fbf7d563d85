import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { engineOf } from './core/engine.js';
import type { LockError } from './core/errors.js';
import type { Lock } from './core/lock.js';
import type { Locker } from './core/locker.js';
import { httpSchema, readOptions } from './core/schemas.js';
import { aFunction, check } from './core/validate.js';
import { answerFor, Guard, type Admission } from './http/guard.js';
import type { HttpOptions, RouteMatch } from './http/options.js';
import type { RequestLock } from './http/request-lock.js';
import { RouteTable } from './http/route-table.js';
import type { Sources } from './keys/placeholder.js';

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- Express's types are extended this way
  namespace Express {
    interface Locals {
      /** The innermost lock of this request. */
      lock?: Lock;
    }
  }
}

/** The parameters of a path without a wildcard. */
type Params = Record<string, string>;
type Handler<P> = (req: Request<P>, res: Response, next: NextFunction) => unknown;
type Fallback<P> = (
  req: Request<P>,
  res: Response,
  next: NextFunction,
  error: LockError,
) => unknown;
/** Generic, so that the handlers after it keep the parameter types of their own path. */
type Middleware = <P>(req: Request<P>, res: Response, next: NextFunction) => void;

export type LockActionOptions<P = Params> = HttpOptions<Request<P>, Fallback<P>>;
export type LockRoute = LockActionOptions & RouteMatch;

type ExpressGuard = Guard<Request<Params>, Fallback<Params>>;

const sources: Sources<[Request<Params>]> = {
  params: ([req]) => req.params,
  query: ([req]) => req.query,
  body: ([req]): unknown => req.body,
  headers: ([req]) => req.headers,
  user: ([req]) => (req as { user?: unknown }).user,
  state: ([req]) => req.res?.locals,
};

/** Locks a route until its response is produced. */
export function lockAction<P = Params>(locker: Locker, options?: LockActionOptions<P>): Middleware;
/** Locks `handler` until its response is produced and its promise has settled. */
export function lockAction<P = Params>(
  locker: Locker,
  options: LockActionOptions<P>,
  handler: Handler<P>,
): RequestHandler<P>;
export function lockAction(
  locker: Locker,
  options: LockActionOptions = {},
  handler?: Handler<Params>,
): RequestHandler<Params> {
  const engine = engineOf(locker, 'lockAction');
  if (handler !== undefined) check(handler, aFunction, 'The third argument of lockAction');
  const own = readOptions(options, httpSchema, 'lockAction');
  const guard = new Guard(engine, sources, own, handler?.name || 'lockAction');
  return function lockAction(req, res, next) {
    serve(guard, req, res, next, handler);
  };
}

/** Locks each request by the first rule that matches it. */
export function lockRoutes(
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): RequestHandler {
  const table = new RouteTable(engineOf(locker, 'lockRoutes'), sources, routes, shared);
  return function lockRoutes(req, res, next) {
    const route = table.find(req.method, req.path);
    if (!route) return next();
    // The router sets them anew for whatever runs next.
    req.params = { ...req.params, ...route.params } as Request['params'];
    serve(route.guard, req as Request<Params>, res, next);
  };
}

function serve(
  guard: ExpressGuard,
  req: Request<Params>,
  res: Response,
  next: NextFunction,
  handler?: Handler<Params>,
): void {
  const fail = (error: unknown): void => next(error || new Error('Rejected with no reason'));

  const proceed = (held?: RequestLock): void => {
    if (!handler) return next();
    const unpin = held?.keep();
    settle(
      () => handler(req, res, next),
      unpin,
      (error) => {
        held?.expectNoEnd();
        unpin?.();
        fail(error);
      },
    );
  };

  const refuse = (error: LockError): void => {
    if (guard.forwardsErrors || res.headersSent) return next(error);
    res.status(error.status).set(error.headers).type('json').json(answerFor(error));
  };

  const act = (admission: Admission<Fallback<Params>>): void => {
    if (admission.action === 'refuse') return refuse(admission.error);
    if (admission.action === 'run') {
      const { held } = admission;
      if (!held) return proceed();
      res.locals.lock = held.lock;
      return held.run(() => proceed(held));
    }
    if (admission.action === 'drop') return;

    let passedOn = false;
    const passOn = (signal?: unknown): void => {
      passedOn = true;
      if (signal) next(signal);
      else proceed();
    };
    settle(
      () => admission.fallback(req, res, passOn, admission.error),
      undefined,
      (cause) => {
        const busy = admission.failed(cause);
        if (!passedOn && !res.writableEnded) refuse(busy);
      },
    );
  };

  guard.admit(req, { req, res }).then(act).catch(fail);
}

/** Express 4 leaves a handler's rejection unhandled. A synchronous end is reported synchronously. */
function settle(
  work: () => unknown,
  done: (() => void) | undefined,
  failed: (error: unknown) => void,
): void {
  let result: unknown;
  try {
    result = work();
  } catch (error) {
    return failed(error);
  }
  if (result === undefined) done?.();
  else Promise.resolve(result).then(done, failed);
}
