import { expect } from 'chai';
import { createLocker } from '../../src/index.js';
import { mustNotRun, startWork } from '../stores/contract/records.js';
import { begin, claimOf, retry } from '../stores/contract/unknown-outcome.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { aborted, rejection, until } from '../support/wait.js';
import { lockKeys } from './kinds.js';
import { entriesLeft } from './leaks.js';
import { expectNone, itSurvives, type Rig } from './rig.js';
import { running } from './scripts.js';

async function untilRetried(rig: Rig) {
  await rig.recovered();
  await expectNone('orphans', () => entriesLeft(rig.locker));
  await rig.recovered();
}

async function expectRecord({ rival, admin }: Rig, result: string) {
  const repeat = await rival.runOnce('job', mustNotRun, { timeOut: 10_000 });
  expect(repeat).to.deep.equal({ outcome: 'replayed', result });
  const keys = await lockKeys(admin);
  expect(await admin.pttl(keys[0]!)).to.be.within(86_000_000, 86_400_000);
  await admin.del(keys);
}

describeWithRedis('a fault while work becomes a record', () => {
  itSurvives(
    'the acquire and the release are sent twice: it runs once, with no loss',
    async (rig) => {
      await rig.locker.runOnce('load the scripts', () => {});
      await rig.admin.flushall();
      const [job] = await Promise.all([
        startWork(rig.locker),
        rig.proxy.dropNextReply(running('acquire')),
      ]);
      await Promise.all([job.finish('first'), rig.proxy.dropNextReply(running('release'))]);
      await expectRecord(rig, 'first');
    },
  );

  itSurvives('the lease is lost and the key is free: the record is still written', async (rig) => {
    const job = await startWork(rig.locker, { expireTime: 100 });
    await until(async () => (await rig.admin.exists(job.key)) === 0);
    expect(await job.finish('late')).to.deep.equal({ outcome: 'ran', result: 'late' });
    expect(rig.losses.splice(0)).to.have.length(1);
    await expectRecord(rig, 'late');
  });

  for (const successor of ['holder', 'record']) {
    itSurvives(`the lease is lost: a newer ${successor} is never overwritten`, async (rig) => {
      const old = await startWork(rig.locker);
      await rig.admin.del(old.key);
      const next = await startWork(rig.rival);
      if (successor === 'record') await next.finish('newer');
      const before = await rig.admin.hgetall(old.key);
      await old.finish('older');
      expect(await rig.admin.hgetall(old.key)).to.deep.equal(before);
      expect(rig.losses.splice(0)).to.have.length(1);
      await next.finish('newer');
      await expectRecord(rig, 'newer');
    });
  }

  itSurvives(
    'the key is overwritten with another type: a loss, and the value stays',
    async (rig) => {
      const job = await startWork(rig.locker);
      await rig.admin.set(job.key, 'data');
      expect(await rejection(job.lock.extend(1))).to.include({ code: 'LOCK_LOST' });
      await job.finish('first');
      expect(await rig.rival.runOnce('job', mustNotRun)).to.deep.equal({ outcome: 'busy' });
      expect([await rig.admin.getdel(job.key), rig.losses.splice(0).length]).to.deep.equal([
        'data',
        1,
      ]);
    },
  );

  itSurvives('Redis is out of reach: that is reported, and the write is retried', async (rig) => {
    const job = await startWork(rig.locker);
    const reported: unknown[] = [];
    rig.locker.on('unavailable', ({ keys }) => reported.push(...keys));
    rig.proxy.refuse();
    expect(await job.finish('first')).to.deep.equal({ outcome: 'ran', result: 'first' });
    expect(reported).to.deep.equal([job.key]);
    expect(await rig.rival.runOnce('job', mustNotRun)).to.deep.equal({ outcome: 'busy' });
    rig.proxy.heal();
    await untilRetried(rig);
    await expectRecord(rig, 'first');
  });

  itSurvives('Redis comes back empty: the retry still writes the record', async (rig) => {
    const job = await startWork(rig.locker);
    await rig.server.kill();
    await job.finish('first');
    await rig.server.launch();
    await untilRetried(rig);
    await expectRecord(rig, 'first');
  });

  itSurvives(
    'Redis is full: the record is written and replayed, and new work is refused',
    async (rig) => {
      const job = await startWork(rig.locker);
      await rig.admin.config('SET', 'maxmemory', 1);
      await job.finish('first');
      const { cause } = await rejection(rig.locker.runOnce('other', mustNotRun));
      expect(cause.cause.message).to.match(/^OOM/);
      await expectRecord(rig, 'first');
      await rig.admin.config('SET', 'maxmemory', 0);
    },
  );

  itSurvives(
    'the locker closes: work that ends during the drain leaves its record',
    async (rig) => {
      const job = await startWork(rig.locker);
      await Promise.all([rig.locker.close(), job.finish('first')]);
      await expectRecord(rig, 'first');
    },
    { closes: true },
  );

  for (const force of [false, true]) {
    itSurvives(
      `the locker has closed, with force ${force}: work that ends later leaves its record`,
      async (rig) => {
        const job = await startWork(rig.locker);
        await rig.locker.close({ drainMs: 0, force });
        await aborted(job.lock.signal);
        await job.finish('late');
        expect(rig.losses.splice(0)).to.have.length(1);
        await expectRecord(rig, 'late');
      },
      { closes: true },
    );
  }
});

