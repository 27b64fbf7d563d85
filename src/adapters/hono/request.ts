// What the adapter reads from Hono's request.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context } from 'hono';
import { segmentsOf, type RoutedPath } from '../../http/routes/routed-path.js';
import { bodyOf, toFields } from '../../http/web/request.js';
import type { Sources } from '../../keys/placeholder.js';
import { matchedRoutes, parameterCount, type Route } from './internals.js';

type Fields = Record<string, string | string[]>;

/** The bindings of @hono/node-server. */
export interface NodeBindings {
  readonly incoming: IncomingMessage;
  readonly outgoing: ServerResponse;
}

export const sources: Sources<[Context]> = {
  params: ([c]) => c.req.param(),
  query: ([c]) =>
    toFields(
      Object.entries(c.req.queries()).flatMap(([name, all]) =>
        all.map((value): [string, string] => [name, value]),
      ),
    ),
  body: ([c]) => bodyOf(c.req.raw),
  headers: ([c]) => c.req.header(),
  user: ([c]): unknown => c.get('user'),
  state: ([c]) => c.var,
};

/** Undefined on another server, under `app.request()`, and for a WebSocket's handshake. */
export function nodeOf(c: Context): NodeBindings | undefined {
  const { incoming, outgoing } = (c.env ?? {}) as Partial<NodeBindings>;
  // A handler may pass its bindings on to another request, as in `app.request(path, init, c.env)`.
  const isOwn = incoming?.method === c.req.method && isSamePath(incoming.url!, c.req.url);
  return isOwn && outgoing ? { incoming, outgoing } : undefined;
}

/** The server may have normalised the path that was sent, and `app.mount` drops its prefix. */
function isSamePath(sent: string, url: string): boolean {
  if (url.endsWith(sent)) return true;
  const { pathname } = new URL(sent.startsWith('/') ? `http://host${sent}` : sent);
  return pathname.endsWith(new URL(url).pathname);
}

export function routedPath(c: Context): RoutedPath {
  const { req } = c;
  const [own, ...later] = matchedRoutes(c).slice(req.routeIndex);
  const path = req.path.replaceAll(/(?:%[\da-f]{2})+|%/gi, escapeIfMalformed);
  return {
    path,
    mount: patternSegments(own!.path),
    hasEmptyWildcard: hasEmptyWildcard(req.path, later),
  };
}

/** A function that takes `next` may be a handler too, unless a route without a wildcard follows. */
function hasEmptyWildcard(requested: string, routes: Route[]): boolean {
  const depth = segmentsOf(requested).length;
  const lastExact = routes.findLastIndex(({ path }) => !path.endsWith('*'));
  return routes.some(
    (route, index) =>
      (parameterCount(route) < 2 || index > lastExact) &&
      route.path.endsWith('/*') &&
      patternSegments(route.path).length === depth,
  );
}

/** Without a final `*`, and without the regular expressions of parameters. */
export function patternSegments(pattern: string): string[] {
  return segmentsOf(pattern.replaceAll(/\{.*?\}(?=[/?]|$)|\/\*$/g, ''));
}

/** Hono leaves such an escape in a parameter as text, and still decodes the others. */
function escapeIfMalformed(escapes: string): string {
  try {
    decodeURIComponent(escapes);
    return escapes;
  } catch {
    return escapes.replaceAll('%', '%25');
  }
}

/** Lets `c.req.param` give a rule's parameters too. Returns a function that undoes it. */
export function addParams({ req }: Context, added: Fields): () => void {
  const params: Fields = { ...req.param(), ...added };
  const value = (name?: string): unknown => (name ? params[name] : params);
  Object.defineProperty(req, 'param', { configurable: true, value });
  return () => void Reflect.deleteProperty(req, 'param');
}
