import type { Application, NextFunction, Response } from 'express';
import type { Match, RouteTable } from '../../http/routes/route-table.js';
import { checkArguments, serveRequest, type Fallback, type Handler, type Req } from './binding.js';
import { leadsToRoutes, markAsGuard, stackOf, watchLayers } from './layers.js';

type Table = RouteTable<Req, Fallback>;

/**
 * The table applies where it is mounted, and again after each rewrite of the URL or the method. For a
 * route that was mounted before it, it applies just before the handler.
 */
export function tableMiddleware(table: Table): Handler {
  const follows = new WeakMap<
    Req,
    { base: string; isReached: boolean; next(): Handler | undefined }
  >();

  function follow(req: Req): NonNullable<ReturnType<typeof follows.get>> {
    const known = follows.get(req);
    const base = req.baseUrl;
    if (known?.base === base) return known;
    const find = table.follow();
    const next = (): Handler | undefined => {
      const path = req.baseUrl + req.path;
      const isBelow = `${path}/`.startsWith(`${base}/`);
      const match = isBelow && find(req.method, path.slice(base.length) || '/');
      return match ? (_req, res, next) => apply(match, req, res, next) : undefined;
    };
    const state = { base, isReached: false, next };
    follows.set(req, state);
    watchLayers(req, (isHandler) => (isHandler || state.isReached ? (next() as never) : undefined));
    return state;
  }

  const lockRoutes: Handler = (req, res, next) => {
    checkArguments(res, next);
    const state = follow(req);
    state.isReached = true;
    const rule = state.next();
    if (rule) rule(req, res, next);
    else next();
  };

  function mounted(this: { mountpath: string }, _event: string, app: Application): void {
    const stack = stackOf(app);
    const earlier = stack.slice(0, -1);
    // The table itself leads to no route.
    markAsGuard(stack.at(-1)!.handle);
    if (!earlier.some((layer) => leadsToRoutes(layer) || layer.handle.length < 3)) return;
    const start: Handler = (req, _res, next) => (follow(req), next());
    app.use(this.mountpath, markAsGuard(start) as never);
    // On Express 4, the layers up to this one prepare the request.
    const first = stack.findIndex(({ name }) => name === 'expressInit') + 1;
    stack.splice(first, 0, stack.pop()!);
  }

  // `app.use` takes a function with these members for a sub-application, and tells it of the app.
  return markAsGuard(Object.assign(lockRoutes, { handle: lockRoutes, set() {}, emit: mounted }));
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
