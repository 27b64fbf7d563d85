import { Readable } from 'node:stream';
import { gunzipSync, gzipSync } from 'node:zlib';
import cors from '@fastify/cors';
import { expect } from 'chai';
import type { FastifyReply } from 'fastify';
import { idempotent, lockAction } from '../../src/adapters/fastify/index.js';
import { useFastify } from './support.js';

const busy = { key: 'busy' };

describe('a refusal on Fastify', () => {
  const newSite = useFastify();

  it("keeps its body under a route's response schema, and meets CORS and onSend hooks", async () => {
    const { app, locker } = newSite();
    await app.register(cors, { origin: true });
    app.addHook('onSend', async (_request, reply) => void reply.header('x-hook', 'ran'));
    const response = { '4xx': { type: 'object', properties: { message: { type: 'string' } } } };
    app.post('/', { schema: { response }, preHandler: lockAction(locker, busy) }, () => ({}));
    await locker.lock('busy');
    const origin = 'https://shop.example';
    const answer = await app.inject({ method: 'POST', url: '/', headers: { origin } });
    expect([answer.statusCode, answer.json()]).to.eql([
      429,
      { code: 'LOCK_BUSY', errorMsg: '操作过于频繁，请稍后再试!' },
    ]);
    expect(answer.headers).to.include({ 'access-control-allow-origin': origin, 'x-hook': 'ran' });
  });

  const fallbacks: Record<string, (reply: FastifyReply) => unknown> = {
    'returns a value': () => ({ queued: true }),
    'resolves with a value': async () => ({ queued: true }),
    'returns what send returns': async (reply) => reply.send({ queued: true }),
    'sends, and resolves with nothing': async (reply) => void reply.send({ queued: true }),
    'sends later': (reply) => void setImmediate(() => reply.send({ queued: true })),
  };
  for (const [how, answer] of Object.entries(fallbacks)) {
    it(`gives way to a fallback that ${how}`, async () => {
      const { app, locker } = newSite();
      let sends = 0;
      app.addHook('onSend', async () => void sends++);
      const options = {
        ...busy,
        fallback: (_: unknown, reply: FastifyReply) => answer(reply.code(202)),
      };
      app.post('/hook', { preHandler: lockAction(locker, options) }, () => 'handler');
      app.post(
        '/wrapper',
        lockAction(locker, options, () => 'handler'),
      );
      await locker.lock('busy');
      for (const url of ['/hook', '/wrapper']) {
        const { statusCode, body } = await app.inject({ method: 'POST', url });
        expect([statusCode, body], url).to.eql([202, '{"queued":true}']);
      }
      expect(sends).to.equal(2);
    });
  }
});

describe('idempotent under fastify.inject', () => {
  const newSite = useFastify();
  const scope = 'shop';
  const order = (url = '/', headers = {}) =>
    ({
      method: 'POST',
      url,
      payload: { sku: 1 },
      headers: { 'idempotency-key': url, ...headers },
    }) as const;

  const responses: Record<string, (reply: FastifyReply, run: number) => unknown> = {
    json: (reply, run) => (reply.code(201).header('location', `/orders/${run}`), { run }),
    bytes: (_reply, run) => Buffer.of(0xff, run),
    empty: (reply) => void reply.code(204),
    redirect: (reply, run) => reply.redirect(`/orders/${run}`, 303),
    stream: (_reply, run) => Readable.from(['run ', String(run)]),
    web: (_reply, run) => new Response(`run ${run}`, { status: 202 }),
    error: (_reply, run) => Promise.reject(new Error(`run ${run}`)),
  };
  for (const form of ['hook', 'wrapper']) {
    it(`replays every kind of response, as a ${form} around a lock`, async () => {
      const { app, site, locker } = newSite();
      let runs = 0;
      for (const [kind, respond] of Object.entries(responses)) {
        const handler = async (_: unknown, reply: FastifyReply) => respond(reply, ++runs);
        const preHandler = [idempotent(locker, { scope }), lockAction(locker)];
        if (form === 'hook') app.post(`/${kind}`, { preHandler }, handler);
        else app.post(`/${kind}`, idempotent(locker, { scope }, lockAction(locker, {}, handler)));
      }
      for (const kind of Object.keys(responses)) {
        const [first, retry] = [
          await app.inject(order(`/${kind}`)),
          await app.inject(order(`/${kind}`)),
        ];
        const [was, is] = [first, retry].map(({ statusCode, rawPayload, headers }) => [
          ...[statusCode, rawPayload, headers['content-type'], headers.location],
        ]);
        expect(is, kind).to.eql(was);
        expect(retry.headers['idempotent-replayed'], kind).to.equal('true');
      }
      expect(runs).to.equal(7);
      await site.expectAllReleased(14);
    });
  }

  it("keeps the 404 of callNotFound, which runs the application's hooks again", async () => {
    const { app, site, locker } = newSite();
    app.addHook('preHandler', idempotent(locker, { scope }));
    app.addHook('preHandler', lockAction(locker));
    let runs = 0;
    app.all('/', async (_request, reply) => void (runs++, reply.callNotFound()));
    const answers = [await app.inject(order()), await app.inject(order()), await app.inject('/')];
    expect([answers.map(({ statusCode }) => statusCode), runs]).to.eql([[404, 404, 404], 2]);
    await site.expectAllReleased(3);
  });

  it('sends what onSend hooks have made of the body, without running them again', async () => {
    const { app, locker } = newSite();
    let responses = 0;
    app.addHook('onSend', async (_request, _reply, payload) => `{"data":${payload}}`);
    app.addHook('onSend', async (request, reply, payload: string) => {
      if (request.headers['accept-encoding'] !== 'gzip') return payload;
      reply.header('content-encoding', 'gzip');
      return Readable.from([gzipSync(payload)]);
    });
    app.addHook('onResponse', async () => void responses++);
    app.post('/', { preHandler: idempotent(locker, { scope }) }, () => ({ id: 1 }));
    const gzip = order('/', { 'accept-encoding': 'gzip' });
    const [first, retry] = [await app.inject(gzip), await app.inject(gzip)];
    expect(gunzipSync(first.rawPayload).toString()).to.equal('{"data":{"id":1}}');
    expect(retry.rawPayload).to.eql(first.rawPayload);
    expect([(await app.inject(order())).body, responses]).to.eql(['{"data":{"id":1}}', 3]);
  });

  it("gives a retry its own headers from earlier hooks, and never the first one's", async () => {
    const { app, locker } = newSite();
    await app.register(cors, { origin: /\.example$/ });
    app.addHook('onRequest', async ({ id }, reply) => void reply.header('x-request-id', id));
    app.post('/', { preHandler: idempotent(locker, { scope }) }, () => ({}));
    const seen = [];
    for (const origin of ['https://a.example', 'https://b.example', 'https://stranger.test']) {
      const { headers } = await app.inject(order('/', { origin }));
      seen.push([headers['x-request-id'], headers['access-control-allow-origin']]);
    }
    expect(seen).to.eql([
      ['req-1', 'https://a.example'],
      ['req-2', 'https://b.example'],
      ['req-3', undefined],
    ]);
  });
});
