// Middleware after a lock may return before the handler does, as a timeout does. So this file wraps
// the functions in the lists of the application and of its @koa/router, once.
import type { Middleware, Next, ParameterizedContext } from 'koa';
import { GuardedRequest } from '../../http/guarded-request.js';

/** Runs before each later middleware of the application, and calls `proceed` to go on to it. */
export type Checkpoint = (proceed: Next) => Promise<unknown>;

interface Layer {
  readonly stack: Middleware[];
  /** Empty for the middleware of a router. */
  readonly methods: string[];
}

type Listed = Middleware & { [WATCHED]?: true; router?: { stack?: Layer[] } };
type Context = ParameterizedContext & {
  [CHECKPOINTS]?: Checkpoint[];
  /** The latest route in which a wrapped function has run. */
  [SEEN_ROUTE]?: unknown;
  [ON_OVERTAKEN]?: (isOutermost: boolean) => void;
  matched?: Layer[];
};

// Registered symbols, so that the ESM and CommonJS builds share their work.
const WATCHED = Symbol.for('reqlock.watched');
const CHECKPOINTS = Symbol.for('reqlock.checkpoints');
const SEEN_ROUTE = Symbol.for('reqlock.seenRoute');
const ON_OVERTAKEN = Symbol('reqlock.onOvertaken');

/** Until then, no middleware's promise needs watching. */
let isOvertakingAskedFor = false;

/**
 * Makes the request's locks wait for every middleware that starts from now on. A router copies its
 * list for each request, so that comes too late for the requests that it has routed already.
 */
export function watchMiddleware(ctx: Context, checkpoint?: Checkpoint): void {
  if (checkpoint) (ctx[CHECKPOINTS] ??= []).push(checkpoint);
  for (const { stack } of ctx.matched ?? []) watchList(stack, false);
  watchList(ctx.app.middleware, true);
}

/** Calls `listener` whenever a wrapped middleware returns that has started before this call. */
export function onEarlierReturn(ctx: Context, listener: (isOutermost: boolean) => void): void {
  isOvertakingAskedFor = true;
  ctx[ON_OVERTAKEN] = listener;
}

/**
 * Whether the request has met functions that were not wrapped, so that a timeout may have left its
 * handler behind unseen. `lockRoute` is the route that the request was in at the lock.
 */
export function mayHideHandler(ctx: Context, lockRoute: unknown): boolean {
  const route: unknown = ctx._matchedRoute;
  // koa-mount shows nothing of the list of the application that it runs.
  if (route === undefined) return !!ctx.mountPath;
  if (route === ctx[SEEN_ROUTE]) return false;
  const functions = ctx.matched?.flatMap(({ methods, stack }) =>
    methods.length === 0 || methods.includes(ctx.method) ? stack : [],
  );
  // The lock, the timeout and the handler make three.
  return route !== lockRoute || (functions?.length ?? 0) >= 3;
}

function watchList(list: Listed[] = [], isOfApp: boolean): void {
  if (list.at(-1)?.[WATCHED]) return;
  list.forEach((middleware, index) => {
    if (middleware[WATCHED]) return;
    for (const { stack } of middleware.router?.stack ?? []) watchList(stack, false);
    const watched = (ctx: Context, next: Next): unknown => {
      if (!isOfApp) ctx[SEEN_ROUTE] = ctx._matchedRoute;
      const call = (): unknown => {
        const isEarlier = isOvertakingAskedFor && !ctx[ON_OVERTAKEN];
        const result = middleware(ctx, next) as unknown;
        const returned = (): void => ctx[ON_OVERTAKEN]?.(isOfApp && index === 0);
        if (isEarlier && result instanceof Promise) result.then(returned, returned);
        return result;
      };
      const proceed = (): unknown => {
        const request = GuardedRequest.find(ctx.req);
        return request ? request.track(call) : call();
      };
      const checkpoints = (isOfApp && ctx[CHECKPOINTS]) || [];
      return checkpoints.reduceRight((rest, each) => () => each(rest as Next), proceed)();
    };
    Object.defineProperty(watched, 'name', { value: middleware.name });
    list[index] = Object.assign(watched, middleware, { [WATCHED]: true as const });
  });
}