describeWithRedis('a fault while an outcome is open', () => {
  itSurvives(
    'the grant is lost, and Redis is away past the lease: the key is freed',
    async (rig) => {
      await (await begin(rig.locker)).release();
      const { store, claim } = claimOf(rig.locker, { leaseMs: 50 });
      const cutOff = rig.proxy.dropNextReply(running('acquire')).then(() => rig.proxy.refuse());
      await Promise.all([rejection(store.acquire(claim)), cutOff]);
      expect(await retry(rig.rival)).to.include({ isUnknown: true });
      rig.proxy.heal();
      await until(async () => (await rig.admin.exists(claim.key)) === 0);
    },
  );

  itSurvives(
    'a release that leaves it unknown fails: a later one decides for good',
    async (rig) => {
      const work = await begin(rig.locker);
      rig.proxy.refuse();
      await rejection(work.release({ leavesUnknown: true }));
      rig.proxy.heal();
      await rig.recovered();
      await work.release();
      await untilRetried(rig);
    },
  );

  itSurvives('Redis is full: the outcome is still left unknown', async (rig) => {
    const work = await begin(rig.locker);
    await rig.admin.config('SET', 'maxmemory', 1);
    await work.release({ leavesUnknown: true });
    expect(await retry(rig.rival)).to.include({ isUnknown: true });
    await work.release();
    await rig.admin.config('SET', 'maxmemory', 0);
  });
});

describeWithRedis('records in a Cluster that migrates their slot', () => {
  let cluster: RedisCluster;
  before(async () => (cluster = await RedisCluster.start()));
  after(() => cluster.stop());

  it('are written and replayed before, while and after their keys move', async () => {
    const locker = createLocker({ redis: cluster.client() });
    const names = ['{slot}a', '{slot}b', '{slot}c', '{slot}d'];
    const jobs = await Promise.all(names.map((name) => startWork(locker, {}, name)));
    let finished = 0;
    const expectState = async () => {
      for (const [index, name] of names.entries()) {
        const expected =
          index < finished ? { outcome: 'replayed', result: name } : { outcome: 'busy' };
        expect(await locker.runOnce(name, mustNotRun)).to.deep.equal(expected);
      }
    };
    await cluster.migrateSlotOf('{slot}', async () => {
      if (finished < jobs.length) await jobs[finished]!.finish(names[finished++]!);
      await expectState();
    });
    expect(finished).to.equal(jobs.length);
    await expectState();
    await locker.close();
  });
});
