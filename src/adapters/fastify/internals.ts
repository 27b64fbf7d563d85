// All that the adapter uses of the inside of Fastify. No hook tells when a handler has settled, and the
// diagnostics channel is silent about one that hijacks its reply, and on Node before 20.13.
import type { FastifyReply, FastifyRequest, preValidationHookHandler } from 'fastify';
import { configError } from '../../errors.js';

type Handler = (request: FastifyRequest, reply: FastifyReply) => unknown;

/** What Fastify keeps for a route. It reads these members anew for each request. */
interface RouteContext {
  handler: Handler;
  preValidation: preValidationHookHandler[] | null;
  [WATCHED]?: true;
}

/** A registered symbol, so that the ESM and CommonJS builds share their work. */
const WATCHED = Symbol.for('reqlock.watched');
/** Fastify 4 ends a response when its client leaves, which would release under the handler. */
const UNSUPPORTED = 'reqlock/fastify needs Fastify 5.';

/** It throws, before any lock is taken, if this Fastify is not as expected. */
export function routeContextOf(request: FastifyRequest): RouteContext {
  const isContext = ({ description }: symbol): boolean => description === 'fastify.context';
  const key = Object.getOwnPropertySymbols(request).find(isContext);
  const context = key && (Reflect.get(request, key) as RouteContext);
  if (typeof context?.handler === 'function' && parseInt(request.server.version) >= 5)
    return context;
  throw configError(UNSUPPORTED);
}

/** Makes Fastify call the route's handler through `wrap`, in all requests from now on. */
export function wrapHandler(context: RouteContext, wrap: (handler: Handler) => Handler): void {
  if (!context[WATCHED])
    Object.assign(context, { handler: wrap(context.handler), [WATCHED]: true });
}
