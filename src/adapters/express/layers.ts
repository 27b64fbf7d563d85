// Express gives middleware no way to learn when the handler after it has settled. So this file wraps
// the functions in the routers of the application, once.
import { isPromise } from 'node:util/types';
import type { Application, NextFunction, Request, Response } from 'express';
import { toFailure } from '../../http/binding.js';
import { GuardedRequest } from '../../http/guarded-request.js';
import { NodeBinding } from '../../http/node/node-binding.js';
import { isHandler, stackOf, type Layer, type Position, type Route, type Step } from './router.js';

/** Is asked before each later function of a request. It may give middleware that has to run first. */
export type Checkpoint = (position: Position) => Step | undefined;

// Registered symbols, so that the ESM and CommonJS builds share their work.
const WATCHED = Symbol.for('reqlock.watched');
const TRAIL = Symbol.for('reqlock.trail');

/** A request's way through the routers. */
interface Trail {
  readonly checkpoints: Checkpoint[];
  params: unknown;
  route: Route | undefined;
  /** As the router of the current function sees it, before that takes off the function's own path. */
  path: string;
}

type Watched = Request & { [TRAIL]?: Trail };

/** For each application, its routers and how many layers each had when it was watched. */
const watchedApps = new WeakMap<object, [stack: Layer[], length: number][]>();

/**
 * Express sets `req.params` before each function of a router, and `req.route` in each route. Only
 * these show a sub-application, or a router that some function calls.
 */
const ENTERED = { params: enteredAccessor('params'), route: enteredAccessor('route') };

function enteredAccessor(name: 'params' | 'route'): PropertyDescriptor {
  return {
    configurable: true,
    enumerable: true,
    get(this: Watched) {
      return this[TRAIL]![name];
    },
    set(this: Watched, value: Route | undefined) {
      const trail = this[TRAIL]!;
      trail[name] = value;
      trail.path = this.path;
      watchReached(this.app, name === 'route' ? value : undefined);
    },
  };
}

/** Makes the request's locks wait for every function that Express calls for it from now on. */
export function watchLayers(req: Watched, checkpoint?: Checkpoint): void {
  if (!req[TRAIL]) {
    const route = req.route as Route | undefined;
    req[TRAIL] = { checkpoints: [], params: req.params, route, path: '/' };
    watchReached(req.app, route);
    Object.defineProperties(req, ENTERED);
  }
  if (checkpoint) req[TRAIL].checkpoints.push(checkpoint);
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

function watch(layer: Layer, stack: Layer[], route?: Route): void {
  if (WATCHED in layer) return;
  const call = layer.handle_request ? callOnExpress4 : Reflect.apply;

  function apply(handle: Layer['handle'], self: unknown, args: unknown[]): unknown {
    const [req, res, next] = args.slice(-3) as [Watched, Response, NextFunction];
    const trail = req?.[TRAIL];
    if (!trail) return handle.apply(self, args);
    const position = { layer, stack, route, method: req.method.toLowerCase(), path: trail.path };
    const request = GuardedRequest.find(req);
    if (args.length === 3) {
      if (request?.mayGoOn === false) return undefined;
      for (const checkpoint of trail.checkpoints) {
        const first = checkpoint(position);
        if (first) return first(req, res, (signal) => resume(layer, req, res, next, signal));
      }
    }
    if (!request) return handle.apply(self, args);
    const run = (ownNext: NextFunction): unknown => call(handle, self, args.with(-1, ownNext));
    return trackStep(new NodeBinding(req, res), run, next, isHandler(position));
  }
  // A proxy has the function's arity and properties. A plain property passes by the accessor through
  // which express-async-errors would wrap it once more.
  const value = new Proxy(layer.handle, { apply });
  const handle = { value, configurable: true, enumerable: true, writable: true };
  Object.defineProperties(layer, { handle, [WATCHED]: { value: true } });
}

/** Calls `step` with a `next` that tells when a handler that takes a callback is done. */
export function trackStep(
  binding: NodeBinding,
  step: (next: NextFunction) => unknown,
  next: NextFunction,
  isHandler: boolean,
): unknown {
  let hasPassedOn = false;
  const ownNext: NextFunction = (signal?: unknown) => {
    // As after a throw, Express closes a response that has begun, and never ends it.
    const hasFailed = !hasPassedOn && signal instanceof Error;
    if (hasFailed && binding.exchange.hasBegun) binding.exchange.expectNoEnd();
    hasPassedOn = true;
    // What it passes on to has to start before the lock ends.
    const ended = binding.callbackEnded();
    next(signal);
    ended?.();
  };
  return binding.track(() => step(isHandler ? ownNext : next), isHandler);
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
