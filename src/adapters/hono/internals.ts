// All that the adapter uses of the inside of Hono. No public part tells when
// a handler behind `timeout()` settles, or when the callback of `stream()` ends.
import { Hono, type Context, type Next } from 'hono';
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

/** For set-up. It throws if this Hono is not as the functions below expect. */
export function prepareHono(): void {
  if (isPrepared) return;
  let probe: Context | undefined;
  void new Hono().get('/', (c) => (probe = c).body(null)).request('/');
  entriesOf(probe!);
  isPrepared = true;
  reportCalls('write', 'jobWrote');
  reportCalls('close', 'jobEnded');
}

export function matchedRoutes(c: Context): Route[] {
  return entriesOf(c).map(([, route]) => route);
}

/** A function that takes `next` is the handler, unless it stands in front of another one. */
export function isMiddleware(route: Route, routes: readonly Route[], index: number): boolean {
  const isBehind = ({ method, path, handler }: Route): boolean =>
    (method === route.method && path === route.path && !(method === 'ALL' && path.endsWith('*'))) ||
    ((route.method === 'ALL' || route.path.endsWith('*')) &&
      (method !== 'ALL' || handler.length < 2));
  return route.handler.length > 1 && routes.slice(index + 1).some(isBehind);
}

/** Makes Hono call each handler after the current one through `wrap`, in all requests from now on. */
export function wrapLaterHandlers(c: Context, wrap: (handler: Handler) => Handler): void {
  for (const entry of entriesOf(c).slice(c.req.routeIndex + 1)) {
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
function entriesOf({ req }: Context): Entry[] {
  const [key] = Object.getOwnPropertySymbols(Object.getPrototypeOf(req));
  const matches = key && (Reflect.get(req, key) as [Entry][][] | undefined)?.[0];
  if (!Array.isArray(matches)) throw configError(TOO_OLD);
  return matches.map(([entry]) => entry);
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
