import { getRequestListener } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { Hono, type Context, type MiddlewareHandler } from 'hono';
import { compress } from 'hono/compress';
import { setCookie } from 'hono/cookie';
import { proxy } from 'hono/proxy';
import { stream, streamText } from 'hono/streaming';
import { timeout } from 'hono/timeout';
import * as reqlock from '../../../src/adapters/hono/index.js';
import type { Cell } from '../axes.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { PATH, withTimerAt, wrap, type Plan, type Responder, type Stack } from './stack.js';

const attemptOf = (c: Context) => c.req.header('x-attempt')!;
/** A header that is added to RESPONSE_ALREADY_SENT makes the server send it after all. */
const isUnsent = (c: Context) => !c.res.headers.has('x-hono-already-sent');

function neighbours(kind: Cell['before'], { work }: Plan): MiddlewareHandler[] {
  const all: Partial<Record<Cell['before'], MiddlewareHandler>> = {
    compression: compress(),
    async session(c, next) {
      await next();
      if (isUnsent(c)) setCookie(c, 'session', attemptOf(c));
    },
    timeout: (c, next) =>
      attemptOf(c) === '1' ? withTimerAt(work.timedOut.come, () => timeout(1000)(c, next)) : next(),
    async header(c, next) {
      c.header('x-early', attemptOf(c));
      await next();
      if (isUnsent(c)) c.header('x-late', attemptOf(c));
    },
  };
  return all[kind] ? [all[kind]] : [];
}

function responder(c: Context, { cell }: Plan): Responder {
  function head() {
    c.status(STATUS);
    for (const [name, value] of Object.entries(OWN_HEADERS)) c.header(name, value);
    return c;
  }
  // streamText sets Transfer-Encoding, which HTTP/2 forbids.
  const streamer = cell.protocol === 'http2' ? stream : streamText;
  return {
    lock: c.get('lock'),
    header: (name) => c.req.header(name),
    upload: () => c.req.raw.body!,
    json: (value) => head().json(value),
    noContent: () => head().body(null, 204),
    oneChunk: (text) => streamer(head(), async (out) => void (await out.write(text))),
    stream: (chunks) => head().body(ReadableStream.from(chunks)),
    push: (job) => stream(head(), (out) => job((chunk) => out.write(chunk))),
    proxy: (url) => proxy(url),
    send: (value) => void c.env.outgoing.writeHead(STATUS, OWN_HEADERS).end(JSON.stringify(value)),
    raw: () => c.env.outgoing,
    sent: RESPONSE_ALREADY_SENT,
  };
}

export const honoStack: Stack = (plan) => {
  const { cell, guards, locker } = plan;
  const app = new Hono();
  let handler = (async (c) => {
    if (cell.upload === 'json') await c.req.json();
    return await plan.handle(responder(c, plan));
  }) as MiddlewareHandler;
  if (cell.after === 'wrapper') handler = wrap(handler);

  const outside = cell.before === 'wrapper' ? wrap : (inner: MiddlewareHandler) => inner;
  const after = neighbours(cell.after, plan);
  // Hono serves a route that has no middleware in another way, which is not reqlock's doing.
  app.use((_c, next) => next(), ...neighbours(cell.before, plan));
  if (cell.mount === 'wrapper') {
    for (const { name, options } of guards.toReversed())
      handler = reqlock[name](locker, options, handler);
    app.post(PATH, outside(handler));
  } else if (cell.mount === 'middleware') {
    const middleware = guards.map(({ name, options }) => outside(reqlock[name](locker, options)));
    app.post(PATH, ...middleware, ...after, handler);
  } else {
    for (const { name, options } of guards) {
      if (name === 'idempotent') app.use(outside(reqlock.idempotent(locker, options)));
      else reqlock.lockRoutes(app, locker, [{ path: PATH, ...options }]);
    }
    app.post(PATH, ...after, handler);
  }
  return getRequestListener(app.fetch);
};
