import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { engineOf } from '../../src/core/engine.js';
import type { Locker, LockerOptions, LockEvent } from '../../src/index.js';
import type { RedisStore } from '../../src/stores/redis/redis-store.js';
import {
  expectAllHeld,
  expectHeldFor,
  expectLocksHeld,
  PERIOD_MS,
  useHolders,
  type Target,
} from '../faults/holder.js';
import { everyKind, finishAll, holdEveryKind, KINDS, keysOf } from '../faults/kinds.js';
import { within } from '../faults/stopwatch.js';
import { mustNotRun } from '../stores/contract/records.js';
import { claimOf } from '../stores/contract/unknown-outcome.js';
import { RedisCluster, startOneEndpointCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { RELEASED_ACL } from '../support/released.js';
import { RedisSentinel, untilReplicated } from '../support/sentinel.js';
import { describeWithTwemproxy, Twemproxy } from '../support/twemproxy.js';
import { until } from '../support/wait.js';
import { grant, urlOfUser } from './acl.js';
import { useLockers } from './shared.js';

interface Site {
  readonly target: Target;
  connect(): LockerOptions['redis'];
  stop(): Promise<unknown>;
  /** Replaces the server that has the holder's sign of life, and keeps its data. */
  replaceServer?(): Promise<unknown>;
}

function byUrl(server: RedisServer | Twemproxy, url = server.url): Site {
  return { target: { redis: url }, connect: () => url, stop: () => server.stop() };
}

async function oneServer(): Promise<Site> {
  const server = await RedisServer.start();
  return {
    ...byUrl(server),
    async replaceServer() {
      await server.client().save();
      await server.kill();
      await server.launch();
    },
  };
}

async function sentinel(): Promise<Site> {
  const group = await RedisSentinel.start(1);
  const { sentinels, name } = group.client().options;
  return {
    target: { redis: { sentinels, name } },
    connect: () => group.client(),
    stop: () => group.stop(),
    async replaceServer() {
      await untilReplicated((await group.master()).client(), 1, 'probe');
      await group.failOver();
    },
  };
}

async function cluster(): Promise<Site> {
  const cluster = await RedisCluster.start();
  return {
    target: { nodes: cluster.nodes.map(({ host, port }) => ({ host, port })) },
    connect: () => cluster.client(),
    stop: () => cluster.stop(),
    async replaceServer() {
      const signs = await Promise.all(cluster.nodes.map((node) => node.client().keys('reqlock:*')));
      const index = signs.findIndex((keys) => keys.length > 0);
      const replica = await cluster.addReplica(index);
      await cluster.nodes[index]!.kill();
      await replica.client().cluster('FAILOVER', 'TAKEOVER');
    },
  };
}

const SITES = {
  'one server': oneServer,
  Sentinel: sentinel,
  'a Cluster': cluster,
  'a Cluster with one endpoint': async () => byUrl(await startOneEndpointCluster()),
};
const PATIENT = { timeOut: 20_000 };

function useSite(start: () => Promise<Site>) {
  const [open, startHolder] = [useLockers(), useHolders()];
  let site: Site;
  afterEach(() => site.stop());
  return async () => {
    site = await start();
    const holder = await startHolder(site.target, 'k');
    const rival = open(site.connect(), { watchdogTimeout: PERIOD_MS });
    await expectAllHeld(rival, 'k');
    return { site, holder, rival };
  };
}

/** Resolves once the rival gets an answer for every key, which must be that it is busy. */
function untilAnswered(rival: Locker) {
  const inspect = () =>
    everyKind((kind) => Promise.all(keysOf(kind, 'k').map((key) => rival.inspect(key))));
  return until(
    () => Promise.all([inspect(), rival.runOnce('k:job', mustNotRun)]).catch(() => false),
    30_000,
  );
}

/** Resolves once the holder has subscribed again, which its next beat follows at once. */
async function untilBack(rival: Locker) {
  const { owner } = (await rival.inspect('k:plain'))!.holders[0]!;
  const store = engineOf(rival, 'test').store as RedisStore;
  await until(async () => (await store.processStateOf(owner.slice(0, 36))) === 'alive', 30_000);
}

for (const [name, start] of Object.entries(SITES)) {
  describeWithRedis(`a holder in another process, on ${name}`, function () {
    this.timeout(90_000);
    const begin = useSite(start);

    it('loses every key within watchdogTimeout and a second of kill -9', async () => {
      const { holder, rival } = await begin();
      const reclaimed: LockEvent[] = [];
      rival.on('reclaimed', (event) => reclaimed.push(event));
      const waiters = Promise.all([
        holdEveryKind(rival, 'k', PATIENT),
        rival.runOnce('k:job', () => 'again', PATIENT),
      ]);
      await holder.kill();
      const [holders, job] = await within(PERIOD_MS + 1000, () => waiters);
      expect(job).to.deep.equal({ outcome: 'ran', result: 'again' });
      await finishAll(holders);
      const held = KINDS.flatMap((kind) => kind.blockers.flatMap(() => keysOf(kind, 'k')));
      expect(reclaimed.flatMap(({ keys }) => keys)).to.have.members([
        ...held.map((key) => `RedisLock:${key}`),
        'Idempotency:once:k:job',
      ]);
      for (const { owner } of reclaimed) expect(owner).to.match(/@web-3$/);

      const { store, claim } = claimOf(rival, { key: 'Idempotency:once:k:charge' });
      expect(await store.acquire(claim)).to.include({ granted: false, isUnknown: true });
      expect(await rival.tryLock('k:own-lease')).to.equal(null);
      expect(await rival.tryLock('k:cooling')).to.equal(null);
      expect(await rival.runOnce('k:done', mustNotRun)).to.include({ result: 7 });
    });

    it('keeps every key through SIGSTOP for three times watchdogTimeout', async () => {
      const { holder, rival } = await begin();
      holder.freeze();
      await expectHeldFor(3, rival, 'k');
      holder.thaw();
      await expectHeldFor(1, rival, 'k');
      expect(await holder.abortedAfter()).to.deep.equal([]);
    });

    if (name.includes('endpoint')) return;
    it('keeps every key while it is paused and the server is replaced, until it dies', async () => {
      const { site, holder, rival } = await begin();
      holder.freeze();
      await site.replaceServer!();
      await untilAnswered(rival);
      await expectHeldFor(2, rival, 'k');
      holder.thaw();
      await untilBack(rival);
      await expectHeldFor(2, rival, 'k');
      await holder.kill();
      await finishAll(await holdEveryKind(rival, 'k', PATIENT));
    });
  });
}

function keepsItsLease(start: () => Promise<Site>) {
  const begin = useSite(start);
  it('keeps its keys for their lease, which is short for runOnce, and nothing fails', async () => {
    const { holder, rival } = await begin();
    const failures: unknown[] = [];
    rival.on('unavailable', ({ error }) => failures.push(error));
    await pause(PERIOD_MS);
    expect(await holder.abortedAfter()).to.deep.equal([]);
    await holder.kill();
    const job = await within(PERIOD_MS + 1000, () => rival.runOnce('k:job', () => 2, PATIENT));
    expect(job).to.deep.equal({ outcome: 'ran', result: 2 });
    await pause(PERIOD_MS);
    await expectLocksHeld(rival, 'k');
    expect(failures).to.deep.equal([]);
  });
}

describeWithTwemproxy('a dead holder behind twemproxy', () =>
  keepsItsLease(async () => byUrl(await Twemproxy.start())),
);

describeWithRedis("a dead holder under the released manual's ACL", () =>
  keepsItsLease(async () => {
    const server = await RedisServer.start();
    await grant(
      server.client(),
      RELEASED_ACL[0]!.replaceAll('shop:', ''),
      'ACL SETUSER reqlock ~Idempotency:*',
    );
    return byUrl(server, urlOfUser(server));
  }),
);
