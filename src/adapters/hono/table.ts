import type { Context, MiddlewareHandler } from 'hono';
import { configError } from '../../errors.js';
import type { RouteTable } from '../../http/routes/route-table.js';
import { mayOverlap, segmentsOf } from '../../http/routes/routed-path.js';
import { serveRequest, type Fallback } from './binding.js';
import { parameterCount, standsInFront, type Route } from './internals.js';
import { addParams, patternSegments, routedPath } from './request.js';

type Table = RouteTable<Context, Fallback<Context>>;

/** What the table uses of a Hono application, whatever its generics are. */
export interface App {
  readonly routes: readonly Route[];
  use(...handlers: never[]): unknown;
}

export function mountTable(app: App, table: Table): void {
  const lockRoutes: MiddlewareHandler = async (c, next) => {
    const match = table.findRouted(c.req.method, routedPath(c));
    if (!match) return await next();
    const removeParams = addParams(c, match.params);
    const proceed = (): Promise<void> => (removeParams(), next());
    return (await serveRequest(match.guard, c, proceed).finally(removeParams)) as Response | void;
  };
  const earlier = app.routes.filter(isHandler);
  app.use(lockRoutes as never);
  const mount = patternSegments(app.routes.at(-1)!.path);
  for (const route of earlier) refuseIfListed(route, table, mount);
}

/** The routes that middleware for many paths stands in front of may be yet to come. */
function isHandler(route: Route, index: number, routes: readonly Route[]): boolean {
  if (route.method === 'ALL' || route.path.endsWith('*')) return parameterCount(route) === 1;
  return !routes.slice(index + 1).some((later) => standsInFront(route, later));
}

/** Hono never calls middleware that is mounted after a request's handler. */
function refuseIfListed({ method, path }: Route, table: Table, mount: string[]): void {
  const segments = segmentsOf(path);
  if (!mayOverlap([...mount, '*'], segments)) return;
  const find = (depth: number): string | undefined =>
    table.findOverlap(method === 'ALL' ? undefined : method, segments.slice(depth));
  const rule = find(mount.length) ?? find(0);
  if (rule === undefined) return;
  throw configError(
    `The route ${method} ${path} comes before lockRoutes, so its rule "${rule || '/'}" would never ` +
      'apply to it. Call lockRoutes before you add that route.',
  );
}
