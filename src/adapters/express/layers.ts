// Express gives middleware no way to learn when the handler after it has settled. So this file wraps
// the functions in the routers of the application, once. It is the only one that knows their inside.
import { isPromise } from 'node:util/types';
import type { Application, NextFunction, Request, Response } from 'express';
import { toFailure } from '../../http/binding.js';
import { GuardedRequest } from '../../http/guarded-request.js';

type Step = (req: Request, res: Response, next: NextFunction) => unknown;

/** One function of a router or of a route. */
export interface Layer {
  readonly name: string;
  readonly method?: string;
  readonly route?: Route;
  readonly handle: ((...args: unknown[]) => unknown) & { readonly stack?: Layer[] };
  /** Express 5 and Express 4 call `handle` through these. */
  readonly handleRequest?: Step;
  readonly handle_request?: Step;
}

interface Route {
  readonly stack: Layer[];
  readonly methods: Record<string, boolean>;
}

/** Is asked before each later function of a request. It may give middleware that has to run first. */
export type Checkpoint = (isHandler: boolean) => Step | undefined;

// Registered symbols, so that the ESM and CommonJS builds share their work.
const WATCHED = Symbol.for('reqlock.watched');
const CHECKPOINTS = Symbol.for('reqlock.checkpoints');
const GUARD = Symbol.for('reqlock.guard');
/** Express puts a sub-application behind a function of this name. */
const MOUNTED_APP = 'mounted_app';

type Watched = Request & { [CHECKPOINTS]?: Checkpoint[] };

/** For each application, its routers and how many layers each had when it was watched. */
const watchedApps = new WeakMap<object, [stack: Layer[], length: number][]>();

/**
 * Express sets `req.params` before each function of a router, and `req.route` in each route. Only
 * these show a sub-application, or a router that some function calls.
 */
const ENTERED = { params: enteredAccessor(false), route: enteredAccessor(true) };

function enteredAccessor(isRoute: boolean): PropertyDescriptor {
  const slot = Symbol('reqlock.entered');
  return {
    configurable: true,
    enumerable: true,
    get(this: Record<symbol, unknown>) {
      return this[slot];
    },
    set(this: Request & Record<symbol, unknown>, value: unknown) {
      this[slot] = value;
      watchReached(this.app, isRoute ? (value as Route) : undefined);
    },
  };
}

export function markAsGuard<Guard extends object>(middleware: Guard): Guard {
  return Object.assign(middleware, { [GUARD]: true });
}

/** Makes the request's locks wait for every function that Express calls for it from now on. */
export function watchLayers(req: Watched, checkpoint?: Checkpoint): void {
  if (!req[CHECKPOINTS]) {
    req[CHECKPOINTS] = [];
    const { params, route } = req as { params: unknown; route?: unknown };
    Object.assign(Object.defineProperties(req, ENTERED), { params, route });
  }
  if (checkpoint) req[CHECKPOINTS].push(checkpoint);
}

/** Express 4 keeps its router under another name, and throws when `router` is read. */
export function stackOf(app: Application): Layer[] {
  const router = ('lazyrouter' in app ? (app as { _router?: unknown })._router : app.router) ?? {};
  return (router as { stack?: Layer[] }).stack ?? [];
}

export function leadsToRoutes({ route, handle, name }: Layer): boolean {
  return !!route || !!handle.stack || (name === MOUNTED_APP && !(GUARD in handle));
}

function watchReached(app: Application | undefined, route: Route | undefined): void {
  for (const layer of route?.stack ?? []) watch(layer, route!.stack, route);
  for (let each = app; each; each = (each as { parent?: Application }).parent) {
    const known = watchedApps.get(each);
    if (known?.every(([stack, length]) => stack.length === length)) continue;
    watchedApps.set(each, [...watchRouter(stackOf(each), new Map())]);
  }
}

function watchRouter(stack: Layer[], lengths: Map<Layer[], number>): Map<Layer[], number> {
  if (lengths.has(stack)) return lengths;
  lengths.set(stack, stack.length);
  for (const layer of stack) {
    if (layer.handle.stack) watchRouter(layer.handle.stack, lengths);
    else if (!layer.route) watch(layer, stack);
  }
  return lengths;
}

/**
 * Whether a layer does the request's real work, and is no middleware in front of it. One that takes
 * `next` is the handler if it is the last of its route, or if no route is mounted after it.
 */
function isHandler(layer: Layer, stack: Layer[], route: Route | undefined): boolean {
  const { handle, method, name } = layer;
  if (handle.length > 3 || GUARD in handle || name === MOUNTED_APP) return false;
  if (handle.length < 3) return true;
  const later = stack.slice(stack.indexOf(layer) + 1);
  if (!route) return !later.some(leadsToRoutes);
  const isForIt = (each: Layer): boolean => !method || !each.method || each.method === method;
  return !later.some((each) => each.handle.length < 4 && isForIt(each));
}

function watch(layer: Layer, stack: Layer[], route?: Route): void {
  if (WATCHED in layer) return;
  // `app.all('*', authenticate)` is a route too, but a late table must not come before it.
  const isForAll = !!route && (route.methods._all || Object.keys(route.methods).length > 9);

  function apply(handle: Layer['handle'], self: unknown, args: unknown[]): unknown {
    const [req, res, next] = args.slice(-3) as [Watched, Response, NextFunction];
    const checkpoints = req?.[CHECKPOINTS];
    if (!checkpoints) return handle.apply(self, args);
    const handles = isHandler(layer, stack, route);
    const request = GuardedRequest.find(req);
    if (args.length === 3) {
      if (request?.mayGoOn === false) return undefined;
      for (const checkpoint of checkpoints) {
        const first = checkpoint(handles && !(isForAll && handle.length === 3));
        if (first) return first(req, res, (signal) => resume(layer, req, res, next, signal));
      }
    }
    if (!request) return handle.apply(self, args);
    const call = layer.handle_request ? callOnExpress4 : Reflect.apply;
    const run = (): unknown => call(handle, self, args);
    return handles ? request.trackHandler(run) : request.track(run);
  }
  // A proxy has the function's arity and properties. A plain property passes by the accessor through
  // which express-async-errors would wrap it once more.
  const value = new Proxy(layer.handle, { apply });
  Object.defineProperty(layer, 'handle', {
    value,
    configurable: true,
    enumerable: true,
    writable: true,
  });
  Object.defineProperty(layer, WATCHED, { value: true });
}

function resume(
  layer: Layer,
  req: Request,
  res: Response,
  next: NextFunction,
  signal: unknown,
): void {
  if (signal) next(signal);
  else (layer.handleRequest ?? layer.handle_request)!.call(layer, req, res, next);
}

/**
 * Express 4 ignores a result. A rejection that the lock has seen would be lost, so it goes to `next`,
 * unless a library has done that. Another thenable, such as a query, would be run by awaiting it.
 */
function callOnExpress4(handle: Layer['handle'], self: unknown, args: unknown[]): unknown {
  const next = args.at(-1) as NextFunction;
  let hasPassedError = false;
  const ownNext: NextFunction = (signal?: unknown) => {
    hasPassedError ||= !!signal;
    next(signal);
  };
  const result = handle.apply(self, args.with(-1, ownNext));
  if (!isPromise(result)) return undefined;
  result.catch((error: unknown) => hasPassedError || next(toFailure(error)));
  return result;
}
