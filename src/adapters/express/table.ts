import type { Application, NextFunction, Response } from 'express';
import type { Match, RouteTable } from '../../http/routes/route-table.js';
import { checkArguments, serveRequest, type Fallback, type Handler, type Req } from './binding.js';
import { watchLayers, type Checkpoint } from './layers.js';
import { answersBefore, type Verdict } from './late-table.js';
import { findInRouters } from './router-mounts.js';
import { firstOwnIndex, markAsGuard, servesRequests, stackOf, withHandle } from './router.js';
import type { Place, Position } from './router.js';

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

  function follow(req: Req, answersEarly?: (position: Position) => Verdict): Visit {
    const base = req.baseUrl;
    const known = visits.get(req);
    if (known?.base === base) return known;
    const find = table.follow();
    const matchBy = (finder: Table['find']): Match<Req, Fallback> | undefined => {
      const path = req.baseUrl + req.path;
      const isBelow = `${path}/`.startsWith(`${base}/`);
      return isBelow ? finder(req.method, path.slice(base.length) || '/') : undefined;
    };
    const nextRule = (): Handler | undefined => {
      const match = matchBy(find);
      return match ? (_req, res, next) => apply(match, req, res, next) : undefined;
    };
    const visit = { base, isReached: false, nextRule };
    visits.set(req, visit);
    const checkpoint = (position: Position): unknown => {
      const verdict = visit.isReached ? 'yes' : (answersEarly?.(position) ?? 'no');
      const waits = verdict === 'perhaps' && needsMiddleware(req, matchBy(table.find.bind(table)));
      return verdict === 'no' || waits ? undefined : nextRule();
    };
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

  /** Lets the table see the requests that are answered before its place in `app`. */
  function applyEarly({ layer: own, stack }: Place, app: Application): void {
    if (!stack.slice(firstOwnIndex(stack)).some(servesRequests)) return;
    const appStack = stackOf(app);
    const appBases = new WeakMap<Req, string>();
    const noteBase: Handler = (req, _res, next) => (appBases.set(req, req.baseUrl), next());
    const start: Handler = (req, _res, next) => {
      follow(req, (position) => {
        const path = req.baseUrl + (req.path === '/' ? '' : req.path);
        return answersBefore(position, own, appStack, path.slice(appBases.get(req)?.length) || '/');
      });
      next();
    };
    stack.splice(firstOwnIndex(stack), 0, withHandle(own, markAsGuard(start)));
    app.use(markAsGuard(noteBase) as never);
    appStack.splice(firstOwnIndex(appStack), 0, appStack.pop()!);
  }

  function mounted(_event: string, app: Application): void {
    const stack = stackOf(app);
    const layer = stack.at(-1)!;
    markAsGuard(layer.handle);
    applyEarly({ layer, stack }, app);
  }

  findInRouters(lockRoutes, applyEarly);
  // `app.use` takes a function with these members for a sub-application, and tells it of the app.
  return markAsGuard(Object.assign(lockRoutes, { handle: lockRoutes, set() {}, emit: mounted }));
}

/** Whether the rule's key names something that a parser or authentication has yet to provide. */
function needsMiddleware(req: Req, match: Match<Req, Fallback> | undefined): boolean {
  return !!match?.guard.action.keys.placeholders.some((each) => each.awaitsMiddleware([req]));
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
