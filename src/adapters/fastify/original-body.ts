// A schema can give the body a default that is new each time, such as an id. A retry must be compared
// with the body as it was sent, which only a hook before the validation can see.
import type { FastifyRequest, preValidationHookHandler } from 'fastify';
import { routeContextOf } from './internals.js';

const originals = new WeakMap<FastifyRequest, { readonly body: unknown }>();

export const keepBody: preValidationHookHandler = (request, _reply, done) => {
  const { body } = request;
  // The object of a form has no constructor. A copy of another class's instance could lack its data.
  const isData = Array.isArray(body) || (!!body && (body.constructor ?? Object) === Object);
  try {
    if (!originals.has(request))
      originals.set(request, { body: isData ? structuredClone(body) : undefined });
  } catch {
    // It holds something that is not data, such as a file. The body then counts as its schema left it.
  }
  done();
};

/** For a route that an `idempotent` of the whole application may guard. */
export const keepBodyIfKeyed: preValidationHookHandler = function (request, reply, done) {
  if (request.headers['idempotency-key'] === undefined) done();
  else keepBody.call(this, request, reply, done);
};

/** Undefined if the body has not met a schema, or if no copy was kept. */
export function originalBodyOf(request: FastifyRequest): unknown {
  const kept = originals.get(request);
  if (kept || !request.routeOptions.schema?.body) return kept?.body;
  // The application was made before reqlock/fastify was loaded, or the key is not in the header.
  const context = routeContextOf(request);
  const hooks = context.preValidation ?? [];
  if (!hooks.includes(keepBody)) context.preValidation = [...hooks, keepBody];
  return undefined;
}
