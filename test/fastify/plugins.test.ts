import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { parse } from 'node:querystring';
import { FastifyOtelInstrumentation } from '@fastify/otel';
import replyFrom from '@fastify/reply-from';
import websocket from '@fastify/websocket';
import { expect } from 'chai';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { z, type ZodType } from 'zod';
import { idempotent, lockAction, lockRoutes } from '../../src/adapters/fastify/index.js';
import { fingerprint } from '../../src/keys/fingerprint.js';
import { rawRequest } from '../http/support/site.js';
import { verdicts } from '../idempotency/support.js';
import { gate } from '../support/wait.js';
import { useFastify } from './support.js';

function useZod(app: FastifyInstance) {
  app.setValidatorCompiler(({ schema }) => (data) => {
    const { data: value, error } = (schema as ZodType).safeParse(data);
    return error ? { error } : { value };
  });
}

describe('a lock on Fastify, beside its plugins', () => {
  const newSite = useFastify();
  const plugins = {
    '@fastify/otel': () => new FastifyOtelInstrumentation().plugin(),
    '@fastify/websocket': () => websocket,
  };

  for (const [name, plugin] of Object.entries(plugins)) {
    for (const answer of ['send', 'hijack'] as const) {
      it(`covers work after ${answer} in a handler that ${name} has wrapped`, async () => {
        const { app, site, locker } = newSite();
        const work = gate();
        await app.register(plugin() as never);
        app.post('/', { preHandler: lockAction(locker, { key: 'k' }) }, async (_request, reply) => {
          if (answer === 'send') void reply.send({});
          else reply.hijack().raw.end();
          await work.opened;
        });
        await site.send();
        expect(await site.isHeld()).to.be.true;
        work.open();
        await site.expectAllReleased();
      });
    }
  }

  for (const step of ['a later hook', 'the error handler', 'a callback']) {
    it(`covers ${step} that works on after an answer`, async () => {
      const { app, site, locker } = newSite({ handlerTimeout: 20 });
      const [work, late] = [gate(), gate<[FastifyReply]>()];
      const preHandler = [lockAction(locker, { key: 'k' })] as never[];
      if (step === 'a later hook') preHandler.push((() => work.opened) as never);
      if (step === 'the error handler') {
        app.setErrorHandler(
          async (_error, _request, reply) => (void reply.code(503).send(), work.opened),
        );
      }
      const fail = () => Promise.reject(new Error());
      app.get(
        '/',
        { preHandler },
        step === 'a callback' ? (_request, reply) => late.open([reply]) : fail,
      );
      expect((await site.send('/', { method: 'get' })).status).to.equal(503);
      expect(await site.isHeld()).to.be.true;
      work.open();
      if (step === 'a callback') void (await late.opened)[0].send({});
      await site.expectAllReleased();
    });
  }

  it("takes the table's key before the route's under @fastify/otel", async () => {
    const { app, site, locker } = newSite();
    await app.register(plugins['@fastify/otel']());
    await app.register(lockRoutes(locker, [{ path: '/', key: 'table' }]));
    app.post('/', { preHandler: lockAction(locker, { key: 'route' }) }, async () => ({}));
    await site.send();
    expect(site.events.acquired.flatMap(({ keys }) => keys)).to.eql([
      'RedisLock:table',
      'RedisLock:route',
    ]);
  });

  for (const returns of [true, false]) {
    it(`is freed when the client leaves @fastify/reply-from${returns ? ', which is returned' : ''}`, async () => {
      const { app, site, locker } = newSite({}, { watchdogTimeout: 50 });
      const upstream = createServer().listen(0, '127.0.0.1');
      await once(upstream, 'listening');
      await app.register(replyFrom, {
        base: `http://127.0.0.1:${(upstream.address() as AddressInfo).port}`,
      });
      app.get('/', { preHandler: lockAction(locker, { key: 'k' }) }, (_request, reply) => {
        const result = reply.from('/');
        return returns ? result : undefined;
      });
      try {
        const [client, [, answer]] = await Promise.all([
          site.open(rawRequest('/', 'GET')),
          once(upstream, 'request'),
        ]);
        client.leave();
        await site.expectAllReleased();
        answer.end();
      } finally {
        upstream.close().closeAllConnections();
      }
    });
  }
});

