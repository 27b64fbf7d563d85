// What the application of web-app/ must do on every server.
import { once } from 'node:events';
import { expect } from 'chai';
import { until } from '../support/wait.js';
import type { WebServer } from './web-server.js';

type Adapter = 'fetch' | 'hono';

const KINDS = 'json text bytes letters blob form large empty redirect proxied stream'.split(' ');

interface Limits {
  /** The answers that the server sends in chunks, but whose length a guard has found out. */
  measured?: string[];
}

export function describeWebApp(server: WebServer, adapter: Adapter, limits: Limits = {}) {
  describe(`reqlock/${adapter}`, function () {
    this.timeout(30_000);
    answers(server, adapter, limits);
    duplicates(server, adapter);
    endings(server, adapter);
    if (adapter === 'hono') honoOnly(server);
  });
}

function answers(server: WebServer, adapter: Adapter, { measured = [] }: Limits) {
  before(() => (server.output = ''));

  for (const kind of adapter === 'hono' ? [...KINDS, 'helper', 'job'] : KINDS) {
    it(`sends the answer "${kind}" as it is without a guard`, async () => {
      const bare = await server.order().sendInSteps(`/${adapter}/bare/${kind}`);
      expect(bare.status).to.be.below(400);
      if (measured.includes(kind)) {
        delete bare.headers['transfer-encoding'];
        bare.headers['content-length'] = String(bare.body.length);
      }
      for (const guard of ['lock', 'once', 'both']) {
        const guarded = await server.order().sendInSteps(`/${adapter}/${guard}/${kind}`);
        expect(guarded, guard).to.eql(bare);
      }
    });

    // Bun does not tell such bytes from text, so their replay is text there.
    if (kind === 'letters') continue;
    it(`replays the answer "${kind}"`, async () => {
      const order = server.order();
      const send = async () => {
        const { status, headers, body } = await order.sendInSteps(`/${adapter}/both/${kind}`);
        const { location, 'idempotent-replayed': mark } = headers;
        // HTTP gives both the same meaning, and Bun names the type for bytes but not for a stream.
        const type = headers['content-type'] ?? 'application/octet-stream';
        return { status, type, location, body, mark };
      };
      const first = await send();
      expect(await send()).to.eql({ ...first, mark: 'true' });
      expect(order.runs).to.equal(1);
    });
  }

  it('prints nothing while its handlers succeed', () => {
    // Deno says this once to any program that reads the signal of a request.
    expect(server.output.replace(/^Deno.serve: request.signal aborts .*\n/, '')).to.equal('');
  });
}

function duplicates(server: WebServer, adapter: Adapter) {
  it('answers a duplicate with 429, and serves the request that follows a response', async () => {
    const order = server.order();
    const send = () => order.send(`/${adapter}/lock/json`);
    const handler = order.stopAt('start');
    const first = send();
    await handler.reached();
    const { status, headers, body } = await send();
    expect([status, headers['retry-after'], JSON.parse(body).code]).to.eql([429, '1', 'LOCK_BUSY']);
    handler.proceed();
    expect((await first).status).to.equal(201);
    for (let n = 0; n < 10; n++) expect((await send()).status).to.equal(201);
  });

  it('lets a retry wait for the first response', async () => {
    const order = server.order();
    const send = () => order.send(`/${adapter}/once/echo`, { json: { amount: 5 } });
    const handler = order.stopAt('start');
    const both = Promise.all([send(), send()]);
    const redis = server.redis.client();
    await until(async () => (await redis.pubsub('CHANNELS', '*Idempotency*')).length);
    handler.proceed();
    expect((await both).map(({ body }) => body)).to.eql(['{"amount":5}', '{"amount":5}']);
    const other = await order.send(`/${adapter}/once/echo`, { json: { amount: 6 } });
    expect([other.status, order.runs]).to.eql([422, 1]);
  });

  it('takes a key from the body, and leaves the body to the handler', async () => {
    const order = server.order();
    const send = () => order.send(`/${adapter}/body/echo`, { json: { id: order.id } });
    expect(JSON.parse((await send()).body)).to.eql({ id: order.id });
    expect((await server.locker.withLock(order.id, send)).status).to.equal(429);
  });
}

