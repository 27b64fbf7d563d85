// What the adapter reads of the inside of Express's routers, on Express 4 and 5.
import type { Application, NextFunction, Request, Response } from 'express';

export type Step = (req: Request, res: Response, next: NextFunction) => unknown;

/** One function of a router or of a route. */
export interface Layer {
  readonly name: string;
  readonly method?: string;
  readonly route?: Route;
  readonly handle: ((...args: unknown[]) => unknown) & { readonly stack?: Layer[] };
  /** It gives the part that has matched, or leaves that in `path`. */
  match(path: string): boolean | { readonly path?: string };
  readonly path?: string;
  /** Of each pair, the first is from Express 5 and the second from Express 4. */
  readonly slash?: boolean;
  readonly regexp?: { readonly fast_slash?: boolean };
  readonly handleRequest?: Step;
  readonly handle_request?: Step;
}

export interface Route {
  readonly stack: Layer[];
  readonly methods: Record<string, boolean>;
  readonly path: unknown;
}

/** A layer in the list of its router or route. */
export interface Place {
  readonly layer: Layer;
  readonly stack: Layer[];
}

/** A layer that a request has reached. `path` is the request's, as the layer's router sees it. */
export interface Position extends Place {
  readonly route: Route | undefined;
  readonly method: string;
  readonly path: string;
}

/** A registered symbol, so that the ESM and CommonJS builds know each other's guards. */
const GUARD = Symbol.for('reqlock.guard');
/** Express puts a sub-application behind a function of this name. */
const MOUNTED_APP = 'mounted_app';

/**
 * Speed only. Each middleware of a request looks for the same route, so the one found last is tried
 * first. With 6 middleware and 300 routes, that saves about 25% of a request's CPU.
 */
const latestFound = new WeakMap<Layer[], number>();

export function markAsGuard<Guard extends object>(middleware: Guard): Guard {
  return Object.assign(middleware, { [GUARD]: true });
}

/** Express 4 keeps its router under another name, and throws when `router` is read. */
export function stackOf(app: Application): Layer[] {
  const router = ('lazyrouter' in app ? (app as { _router?: unknown })._router : app.router) ?? {};
  return (router as { stack?: Layer[] }).stack ?? [];
}

/** On Express 4, the layers before this index prepare the request. */
export function firstOwnIndex(stack: Layer[]): number {
  return stack.findIndex(({ name }) => name === 'expressInit') + 1;
}

/** A new layer that matches the same paths as `layer`. */
export function withHandle(layer: Layer, value: object): Layer {
  const handle = { value, configurable: true, enumerable: true, writable: true };
  return Object.create(layer, { handle }) as Layer;
}

/** False for an error handler, and for one of reqlock's guards. */
export function servesRequests({ handle }: Layer): boolean {
  return handle.length < 4 && !(GUARD in handle);
}

/** A wrapper with rest parameters has none to count, and may well pass `next` on. */
export function takesNoNext({ handle }: Layer): boolean {
  return handle.length === 1 || handle.length === 2;
}

/** In a Router, a sub-application stands as it is. */
function isApp({ name, handle }: Layer): boolean {
  return name === MOUNTED_APP || 'mountpath' in handle;
}

/** The number of segments before a route's wildcard. Infinity if it has none. */
export function wildcardDepth(route: Route | undefined): number {
  const path = route?.path;
  if (typeof path !== 'string' || !path.includes('*')) return Infinity;
  return depthOf(path.slice(0, path.search(/[({*]/)));
}

/** A wildcard for all methods or for all paths. */
export function mayBePageFor404(route: Route | undefined): boolean {
  const depth = wildcardDepth(route);
  return depth === 0 || (depth !== Infinity && isForAllMethods(route!));
}

/** `app.all` lists every method, and a Router's `all` sets a flag. */
export function isForAllMethods({ methods }: Route): boolean {
  return !!methods._all || Object.keys(methods).length > 9;
}

function depthOf(path: string): number {
  return path.split('/').filter(Boolean).length;
}

export function isAtRoot({ slash, regexp }: Layer): boolean {
  return !!(slash ?? regexp?.fast_slash);
}

/** The rest of `path` below the layer, or undefined if it does not match. */
export function pathBelow(layer: Layer, path: string): string | undefined {
  try {
    const match = layer.match(path);
    const matched = match && ((match as { path?: string }).path ?? layer.path ?? '');
    return matched === false ? undefined : path.slice(matched.length) || '/';
  } catch {
    // A parameter cannot be decoded, so Express would answer 400 there.
    return undefined;
  }
}

/** Whether a request would reach a route, or a sub-application, through `layer`. */
export function leadsToRoute(layer: Layer, method: string, path: string): boolean {
  const { route, handle } = layer;
  if (route && !route.methods._all && !route.methods[method === 'head' ? 'get' : method])
    return false;
  const leadsOn = route || handle.stack || (isApp(layer) && servesRequests(layer));
  const below = leadsOn ? pathBelow(layer, path) : undefined;
  if (below === undefined) return false;
  return handle.stack?.some((each) => leadsToRoute(each, method, below)) ?? true;
}

/** The number of segments of `path` on which `layer` is mounted. */
function mountDepth(layer: Layer, path: string): number {
  return isAtRoot(layer) ? 0 : depthOf(path) - depthOf(pathBelow(layer, path) ?? path);
}

function hasLaterRoute({ layer, stack, method, path }: Position): boolean {
  const own = stack.indexOf(layer);
  // A page for 404 that covers more paths than the layer is not what the layer leads to.
  const isWiderPage = ({ route }: Layer): boolean =>
    mayBePageFor404(route) && wildcardDepth(route) < mountDepth(layer, path);
  const fits = (index: number): boolean =>
    index > own &&
    index < stack.length &&
    leadsToRoute(stack[index]!, method, path) &&
    !isWiderPage(stack[index]!);
  if (fits(latestFound.get(stack) ?? -1)) return true;
  const found = stack.findIndex((_, index) => fits(index));
  latestFound.set(stack, found);
  return found !== -1;
}

/**
 * Whether a layer does the request's real work, and is no middleware in front of it. One that takes
 * `next` is the handler if it is the last of its route, or if no later route fits the request.
 */
export function isHandler(position: Position): boolean {
  const { layer, route, method, stack } = position;
  if (!servesRequests(layer) || isApp(layer)) return false;
  if (takesNoNext(layer)) return true;
  if (!route) return !hasLaterRoute(position);
  // A guard that comes later may wrap the handler. A later function for all methods answers the rest.
  const isNext = (each: Layer): boolean =>
    each.handle.length < 4 &&
    (each.method ?? method) === method &&
    (!layer.method || !!each.method);
  return !stack.slice(stack.indexOf(layer) + 1).some(isNext);
}
