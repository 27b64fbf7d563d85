// Middleware after a lock may return before the handler does, as a timeout does. So this file wraps
// the functions in the lists of the application and of its @koa/router, once.
import type { Middleware, Next, ParameterizedContext } from 'koa';
import { GuardedRequest } from '../../http/guarded-request.js';

/** Runs before each later middleware of the application, and calls `proceed` to go on to it. */
export type Checkpoint = (proceed: Next) => Promise<unknown>;

interface Layer {
  readonly stack: Middleware[];
}

type Listed = Middleware & { [WATCHED]?: true; router?: { stack?: Layer[] } };
type Context = ParameterizedContext & { [CHECKPOINTS]?: Checkpoint[]; matched?: Layer[] };

// Registered symbols, so that the ESM and CommonJS builds share their work.
const WATCHED = Symbol.for('reqlock.watched');
const CHECKPOINTS = Symbol.for('reqlock.checkpoints');

/**
 * Makes the request's locks wait for every middleware that starts from now on. A router copies its
 * list for each request, so that comes too late for the first request that a lock in a route meets.
 * Returns false if this request may have a handler behind such middleware.
 */
export function watchMiddleware(ctx: Context, checkpoint?: Checkpoint): boolean {
  if (checkpoint) (ctx[CHECKPOINTS] ??= []).push(checkpoint);
  const copied = ctx.matched?.flatMap(({ stack }) => (isWatched(stack) ? [] : stack)) ?? [];
  for (const { stack } of ctx.matched ?? []) watchList(stack, false);
  watchList(ctx.app.middleware, true);
  // koa-mount shows nothing of the list of the application that it runs.
  if (ctx.mountPath && !ctx.matched) return false;
  // The lock, the middleware and the handler make three.
  return copied.length < 3;
}

function isWatched(list: Listed[] = []): boolean {
  return list.length === 0 || list.at(-1)![WATCHED] === true;
}

function watchList(list: Listed[], hasCheckpoints: boolean): void {
  if (isWatched(list)) return;
  list.forEach((middleware, index) => {
    if (middleware[WATCHED]) return;
    for (const { stack } of middleware.router?.stack ?? []) watchList(stack, false);
    const watched = (ctx: Context, next: Next): unknown => {
      const call = (): unknown => middleware(ctx, next);
      const proceed = (): unknown => {
        const request = GuardedRequest.find(ctx.req);
        return request ? request.track(call) : call();
      };
      const checkpoints = (hasCheckpoints && ctx[CHECKPOINTS]) || [];
      return checkpoints.reduceRight((rest, each) => () => each(rest as Next), proceed)();
    };
    Object.defineProperty(watched, 'name', { value: middleware.name });
    list[index] = Object.assign(watched, middleware, { [WATCHED]: true as const });
  });
}
