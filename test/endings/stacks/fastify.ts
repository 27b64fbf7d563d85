import { Readable } from 'node:stream';
import compress from '@fastify/compress';
import cookie from '@fastify/cookie';
import Otel from '@fastify/otel';
import replyFrom from '@fastify/reply-from';
import websocket from '@fastify/websocket';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import * as reqlock from '../../../src/adapters/fastify/index.js';
import type { Cell } from '../axes.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { fedBy, PATH, wrap, type Plan, type Responder, type Stack } from './stack.js';

type Hook = (request: FastifyRequest, reply: FastifyReply) => Promise<void>;

const attemptOf = (request: FastifyRequest) => request.headers['x-attempt'] as string;

/** Registers what the neighbour needs, and gives its hook for the way in, if it has one. */
export async function fastifyNeighbour(
  app: FastifyInstance,
  kind: Cell['before'],
  { work }: Plan,
): Promise<Hook | undefined> {
  if (kind === 'compression') await app.register(compress);
  if (kind === 'session') {
    await app.register(cookie);
    return async (request, reply) => void reply.setCookie('session', attemptOf(request));
  }
  if (kind === 'timeout') {
    return async (request, reply) => {
      if (attemptOf(request) !== '1') return;
      void work.timedOut.come.then(() => void reply.code(503).send('Too slow'));
    };
  }
  if (kind === 'header') {
    app.addHook(
      'onSend',
      async (request, reply) => void reply.header('x-late', attemptOf(request)),
    );
    return async (request, reply) => void reply.header('x-early', attemptOf(request));
  }
}

/** Leaves a body of this type for the handler. */
export function acceptUploads(app: FastifyInstance) {
  app.addContentTypeParser('application/octet-stream', (_request, _payload, done) => done(null));
}

function responder(request: FastifyRequest, reply: FastifyReply): Responder {
  let isHijacked = false;
  const head = (status = STATUS) => reply.code(status).headers(OWN_HEADERS);
  return {
    lock: request.lock,
    header: (name) => request.headers[name],
    upload: () => request.raw,
    json: (value) => (head(), value),
    noContent: () => head(204).send(),
    oneChunk: (text) => (head(), Readable.from([text])),
    stream: (chunks) => (head(), Readable.from(chunks)),
    push: (job) => head().send(fedBy(job)),
    proxy: (url) => reply.from(url),
    send: (value) => void head().send(value),
    raw: () => ((isHijacked = true), reply.hijack().raw),
    get sent() {
      return isHijacked ? undefined : reply;
    },
    writesAtOnce: true,
  };
}

export const fastifyStack: Stack = async (plan) => {
  const { cell, guards, locker } = plan;
  const app = Fastify({ http2: cell.protocol === 'http2' } as object) as FastifyInstance;
  plan.onClose(() => app.close());
  acceptUploads(app);
  if (cell.handler === 'proxies') await app.register(replyFrom);
  const run = (request: FastifyRequest, reply: FastifyReply) =>
    plan.handle(responder(request, reply));
  let handler: (...args: Parameters<Hook>) => unknown = async (request, reply) =>
    run(request, reply);
  if (cell.handler === 'callback') {
    handler = (request, reply) => void run(request, reply).catch((error) => void reply.send(error));
  }

  // Both plugins wrap each handler in a plain function.
  if (cell.before === 'wrapper') await app.register(new Otel().plugin());
  const before = await fastifyNeighbour(app, cell.before, plan);
  if (before) app.addHook('onRequest', before);
  const preHandler = [];
  if (cell.mount === 'wrapper' && cell.after === 'wrapper') handler = wrap(handler);
  for (const { name, options } of cell.mount === 'wrapper' ? guards.toReversed() : guards) {
    if (cell.mount === 'wrapper') handler = reqlock[name](locker, options, handler);
    else if (cell.mount === 'middleware') preHandler.push(reqlock[name](locker, options));
    else if (name === 'idempotent') app.addHook('preHandler', reqlock.idempotent(locker, options));
    else await app.register(reqlock.lockRoutes(locker, [{ path: PATH, ...options }]));
  }
  if (cell.after === 'wrapper') await app.register(websocket);
  const after = await fastifyNeighbour(app, cell.after, plan);
  if (after) preHandler.push(after);
  await app.post(PATH, { preHandler }, handler).ready();
  return app.routing;
};
