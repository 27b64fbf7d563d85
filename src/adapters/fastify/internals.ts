// All that the adapter uses of the inside of Fastify. No hook tells when a handler has settled, and the
// diagnostics channel is silent about one that hijacks its reply, and on Node before 20.13.
import type { FastifyInstance, FastifyRequest, preValidationHookHandler } from 'fastify';
import { configError, type LockError } from '../../errors.js';

type Step = (...args: unknown[]) => unknown;

/** What Fastify keeps for a route. It reads these members anew for each request. */
interface RouteContext {
  handler: Step;
  readonly preHandler: Step[] | null;
  readonly errorHandler: { func?: Step } | undefined;
  preValidation: preValidationHookHandler[] | null;
  [WATCHED]?: true;
}

/** A registered symbol, so that the ESM and CommonJS builds share their work. */
const WATCHED = Symbol.for('reqlock.watched');
const UNSUPPORTED = 'reqlock/fastify needs Fastify 5.';

/** Fastify 4 ends a response when its client leaves, which would release under the handler. */
export function versionError({ version }: FastifyInstance): LockError | undefined {
  return parseInt(version) >= 5 ? undefined : configError(UNSUPPORTED);
}

/** Only a request leads to it. It throws, before any lock is taken, if Fastify is not as expected. */
export function routeContextOf(request: FastifyRequest): RouteContext {
  const isContext = ({ description }: symbol): boolean => description === 'fastify.context';
  const key = Object.getOwnPropertySymbols(request).find(isContext);
  const context = key && (Reflect.get(request, key) as RouteContext);
  if (typeof context?.handler === 'function' && !versionError(request.server)) return context;
  throw configError(UNSUPPORTED);
}

/**
 * Makes Fastify call the route's handler, its preHandler hooks and its error handler through `wrap`, in
 * all requests from now on.
 */
export function wrapSteps(
  context: RouteContext,
  wrap: (step: Step, isHandler: boolean) => Step,
): void {
  if (context[WATCHED]) return;
  const { handler, preHandler, errorHandler } = context;
  context[WATCHED] = true;
  context.handler = wrap(handler, true);
  // The request that is in these hooks now reads the same list.
  preHandler?.forEach((hook, index) => (preHandler[index] = wrap(hook, false)));
  // Many routes share an error handler.
  if (!errorHandler?.func || Object.hasOwn(errorHandler, WATCHED)) return;
  Object.assign(errorHandler, { func: wrap(errorHandler.func, false), [WATCHED]: true });
}
