import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { onEachFramework, paused } from '../http/support/site.js';
import { createOrder, expectReplayOf, post, serveOrders } from '../idempotency/support.js';
import { verdict, verdicts } from '../idempotency/support.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { until } from '../support/wait.js';

const APP = fileURLToPath(new URL('orders-app.ts', import.meta.url));
/** Ends an instance that a failing test has left behind. */
const LIFETIME_MS = 60_000;
const ORDER = { path: '/orders', body: { sku: 'a' } };

async function kill(child: ChildProcess) {
  if (child.kill('SIGKILL')) await once(child, 'exit');
  expect(child.signalCode).to.equal('SIGKILL');
}

describeWithRedis('idempotent over two processes', function () {
  this.timeout(LIFETIME_MS);
  let server: RedisServer;
  let redis: Redis;
  const children: ChildProcess[] = [];
  const killAll = () => Promise.all(children.splice(0).map((child) => kill(child)));

  before(async () => (redis = (server = await RedisServer.start()).client()));
  afterEach(() => killAll().then(() => redis.flushall()));
  after(() => server.stop());

  /** Resolves with the ports. */
  function start(frameworks: string[], leaseMs = 30_000) {
    const started = frameworks.map(async (framework) => {
      const args = ['--import=tsx', APP, framework, server.url, String(leaseMs)];
      const child = spawn(process.execPath, args, {
        stdio: ['ignore', 'pipe', 'inherit'],
        timeout: LIFETIME_MS,
        killSignal: 'SIGKILL',
      });
      children.push(child);
      return Number(await once(child.stdout, 'data'));
    });
    return Promise.all(started);
  }

  for (const pair of [
    ['Express 4', 'Express 5'],
    ['Koa 2', 'Koa 3'],
  ]) {
    it(`makes one order of 50, and replays it after a restart of ${pair.join(' and ')}`, async () => {
      const ports = await start(pair);
      const requests = Array.from({ length: 50 }, (_, n) => post(ports[n % 2]!, ORDER));
      await until(async () => (await waitedChannels(redis)).length > 0);
      await redis.rpush('proceed', 1);
      const answers = await Promise.all(requests);
      expect(answers.map(verdict).sort()).to.eql(['ran 201', ...Array(49).fill('replayed 201')]);

      await killAll();
      const first = answers.find((answer) => verdict(answer) === 'ran 201')!;
      for (const port of await start(pair)) expectReplayOf(first, await post(port, ORDER));
      expect(await redis.get('orders')).to.equal('1');
    });
  }

  it("gives the retry of a paused instance's request that instance's response", async () => {
    const [slow, other] = (await start(['Express 5', 'Express 5'], 1000)) as [number, number];
    const first = post(slow, ORDER);
    await until(() => redis.get('orders'));
    children[0]!.kill('SIGSTOP');
    // It waits for five seconds, which is five times watchdogTimeout.
    expect(verdict(await post(other, ORDER))).to.equal('409 LOCK_BUSY');
    children[0]!.kill('SIGCONT');
    await redis.rpush('proceed', 1);
    expectReplayOf(await first, await post(other, ORDER));
  });

  it("tells the retry of a killed instance's request that its outcome is unknown", async () => {
    const [doomed, survivor] = (await start(['Express 5', 'Koa 3'], 3000)) as [number, number];
    const lost = post(doomed, ORDER).catch((error) => error.code);
    await until(() => redis.get('orders'));
    await kill(children[0]!);
    // The first retry waits until the instance is known to be dead, and the second finds that.
    for (let retry = 0; retry < 2; retry++) {
      expect(verdict(await post(survivor, ORDER))).to.equal('500 IDEMPOTENCY_OUTCOME_UNKNOWN');
    }
    expect([await lost, await redis.get('orders')]).to.eql(['ECONNRESET', '1']);
  });
});

describeWithRedis('idempotent on Cluster', () => {
  let cluster: RedisCluster;
  before(async () => (cluster = await RedisCluster.start()));
  after(() => cluster.stop());

  onEachFramework('with two instances', (newSite, { name }) => {
    it('replays to a waiter and to a retry, with records on every master', async () => {
      const [first, second] = [1, 2].map(() => newSite({ redis: cluster.client(), sysCode: name }));
      const { handler, entered, resume } = paused(createOrder(first!));
      const answer = post(serveOrders(first!, {}, handler));
      await entered;
      const waiter = post(serveOrders(second!, { timeOut: 15_000 }));
      await second!.untilWaiting(1);
      resume();
      expectReplayOf(await answer, await waiter);

      for (let n = 0; n < 20; n++) {
        const key = `{order}${n}`;
        expectReplayOf(await post(first!, { key }), await post(second!, { key }));
      }
      expect(await verdicts(second!, { path: '/?other' })).to.eql(['422 IDEMPOTENCY_MISMATCH']);
      expect(second!.ran).to.be.empty;
      for (const node of cluster.nodes) {
        expect(await node.client().keys(`${name}:*`)).not.to.be.empty;
      }
    });
  });
});
