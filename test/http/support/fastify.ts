import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import * as forFastify from '../../../src/adapters/fastify/index.js';
import type { App, Call, Framework, Handler, Native } from './framework.js';

type Step = (app: FastifyInstance) => unknown;

/** A handler of the suite takes `done` if it has one, so it serves as a hook too. */
function run(handler: Handler, request: FastifyRequest, reply: FastifyReply, done?: () => void) {
  const call: Call = {
    req: request.raw,
    res: reply.raw,
    params: { ...(request.params as object) },
    query: request.query as Call['query'],
    state: request as never,
    lock: request.lock!,
    setUser: (user) => Object.assign(request, { user }),
    reply: (body = {}, status = 200) => void reply.code(status).send(body),
    stream: (source) => void reply.send(source),
    raw: () => reply.hijack().raw,
    next: () => (done ? done() : void (reply.sent || reply.callNotFound())),
  };
  return handler(call);
}

/** What the suite's handlers return is no payload, and Fastify must not answer for them. */
function bare(handler: Handler) {
  return (request: FastifyRequest, reply: FastifyReply) => {
    const result = run(handler, request, reply);
    if (result instanceof Promise) return result.then(() => reply);
  };
}

const json = () => json;
const isPlugin = (middleware: Native) => Symbol.for('skip-override') in middleware;

function appOf(steps: Step[], errors: unknown[]): App {
  const inScope = (prefix: string, build: (app: App) => void) => {
    const inner: Step[] = [];
    build(appOf(inner, errors));
    steps.push((app) => app.register((scope) => apply(inner, scope), { prefix }));
  };
  const toHooks = (middleware: Native[]) => middleware.filter((each) => each !== json) as never[];
  return {
    errors,
    use(...middleware) {
      for (const each of toHooks(middleware)) {
        steps.push((app) =>
          isPlugin(each) ? app.register(each) : app.addHook('preHandler', each),
        );
      }
    },
    route(method, path, ...middleware) {
      const preHandler = toHooks(middleware.slice(0, -1));
      steps.push((app) => void app[method](path, { preHandler }, middleware.at(-1) as never));
    },
    router: inScope,
    mount: inScope,
    async listener() {
      const app = Fastify();
      // As on Express, a body of another type is left for the handler.
      app.addContentTypeParser('*', (_request, _payload, done) => done(null));
      app.addHook('onError', (_request, _reply, error, done) => (errors.push(error), done()));
      await apply(steps, app);
      await app.ready();
      return app.routing;
    },
  };
}

async function apply(steps: Step[], app: FastifyInstance) {
  for (const step of steps) await step(app);
}

export const fastifyFramework: Framework = {
  name: 'Fastify 5',
  family: 'fastify',
  major: 5,
  lacks: [
    'HTTP/2 in the shared suite',
    'empty JSON',
    'routing after middleware',
    'the path syntax of Express',
    'a body parser to mount',
    'next() in a fallback',
  ],
  createApp: () => appOf([], []),
  adapter: forFastify as Framework['adapter'],
  json,
  bare,
  handle:
    (handler) => (request: FastifyRequest, reply: FastifyReply, done?: (e?: Error) => void) => {
      const result = run(handler, request, reply, done);
      if (result instanceof Promise) result.catch(done ?? ((error) => void reply.send(error)));
    },
  fallback: (handler) => (request, reply, error) =>
    bare((call) => handler(call, error))(request, reply),
};