function endings(server: WebServer, adapter: Adapter) {
  it('passes a stream on as it comes, and holds the lock until its end', async () => {
    const order = server.order();
    const stream = order.stopAt('middle');
    const response = await order.open(`/${adapter}/both/stream`).head;
    expect(String(await once(response, 'data'))).to.equal('first,');
    expect(await order.isLocked()).to.equal(true);
    stream.proceed();
    await once(response, 'end');
    expect(await order.isLocked()).to.equal(false);
  });

  it('holds the lock for a handler whose client has left, and keeps its answer', async () => {
    const order = server.order();
    const handler = order.stopAt('start');
    const client = order.open(`/${adapter}/both/json`);
    await handler.reached();
    client.leave();
    expect((await order.send(`/${adapter}/lock/json`)).status).to.equal(429);
    handler.proceed();
    await order.unlocked();
    const { status, body } = await order.send(`/${adapter}/both/json`);
    expect([status, body, order.runs]).to.eql([201, '{"id":7}', 1]);
  });

  for (const guard of ['brief-lock', 'brief-both']) {
    it(`frees the key of an endless stream whose client leaves, under "${guard}"`, async () => {
      const order = server.order();
      const client = order.open(`/${adapter}/${guard}/endless`);
      await once(await client.head, 'data');
      expect(await order.isLocked()).to.equal(true);
      client.leave();
      await order.unlocked();
    });

    for (const kind of ['stream', 'broken']) {
      it(`frees the key of the answer "${kind}" whose client left before it, under "${guard}"`, async () => {
        const order = server.order();
        const handler = order.stopAt('start');
        const client = order.open(`/${adapter}/${guard}/${kind}`);
        await handler.reached();
        client.leave();
        expect((await order.send(`/${adapter}/lock/json`)).status).to.equal(429);
        handler.proceed();
        await order.unlocked();
        expect((await order.send(`/${adapter}/lock/json`)).status).to.equal(201);
      });
    }
  }

  it('holds the lock for a handler that a timeout has overtaken, and runs it once', async () => {
    const order = server.order();
    const [timeout, handler] = [order.stopAt('timeout'), order.stopAt('start')];
    const request = { json: { amount: 5 } };
    const first = order.send(`/${adapter}/timeout/json`, request);
    await handler.reached();
    timeout.proceed();
    expect([(await first).status, await order.isLocked()]).to.eql([504, true]);
    handler.proceed();
    await order.unlocked();
    order.stopAt('timeout');
    await order.send(`/${adapter}/timeout/json`, request);
    expect(order.runs).to.equal(1);
  });

  it('frees the key of a stream that HEAD never reads', async () => {
    const order = server.order();
    const { status } = await order.send(`/${adapter}/lock/stream`, { method: 'HEAD' });
    expect(status).to.equal(200);
    await order.unlocked();
  });

  it('frees the key of a handler that throws, and does not run it again for a retry', async () => {
    const order = server.order();
    const send = async () => (await order.send(`/${adapter}/both/throws`)).status;
    expect(await send()).to.equal(500);
    await order.unlocked();
    expect([await send(), order.runs]).to.eql([500, 1]);
  });
}

function honoOnly(server: WebServer) {
  it('locks the routes of a table', async () => {
    const order = server.order();
    const send = async () => (await order.send('/hono/table/json')).status;
    expect([await send(), await server.locker.withLock(order.id, send)]).to.eql([201, 429]);
  });

  it('outlives an HTTPException from a handler that has not read its body', async () => {
    const order = server.order();
    const send = (kind: string) => order.send(`/hono/lock/${kind}`, { json: { amount: 5 } });
    expect([(await send('declined')).status, (await send('json')).status]).to.eql([402, 201]);
  });

  it('replays JSON as JSON under cors()', async () => {
    const order = server.order();
    const send = () => order.send('/hono/cors/helper');
    const [first, retry] = [await send(), await send()];
    expect(retry.headers).to.include({
      'content-type': 'application/json',
      'access-control-allow-origin': '*',
      'idempotent-replayed': 'true',
    });
    expect(retry.body).to.equal(first.body);
  });

  it('holds the lock for a stream() callback whose client has left', async () => {
    const order = server.order();
    const job = order.stopAt('middle');
    const client = order.open('/hono/lock/job');
    await once(await client.head, 'data');
    client.leave();
    await job.reached();
    expect((await order.send('/hono/lock/json')).status).to.equal(429);
    job.proceed();
    await order.unlocked();
  });
}
