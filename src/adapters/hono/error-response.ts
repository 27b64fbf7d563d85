import type { Context } from 'hono';
import { matchedRoutes } from './internals.js';

const MAKERS = ['newResponse', 'body', 'text', 'json', 'html'] as const;

/**
 * Calls `listener` with the Response that the error handler makes for an error that has just been
 * thrown, before earlier middleware changes it. Hono has no hook for that, so it watches `c`.
 */
export function onErrorResponse(c: Context, listener: (response: Response) => void): void {
  if (matchedRoutes(c).length > 1) {
    const set = (response: Response): void => {
      Reflect.deleteProperty(c, 'res');
      c.res = response;
      if (response) listener(c.res);
    };
    const get = (): unknown => Reflect.get(Object.getPrototypeOf(c) as object, 'res', c);
    return void Object.defineProperty(c, 'res', { configurable: true, get, set });
  }
  // For a route without middleware, Hono gives the Response straight to the server.
  let isSeen = false;
  for (const name of MAKERS) {
    const make = c[name] as (...args: unknown[]) => unknown;
    const value = (...args: unknown[]): unknown => {
      const made = make(...args);
      if (made instanceof Response && !isSeen) listener(made);
      isSeen ||= made instanceof Response;
      return made;
    };
    Object.defineProperty(c, name, { configurable: true, value });
  }
}
