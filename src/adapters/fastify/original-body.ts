// A schema can give the body a default that is new each time, such as an id. A retry must be compared
// with the body as it was sent, which only a hook before the validation can see.
import { subscribe } from 'node:diagnostics_channel';
import type { FastifyInstance, FastifyRequest, preValidationHookHandler } from 'fastify';
import { routeContextOf } from './internals.js';

const originals = new WeakMap<FastifyRequest, { readonly body: unknown }>();
/** Marks the hook or the handler of an `idempotent`. */
const IDEMPOTENT = Symbol('reqlock.idempotent');

const keepBody: preValidationHookHandler = (request, _reply, done) => {
  const { body } = request;
  const isJson = Array.isArray(body) || body?.constructor === Object;
  try {
    if (!originals.has(request))
      originals.set(request, { body: isJson ? structuredClone(body) : undefined });
  } catch {
    // It holds something that is not data, such as a file. The body then counts as its schema left it.
  }
  done();
};

const keepBodyIfKeyed: preValidationHookHandler = function (request, reply, done) {
  if (request.headers['idempotency-key'] === undefined) done();
  else keepBody.call(this, request, reply, done);
};

// Fastify shows each new application here. A hook or a handler gets no other chance before its first request.
subscribe('fastify.initialization', (message) => {
  (message as { fastify: FastifyInstance }).fastify.addHook('onRoute', (route) => {
    if (!route.schema?.body) return;
    const isMarked = [route.handler, route.preHandler]
      .flat()
      .some((each) => IDEMPOTENT in Object(each));
    route.preValidation = [route.preValidation ?? [], isMarked ? keepBody : keepBodyIfKeyed].flat();
  });
});

export function markAsIdempotent<Hook extends object>(hook: Hook): Hook {
  return Object.assign(hook, { [IDEMPOTENT]: true });
}

/** Undefined if the body has not met a schema, or if no copy was kept. */
export function originalBodyOf(request: FastifyRequest): unknown {
  const kept = originals.get(request);
  if (kept || !request.routeOptions.schema?.body) return kept?.body;
  // The application was made before this file was loaded, or the key is not in the header.
  const context = routeContextOf(request);
  const hooks = context.preValidation ?? [];
  if (!hooks.includes(keepBody)) context.preValidation = [...hooks, keepBody];
  return undefined;
}
