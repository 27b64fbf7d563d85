// All that the adapter uses of the inside of Hono. No public part tells when
// a handler behind `timeout()` settles, or when the callback of `stream()` ends.
import { Hono, type Context, type Next } from 'hono';
import { findTargetHandler } from 'hono/utils/handler';
import { StreamingApi } from 'hono/utils/stream';
import { configError } from '../../errors.js';
import type { Exchange } from '../../http/exchange.js';

export interface Route {
  readonly method: string;
  readonly path: string;
  readonly handler: (...args: never[]) => unknown;
}

type Handler = (c: Context, next: Next) => unknown;
/** What the router keeps for a route. Hono calls its first item. */
type Entry = [Handler, Route] & { [WATCHED]?: true };
type Job = Pick<Exchange, 'jobWrote' | 'jobEnded'>;

/** A registered symbol, so that the ESM and CommonJS builds share their work. */
const WATCHED = Symbol.for('reqlock.watched');
const TOO_OLD = 'reqlock/hono needs Hono 4.8 or later.';

/** For the stream of a `stream()` callback: who follows it, or else what the callback has done. */
const jobs = new WeakMap<object, Job | keyof Job>();
let isPrepared = false;
let matchesKey: symbol | undefined;

/** For set-up. It throws if this Hono is not as the functions below expect. */
export function prepareHono(): void {
  if (isPrepared) return;
  let probe: Context | undefined;
  void new Hono().get('/', (c) => (probe = c).body(null)).request('/');
  matchesOf(probe!);
  isPrepared = true;
  reportCalls('write', 'jobWrote');
  reportCalls('close', 'jobEnded');
}

export function matchedRoutes(c: Context): Route[] {
  return matchesOf(c).map(([[, route]]) => route);
}

/** `app.route()` wraps the functions of an app that has an error handler in ones that all take `next`. */
export function parameterCount({ handler }: Route): number {
  return findTargetHandler(handler).length;
}

/** A function that takes `next` is the handler, unless it stands in front of a later one. */
export function standsInFront(route: Route, later: Route): boolean {
  if (parameterCount(route) < 2) return false;
  const [isAnyMethod, isAnyPath] = [route.method === 'ALL', route.path.endsWith('*')];
  const isSameRoute = later.method === route.method && later.path === route.path;
  if (isSameRoute && !(isAnyMethod && isAnyPath)) return true;
  // A page for 404 that covers more paths than this route is not what the route leads to.
  if (mayBePageFor404(later) && fixedDepth(later) < fixedDepth(route)) return false;
  return (isAnyMethod || isAnyPath) && (later.method !== 'ALL' || parameterCount(later) < 2);
}

/** A wildcard for all methods or for all paths. */
function mayBePageFor404(route: Route): boolean {
  return route.path.endsWith('*') && (route.method === 'ALL' || fixedDepth(route) === 0);
}

function fixedDepth({ path }: Route): number {
  return path.split('/').filter((segment) => segment && segment !== '*').length;
}

/** Whether the function that Hono is calling is the handler. That depends on the request's matches. */
export function isAtHandler(c: Context): boolean {
  const matches = matchesOf(c);
  const current = c.req.routeIndex;
  const [[, route]] = matches[current]!;
  return !matches.some(([[, later]], index) => index > current && standsInFront(route, later));
}

/** Makes Hono call each handler after the current one through `wrap`, in all requests from now on. */
export function wrapLaterHandlers(c: Context, wrap: (handler: Handler) => Handler): void {
  for (const [entry] of matchesOf(c).slice(c.req.routeIndex + 1)) {
    if (!entry[WATCHED]) Object.assign(entry, { 0: wrap(entry[0]), [WATCHED]: true });
  }
}

/** Tells `job` of the writes and the end of the `stream()` callback behind `body`, if there is one. */
export function followStreamCallback(body: object, job: Job): void {
  const latest = jobs.get(body);
  jobs.set(body, job);
  if (typeof latest === 'string') job[latest]();
}

/** Hono's request has the router's result under its only symbol. */
function matchesOf({ req }: Context): [Entry][] {
  if (!matchesKey || !(matchesKey in req))
    [matchesKey] = Object.getOwnPropertySymbols(Object.getPrototypeOf(req));
  const matches = matchesKey && (Reflect.get(req, matchesKey) as [Entry][][] | undefined)?.[0];
  if (!Array.isArray(matches)) throw configError(TOO_OLD);
  return matches;
}

function reportCalls(method: 'write' | 'close', event: keyof Job): void {
  const methods = StreamingApi.prototype as unknown as Record<
    string,
    (...args: unknown[]) => unknown
  >;
  const real = methods[method]!;
  methods[method] = function (this: StreamingApi, ...args) {
    const job = jobs.get(this.responseReadable);
    if (typeof job === 'object') job[event]();
    else jobs.set(this.responseReadable, event);
    return real.apply(this, args);
  };
}