describe('values that a schema has converted, on Fastify', () => {
  const newSite = useFastify();

  it('give a table the same key for a date in every time zone, and 400 for an object', async () => {
    const { app, site, locker } = newSite();
    useZod(app);
    await app.register(lockRoutes(locker, [{ path: '/:kind/:value', key: '<params.value>' }]));
    const routes = { day: z.coerce.date(), order: z.string().transform((id) => ({ id })) };
    for (const [kind, id] of Object.entries(routes)) {
      app.post(
        `/${kind}/:id`,
        { schema: { params: z.object({ id }) } },
        async ({ lock }) => lock!.keys,
      );
    }
    expect((await site.send('/day/2026-01-02')).body).to.eql([
      'RedisLock:2026-01-02T00:00:00.000Z',
    ]);
    const { status, body } = await site.send('/order/7');
    expect([status, body.code]).to.eql([400, 'LOCK_KEY_INVALID']);
  });

  for (const form of ['hook', 'wrapper', 'hook of the application']) {
    it(`do not make a retry differ by a generated default, under the ${form}`, async () => {
      const { app, site, locker } = newSite();
      useZod(app);
      const schema = {
        body: z.object({ sku: z.string(), id: z.string().default(() => crypto.randomUUID()) }),
      };
      const handler = async ({ body }) => body;
      const options = { scope: 'shop' };
      if (form === 'hook of the application')
        app.addHook('preHandler', idempotent(locker, options));
      const preHandler = form === 'hook' ? idempotent(locker, options) : [];
      app.post(
        '/',
        { schema, preHandler },
        form === 'wrapper' ? idempotent(locker, options, handler) : handler,
      );
      const [a, b] = [{ body: { sku: 'a' } }, { body: { sku: 'b' } }];
      expect(await verdicts(site, a, a, b)).to.eql([
        'ran 200',
        'replayed 200',
        '422 IDEMPOTENCY_MISMATCH',
      ]);
    });
  }

  it('do not make the retry of a form differ by a generated default', async () => {
    const { app, site, locker } = newSite();
    useZod(app);
    // Like @fastify/formbody, it makes an object that does not inherit from Object.
    const type = 'application/x-www-form-urlencoded';
    app.addContentTypeParser(type, { parseAs: 'string' }, async (_, text) => parse(text));
    const schema = { body: z.object({ id: z.string().default(() => crypto.randomUUID()) }) };
    app.post('/', { schema, preHandler: idempotent(locker, { scope: 'shop' }) }, async () => ({}));
    const form = { body: 'sku=a', headers: { 'content-type': type } };
    expect(await verdicts(site, form, form)).to.eql(['ran 200', 'replayed 200']);
  });

  it("give a lock the key of the body as it was sent, beside the converted one's", async () => {
    const { app, site, locker } = newSite();
    useZod(app);
    const schema = { body: z.object({ id: z.string().default(() => crypto.randomUUID()) }) };
    const preHandler = lockAction(locker, { key: '<body|fingerprint>' });
    app.post('/', { schema, preHandler }, async ({ body, lock }) => ({ body, keys: lock!.keys }));
    const keyOf = (body: unknown) => `RedisLock:${fingerprint(body, 'the body')}`;
    const { body, keys } = (await site.send('/', { body: { sku: 'a' } })).body;
    expect(keys).to.have.members([keyOf({ sku: 'a' }), keyOf(body)]);
    expect((await site.send('/', { body })).body.keys).to.eql([keyOf(body)]);
  });

  it('are not in the key of a preValidation hook', async () => {
    const { app, site, locker } = newSite();
    useZod(app);
    const schema = { body: z.object({ id: z.string().default(() => crypto.randomUUID()) }) };
    const preValidation = idempotent(locker, { scope: 'shop', key: '<body|fingerprint>' });
    app.post('/', { schema, preValidation }, async () => ({}));
    const attempt = { body: { sku: 'a' } };
    expect(await verdicts(site, attempt, attempt)).to.eql(['ran 200', 'replayed 200']);
  });

  it('still match a record whose fingerprint is that of the converted body', async () => {
    const { app, site, locker } = newSite();
    const schema = {
      body: { type: 'object', properties: { count: { type: 'integer', default: 1 } } },
    };
    const released = idempotent(locker, {
      scope: 'shop',
      fingerprint: ({ body }) => ['POST', '/', [], body],
    });
    const current = idempotent(locker, { scope: 'shop' });
    const hooks = [released, current];
    app.post('/', { schema, preHandler: (...args) => hooks.shift()!(...args) }, async () => ({}));
    const attempt = { body: { sku: 'a' } };
    expect(await verdicts(site, attempt, attempt)).to.eql(['ran 200', 'replayed 200']);
  });
});
