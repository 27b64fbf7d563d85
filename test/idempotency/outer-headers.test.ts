import { getRequestListener } from '@hono/node-server';
import { expect } from 'chai';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import Koa from 'koa';
import { createServer, type RequestListener } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import * as forExpress from '../../src/adapters/express/index.js';
import * as forFastify from '../../src/adapters/fastify/index.js';
import * as forHono from '../../src/adapters/hono/index.js';
import * as forKoa from '../../src/adapters/koa/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { post } from './support.js';

const options = { scope: 'organisation' };
type Seen = { idempotency?: unknown };

/** In each, outer code gives a user `x-auth-token` on the way out, and the handler sets `x-order`. */
const apps: Record<
  string,
  (locker: Locker, seen: Seen) => RequestListener | Promise<RequestListener>
> = {
  Koa: (locker, seen) =>
    new Koa()
      .use(async (ctx, next) => {
        await next();
        if (ctx.get('x-user')) ctx.set('x-auth-token', ctx.get('x-user'));
      })
      .use(forKoa.idempotent(locker, options))
      .use((ctx) => {
        seen.idempotency = ctx.state.idempotency;
        ctx.set('x-order', '7');
        ctx.body = {};
      })
      .callback(),
  async "Fastify's onSend"(locker, seen) {
    const app = Fastify();
    app.addHook('onSend', async ({ headers }, reply) => {
      if (headers['x-user']) reply.header('x-auth-token', headers['x-user']);
    });
    app.post(
      '/',
      { preHandler: forFastify.idempotent(locker, options) },
      async (request, reply) => {
        seen.idempotency = request.idempotency;
        reply.header('x-order', '7');
        return {};
      },
    );
    await app.ready();
    return app.routing;
  },
  ...Object.fromEntries(
    (['writeHead', 'end', 'json'] as const).map((method) => [
      `a wrapper of res.${method} on Express`,
      (locker: Locker, seen: Seen) =>
        express()
          // An earlier lock has put its hooks beneath the wrapper.
          .use(forExpress.lockAction(locker), (req, res, next) => {
            const real = res[method].bind(res);
            res[method] = ((...args: []) => {
              if (req.get('x-user')) res.set('x-auth-token', req.get('x-user'));
              return real(...args);
            }) as never;
            next();
          })
          .post('/', forExpress.idempotent(locker, options), (_req, res) => {
            seen.idempotency = res.locals.idempotency;
            res.set('x-order', '7').json({});
          }),
    ]),
  ),
  "Hono, after an error of the wrapper's handler"(locker, seen) {
    const app = new Hono().use(async (c, next) => {
      await next();
      c.header('x-auth-token', c.req.header('x-user'));
    });
    const fail = (c) => {
      seen.idempotency = c.get('idempotency');
      throw new HTTPException(402, { res: new Response('{}', { headers: { 'x-order': '7' } }) });
    };
    return getRequestListener(app.post('/', forHono.idempotent(locker, options, fail)).fetch);
  },
};

describe('a header that outer code sets for one request', () => {
  for (const [name, build] of Object.entries(apps)) {
    it(`is not given to another user, under ${name}`, async () => {
      const [locker, seen] = [createLocker({ store: 'memory' }), {} as Seen];
      const server = createServer(await build(locker, seen)).listen(0, '127.0.0.1');
      await once(server, 'listening');
      const as = async (user?: string) => {
        const { port } = server.address() as AddressInfo;
        const { headers, text } = await post(port, { headers: user ? { 'x-user': user } : {} });
        return [headers['x-auth-token'], headers['x-order'], text];
      };
      try {
        expect(await as('ann')).to.eql(['ann', '7', '{}']);
        expect(await as()).to.eql([undefined, '7', '{}']);
        // A replay is sent as bytes, so it makes no call of `res.json`.
        expect(await as('bob')).to.eql([name.includes('res.json') ? undefined : 'bob', '7', '{}']);
        const { key, fingerprint, retention } = seen.idempotency as Record<string, unknown>;
        expect(`${key} ${fingerprint} ${retention}`).to.match(/^[\da-f]{64} [\da-f]{64} 86400000$/);
      } finally {
        server.close();
      }
    });
  }
});
