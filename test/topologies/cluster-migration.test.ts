// The long run: GENERATIONS=100 npx mocha test/topologies/cluster-migration.test.ts
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { finishAll, hold, holdEveryKind, KINDS } from '../faults/kinds.js';
import type { RedisCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { IOREDIS, untilListening, untilNoLocks, useCluster, useLockers } from './shared.js';
import { expectExclusionWhile, expectOneRun, PERSISTENT, repeatWhile } from './workload.js';

const MIGRATIONS = 6;
const LONE_READERS = 16;
const GENERATIONS = Number(process.env.GENERATIONS ?? 3);

describeWithRedis('a Cluster that migrates a slot', function () {
  this.timeout(60_000);
  const open = useLockers();
  let cluster: RedisCluster;
  let admins: Redis[];
  useCluster((started) => ({ cluster, admins } = started));

  /** Runs `step` while the slot of `key` is open on two masters and no key has moved. */
  function atStartOfMigration(key: string, step: () => Promise<unknown>) {
    let done: Promise<unknown> | undefined;
    return cluster.migrateSlotOf(key, () => (done ??= step()));
  }

  it('under load from both ioredis versions fails no call and keeps every promise', async () => {
    const lockers = IOREDIS.map(({ ClusterClient }) =>
      open(cluster.client(PERSISTENT, ClusterClient), { redisTimeout: 10_000 }),
    );
    await expectExclusionWhile(lockers, '{hot}', async (progress) => {
      for (let round = 0; round < MIGRATIONS; round++) {
        await cluster.migrateSlotOf('{hot}', () => progress('plain'));
        await Promise.all([progress('fenced'), progress('read')]);
      }
    });
    await untilNoLocks(admins);
    await untilListening(admins, 0);
  });

  it('keeps every promise to new clients with stale slot maps, while scripts are flushed', async () => {
    const flush = () => Promise.all(admins.map((admin) => admin.script('FLUSH')));
    const migrate = () => cluster.migrateSlotOf('{new}');
    for (let generation = 0; generation < GENERATIONS; generation++) {
      const clients = IOREDIS.map(({ ClusterClient }) => cluster.client(PERSISTENT, ClusterClient));
      await Promise.all(clients.map((client) => client.ping()));
      await migrate();
      const lockers = clients.map((client) => open(client, { redisTimeout: 10_000 }));
      // A reader's scripts have two keys, so a migration sends them back, and ioredis then tries a
      // random node. Readers that nobody holds up have many commands under way to be reordered.
      const readers = lockers.flatMap((locker, index) =>
        Array.from(
          { length: LONE_READERS },
          (_, reader) => () =>
            locker.withLock(`{new}:${index}:${reader}`, () => pause(2), { mode: 'read' }),
        ),
      );
      await repeatWhile(
        [flush, () => expectOneRun(lockers, `{new}:${randomUUID()}`), ...readers],
        () =>
          expectExclusionWhile(lockers, '{new}', async (progress) => {
            for (let round = 0; round < MIGRATIONS; round++) {
              await migrate();
              await progress('fenced');
            }
          }),
      );
      await untilNoLocks(admins);
      await Promise.all(lockers.map((locker) => locker.close()));
      for (const client of clients) client.disconnect();
    }
    await untilListening(admins, 0);
  }).timeout(GENERATIONS * 60_000);

  for (const { version, ClusterClient } of IOREDIS) {
    const connect = () => open(cluster.client({}, ClusterClient));

    it(`does not take a redirected release for one that ran twice, on ${version}`, async () => {
      for (const { name, options } of KINDS.filter(({ options }) => !options.cooldown)) {
        const locker = connect().on('lost', () => {});
        const lock = await locker.lock(`{gone}${name}`, options);
        await locker.forceUnlock(`{gone}${name}`);
        await cluster.migrateSlotOf('{gone}');
        expect(await lock.unlock(), name).to.equal(false);
      }
    });

    it(`takes held locks of every kind along, on ${version}`, async () => {
      const holders = await holdEveryKind(connect(), '{held}');
      await cluster.migrateSlotOf('{held}');
      for (const { lock } of holders) await lock.extend(3_600_000);
      await finishAll(holders);
      expect(holders.filter(({ lock }) => lock.signal.aborted)).to.be.empty;
      await untilNoLocks(admins);
    });

    it(`lets a key be handed on in the middle, on ${version}`, async () => {
      const locker = connect();
      const first = await locker.lock('{handed}');
      const waiter = locker.lock('{handed}', { timeOut: 10_000 });
      await untilListening(admins, 1);
      await atStartOfMigration('{handed}', () => Promise.all([first.unlock(), waiter]));
      expect(await (await waiter).unlock()).to.be.true;
    });

    it(`takes a waiter's subscriptions along, on ${version}`, async () => {
      const held = await connect().lock('{awaited}');
      const waiter = connect().lock('{awaited}', { timeOut: 20_000 });
      await untilListening(admins, 1);
      await cluster.migrateSlotOf('{awaited}');
      const target = admins[cluster.indexOf('{awaited}')]!;
      await until(async () => (await target.pubsub('SHARDCHANNELS')).length === 1);
      await untilListening(admins, 1);
      await held.unlock();
      expect(await (await waiter).unlock()).to.be.true;
    });

    it(`starts a cooldown in the middle, on ${version}`, async () => {
      const locker = connect();
      const holders = await Promise.all(
        KINDS.filter(({ name }) => ['plain', 'write'].includes(name)).map((kind) =>
          hold(locker, kind, '{cool}', { cooldown: 60_000 }),
        ),
      );
      await atStartOfMigration('{cool}', () => finishAll(holders));
      for (const key of ['{cool}:plain', '{cool}:write']) {
        expect(await locker.inspect(key)).to.include({ kind: 'cooldown' });
        await locker.forceUnlock(key);
      }
    });

    it(`keeps a reader whose hold key has moved when another leaves, on ${version}`, async () => {
      const locker = connect();
      const staying = await locker.lock('{doc}', { mode: 'read' });
      const source = admins[cluster.indexOf('{doc}')]!;
      const target = cluster.nodes[(cluster.indexOf('{doc}') + 1) % cluster.nodes.length]!;
      const [holdKey] = await source.keys('*rwlock_timeout*');
      const leaving = await locker.lock('{doc}', { mode: 'read' });
      await atStartOfMigration('{doc}', async () => {
        await source.call('MIGRATE', target.host, target.port, holdKey!, 0, 5000);
        expect(await leaving.unlock()).to.be.true;
      });
      expect(await locker.tryLock('{doc}', { mode: 'write' })).to.be.null;
      expect(await staying.unlock()).to.be.true;
      await untilNoLocks(admins);
    });
  }
});
