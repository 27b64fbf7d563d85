// A hook or a handler is not told of its route before the first request. So this file looks at the
// routes of each new application, which Fastify shows on a diagnostics channel.
import { subscribe } from 'node:diagnostics_channel';
import type { FastifyInstance } from 'fastify';
import { versionError } from './internals.js';
import { keepBody, keepBodyIfKeyed } from './original-body.js';

/** For each hook or handler that reqlock has made, whether it needs the body as it was sent. */
const needsBody = new WeakMap<object, boolean>();

subscribe('fastify.initialization', (message) => {
  const { fastify } = message as { fastify: FastifyInstance };
  fastify.addHook('onRoute', (route) => {
    const needs = [route.handler, route.preHandler ?? []].flat().map((each) => needsBody.get(each));
    const error = needs.some((need) => need !== undefined) && versionError(fastify);
    if (error) throw error;
    if (!route.schema?.body) return;
    const keep = needs.includes(true) ? keepBody : keepBodyIfKeyed;
    route.preValidation = [route.preValidation ?? [], keep].flat();
  });
});

/** Has the routes that use `hook` prepared when they are declared. */
export function withSetUp<Hook extends object>(hook: Hook, needsOriginalBody: boolean): Hook {
  needsBody.set(hook, needsOriginalBody);
  return hook;
}
