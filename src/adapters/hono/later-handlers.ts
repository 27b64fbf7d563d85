import type { Context, Next } from 'hono';
import type { StatusCode } from 'hono/utils/http-status';
import { isLockError } from '../../errors.js';
import { bodyFor, JSON_TYPE } from '../../http/admission.js';
import { GuardedRequest } from '../../http/guarded-request.js';
import { isResponse, peekBody } from '../fetch/node-server.js';
import { isMiddleware, matchedRoutes, wrapLaterHandlers } from './internals.js';

type Handler = (c: Context, next: Next) => unknown;

/** The body of the Response that a request's handler has returned, before middleware changed it. */
export const handlerBodies = new WeakMap<Context, unknown>();

/** Makes the request's locks wait for each later handler, also for one that `timeout()` leaves behind. */
export function watchLaterHandlers(c: Context): void {
  wrapLaterHandlers(c, tracked);
}

/** Hono's own error handler asks an error for its response, and so do most applications'. */
export function answerable(error: unknown, c: Context): unknown {
  if (!isLockError(error) || !error.expose) return error;
  const headers = { ...error.headers, 'Content-Type': JSON_TYPE };
  const value = (): Response =>
    c.newResponse(JSON.stringify(bodyFor(error)), error.status as StatusCode, headers);
  return Object.defineProperty(error, 'getResponse', { configurable: true, value });
}

function tracked(handler: Handler): Handler {
  return (c, next) => {
    const request = GuardedRequest.find(c);
    if (!request) return handler(c, next);
    const call = async (): Promise<unknown> => {
      try {
        const result = await handler(c, next);
        if (isResponse(result) && !c.finalized) handlerBodies.set(c, peekBody(result));
        return result;
      } catch (error) {
        throw answerable(error, c);
      }
    };
    const [routes, index] = [matchedRoutes(c), c.req.routeIndex];
    const isHandler = !isMiddleware(routes[index]!, routes, index);
    return isHandler ? request.trackHandler(call) : request.track(call);
  };
}
