// Express gives middleware no way to learn when the handler after it has settled. So this file wraps
// the functions in the routers of the application, once.
import type { Application, NextFunction, Request, Response } from 'express';
import { GuardedRequest } from '../../http/guarded-request.js';
import { NodeBinding } from '../../http/node/node-binding.js';
import { isHandler, servesRequests, stackOf } from './router.js';
import type { Layer, Position, Route, Step } from './router.js';
import { callOnExpress4, trackHandler, trackMiddleware } from './steps.js';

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
  /** Of the latest middleware. It is done once another function starts, as in a router that it calls. */
  middleware?: NodeBinding;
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
    const binding = new NodeBinding(req, res);
    if (args.length === 3) trail.middleware?.callbackEnded()?.();
    if (isHandler(position)) return trackHandler(binding, run, next);
    if (!servesRequests(layer)) return binding.track(() => run(next), false);
    return trackMiddleware((trail.middleware = binding), run, next);
  }
  // A proxy has the function's arity and properties. A plain property passes by the accessor through
  // which express-async-errors would wrap it once more.
  const value = new Proxy(layer.handle, { apply });
  const handle = { value, configurable: true, enumerable: true, writable: true };
  Object.defineProperties(layer, { handle, [WATCHED]: { value: true } });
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
