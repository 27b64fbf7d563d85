import { getRequestListener } from '@hono/node-server';
import { expect } from 'chai';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { timeout } from 'hono/timeout';
import Koa from 'koa';
import { createServer, type RequestListener } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import * as forExpress from '../../src/adapters/express/index.js';
import * as forFastify from '../../src/adapters/fastify/index.js';
import * as forHono from '../../src/adapters/hono/index.js';
import * as forKoa from '../../src/adapters/koa/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { gate } from '../support/wait.js';
import { post } from './support.js';

const options = { scope: 'organisation' };
type Seen = { idempotency?: unknown };

async function giveTokenOnKoa(ctx: Koa.Context, next: Koa.Next) {
  await next();
  if (ctx.get('x-user')) ctx.set('x-auth-token', ctx.get('x-user'));
}

/** In each, outer code gives a user `x-auth-token` on the way out, and the handler sets `x-order`. */
const apps: Record<
  string,
  (locker: Locker, seen: Seen) => RequestListener | Promise<RequestListener>
> = {
  Koa: (locker, seen) =>
    new Koa()
      .use(giveTokenOnKoa)
      .use(forKoa.idempotent(locker, options))
      .use((ctx) => {
        seen.idempotency = ctx.state.idempotency;
        ctx.set('x-order', '7');
        ctx.body = {};
      })
      .callback(),
  "Koa, with a handler that writes to Node's response later": (locker, seen) =>
    new Koa()
      .use(giveTokenOnKoa)
      .use(forKoa.idempotent(locker, options))
      .use((ctx) => {
        seen.idempotency = ctx.state.idempotency;
        ctx.respond = false;
        setImmediate(() => ctx.res.writeHead(200, { 'x-order': '7' }).end('{}'));
      })
      .callback(),
  "an override of res.json in Express's app.response"(locker, seen) {
    const app = express();
    app.response.json = function (body) {
      if (this.req.get('x-user')) this.set('x-auth-token', this.req.get('x-user'));
      return express.response.json.call(this, body);
    };
    return app.post('/', forExpress.idempotent(locker, options), (_req, res) => {
      seen.idempotency = res.locals.idempotency;
      res.set('x-order', '7').json({});
    });
  },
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

describe("a header that outer code sets on its answer in the handler's place", () => {
  const newLocker = () => createLocker({ store: 'memory' });
  const turn = () => new Promise((resolve) => setImmediate(resolve));

  for (const ends of ['after the answer', 'while outer middleware is at work']) {
    it(`is not stored on Koa, if the handler ends ${ends}`, async () => {
      const newWork = () => ({ ...gate(), started: gate() });
      let work = newWork();
      const app = new Koa()
        .use(async (ctx, next) => {
          await giveTokenOnKoa(ctx, next);
          if (ends !== 'after the answer') await (work.open(), turn());
        })
        .use(async (ctx, next) => {
          if (!ctx.get('x-user')) return next();
          await Promise.race([next(), work.started.opened]);
          Object.assign(ctx, { status: 202, body: 'later' });
        })
        .use(forKoa.idempotent(newLocker(), options))
        .use(() => (work.started.open(), work.opened));
      const server = app.listen(0, '127.0.0.1');
      await once(server, 'listening');
      const { port } = server.address() as AddressInfo;
      try {
        for (const key of ['first', 'second']) {
          work = newWork();
          await post(port, { key, headers: { 'x-user': 'ann' } });
          work.open();
          const { status, replayed, headers } = await post(port, { key });
          expect([status, replayed]).to.eql([202, true]);
          // In an application's first request, nothing shows that middleware has returned.
          if (key === 'second' || ends === 'after the answer')
            expect(headers).not.to.have.property('x-auth-token');
        }
      } finally {
        server.close();
      }
    });
  }

  for (const form of ['middleware', 'wrapper']) {
    it(`is not stored on Hono without Node's server, as ${form}`, async () => {
      const work = gate();
      const app = new Hono().use(async (c, next) => {
        await next();
        if (c.req.header('x-user')) c.header('x-auth-token', c.req.header('x-user'));
      });
      const send = (headers: object) =>
        app.request('/', { method: 'POST', headers: { 'idempotency-key': 'k', ...headers } });
      const slowForAnn = timeout(20);
      app.use((c, next) => (c.req.header('x-user') ? slowForAnn(c, next) : next()));
      const handler = (c) => work.opened.then(() => c.json({}));
      if (form === 'wrapper') app.post('/', forHono.idempotent(newLocker(), options, handler));
      else app.post('/', forHono.idempotent(newLocker(), options), handler);
      expect((await send({ 'x-user': 'ann' })).headers.get('x-auth-token')).to.equal('ann');
      work.open();
      const retry = await send({});
      expect([retry.status, retry.headers.get('x-auth-token')]).to.eql([504, null]);
    });
  }
});
