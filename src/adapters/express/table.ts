import type { Application, NextFunction, Response } from 'express';
import type { Match, RouteTable } from '../../http/routes/route-table.js';
import { checkArguments, serveRequest, type Fallback, type Handler, type Req } from './binding.js';
import { watchLayers, type Checkpoint } from './layers.js';
import { isAtRoot, layersAfter, leadsToRoute, markAsGuard, pathBelow } from './router.js';
import { servesRequests, stackOf, takesNoNext, type Layer, type Position } from './router.js';

type Table = RouteTable<Req, Fallback>;

/** One request at one mount of a table. */
interface Visit {
  readonly base: string;
  isReached: boolean;
  /** Gives middleware for a rule that the request matches now, and has not met yet. */
  readonly nextRule: () => Handler | undefined;
}

/**
 * The table applies where it is mounted, and again after each rewrite of the URL or the method. For a
 * request that would be answered before it, it applies in front of that handler.
 */
export function tableMiddleware(table: Table): Handler {
  const visits = new WeakMap<Req, Visit>();

  function follow(req: Req, appliesEarly?: (position: Position) => boolean): Visit {
    const base = req.baseUrl;
    const known = visits.get(req);
    if (known?.base === base) return known;
    const find = table.follow();
    const nextRule = (): Handler | undefined => {
      const path = req.baseUrl + req.path;
      const isBelow = `${path}/`.startsWith(`${base}/`);
      const match = isBelow && find(req.method, path.slice(base.length) || '/');
      return match ? (_req, res, next) => apply(match, req, res, next) : undefined;
    };
    const visit = { base, isReached: false, nextRule };
    visits.set(req, visit);
    const checkpoint = (position: Position): unknown =>
      visit.isReached || appliesEarly?.(position) ? nextRule() : undefined;
    watchLayers(req, checkpoint as Checkpoint);
    return visit;
  }

  const lockRoutes: Handler = (req, res, next) => {
    checkArguments(res, next);
    const visit = follow(req);
    visit.isReached = true;
    const rule = visit.nextRule();
    if (rule) rule(req, res, next);
    else next();
  };

  function mounted(this: { mountpath: string }, _event: string, app: Application): void {
    const stack = stackOf(app);
    const own = { layer: stack.at(-1)!, stack };
    markAsGuard(own.layer.handle);
    // On Express 4, the layers up to this one prepare the request.
    const first = stack.findIndex(({ name }) => name === 'expressInit') + 1;
    if (!stack.slice(first).some(servesRequests)) return;
    const paths = new WeakMap<Req, string>();
    const notePath: Handler = (req, _res, next) => (paths.set(req, req.path), next());
    const start: Handler = (req, _res, next) => {
      follow(req, (position) => answersBefore(position, layersAfter(own), paths.get(req)!));
      next();
    };
    app.use(markAsGuard(notePath) as never).use(this.mountpath, markAsGuard(start) as never);
    stack.splice(first, 0, ...stack.splice(-2));
  }

  // `app.use` takes a function with these members for a sub-application, and tells it of the app.
  return markAsGuard(Object.assign(lockRoutes, { handle: lockRoutes, set() {}, emit: mounted }));
}

/**
 * Whether a function in front of the table answers the request. Authentication and parsers stand there
 * too, and must run first. So one that takes `next` counts only if nothing in `rest`, the layers after
 * the table, is meant for the request. `path` is the request's, as the application sees it.
 */
function answersBefore(position: Position, rest: Layer[], path: string): boolean {
  const { layer, route, method } = position;
  if (layer.handle.length > 3 || (!route && !servesRequests(layer))) return false;
  const isForMethod = (each: Layer): boolean => (each.method ?? method) === method;
  if (route?.stack.some((each) => takesNoNext(each) && isForMethod(each))) return true;
  // A function at the root, such as a page for 404, is meant for no request in particular.
  const isMountedFor = (each: Layer, seen: string): boolean =>
    !each.route && !isAtRoot(each) && pathBelow(each, seen) !== undefined;
  const isMeant = (layers: Layer[], seen: string): boolean =>
    layers.some((each) => leadsToRoute(each, method, seen) || isMountedFor(each, seen));
  if (isMeant(rest, path)) return false;
  // `app.all('*', authenticate)` may stand in front of a function at the root.
  if (route)
    return rest.length === 0 || !(route.methods._all || Object.keys(route.methods).length > 9);
  const later = layersAfter(position);
  if (isAtRoot(layer)) return rest.length === 0 && later.length === 0;
  return !isMeant(later, position.path);
}

function apply(
  { guard, params }: Match<Req, Fallback>,
  req: Req,
  res: Response,
  next: NextFunction,
): void {
  const ownParams = req.params;
  req.params = { ...ownParams, ...params } as Req['params'];
  serveRequest(guard, req, res, (signal?: unknown) => {
    req.params = ownParams;
    next(signal);
  });
}
