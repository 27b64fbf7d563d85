import { Agent } from 'node:http';
import { expect } from 'chai';
import { createLocker } from '../../src/index.js';
import { post } from '../chaos/post.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { AXES, type Cell } from './axes.js';
import { servePlainApp } from './plain-app.js';
import { PATH } from './stacks/stack.js';

describeWithRedis('the retry of an idempotent request whose handler never started', () => {
  const closers: (() => unknown)[] = [];
  let redis: RedisServer;
  before(async () => (redis = await RedisServer.start()));
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
  });
  after(() => redis.stop());

  async function start(stack: Cell['stack']) {
    const [admin, proxy] = [redis.client(), await FaultProxy.start(redis.port)];
    await admin.flushall();
    const locker = createLocker({ redis: proxy.url, redisTimeout: 15_000 });
    closers.push(
      () => proxy.stop(),
      () => locker.close(),
    );
    let runs = 0;
    const { server, port } = await servePlainApp(stack, {
      locker,
      guards: [{ name: 'idempotent', options: { scope: 'shop' } }],
      handle: async (out) => out.json({ run: ++runs }),
      onClose: (close) => closers.push(close),
    });
    function send(key: string, signal?: AbortSignal) {
      const headers = { 'content-type': 'application/json', 'idempotency-key': key };
      return post({ port, path: PATH, agent: new Agent(), headers, body: '{}', signal });
    }
    async function expectOneRun() {
      const { status, body } = await send('k');
      expect([status, body, runs]).to.eql([201, '{"run":2}', 2]);
    }
    // The connection to Redis is then open, and has its scripts.
    await send('earlier');
    return { admin, proxy, locker, server, send, expectOneRun };
  }

  for (const stack of AXES.stack) {
    it(`runs if the client left while its grant was on the way, on ${stack}`, async () => {
      const { admin, proxy, send, expectOneRun } = await start(stack);
      const client = new AbortController();
      proxy.holdReplies();
      const first = send('k', client.signal).catch(() => {});
      await until(async () => (await admin.keys('Idempotency:*')).length === 2);
      client.abort();
      await first;
      // The server has seen the client leave by the time that it refuses a request without a key.
      expect((await send('')).status).to.equal(400);
      proxy.heal();
      await expectOneRun();
    });

    it(`runs if the connection broke just at the grant, on ${stack}`, async () => {
      const { locker, server, send, expectOneRun } = await start(stack);
      locker.once('acquired', () => server.closeAllConnections());
      await send('k').catch(() => {});
      await expectOneRun();
    });
  }
});
