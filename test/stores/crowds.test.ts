import { expect } from 'chai';
import type { Locker, ManualOptions } from '../../src/index.js';
import { describeWithRedis } from '../support/redis-server.js';
import { countKeys, storedKeys } from '../support/stored.js';
import { aborted, until } from '../support/wait.js';
import { PATIENT, startWaiting } from './contract/harness.js';
import { onRedis } from './on-redis.js';

const KEY = 'shop:RedisLock:k';
const CROWD = 2000;
const SHARED = { readers: { mode: 'read' }, permits: { permits: CROWD } } as const;

function crowd(locker: Locker, length: number, options: ManualOptions) {
  return Promise.all(Array.from({ length }, () => locker.lock('k', options)));
}

describeWithRedis('a crowd of holders', () => {
  const redis = onRedis();
  const open = () => redis.locker({ redisTimeout: 15_000 });

  /** The commands that Redis ran during `work`, and how many of them read the whole hash. */
  async function count(work: () => Promise<unknown>) {
    await redis.admin.config('RESETSTAT');
    const startedAt = performance.now();
    await work();
    const stats = await redis.admin.info('commandstats');
    const calls = [...stats.matchAll(/:calls=(\d+)/g)].map(([, calls]) => Number(calls));
    return {
      commands: calls.reduce((sum, each) => sum + each),
      sweeps: Number(/cmdstat_hgetall:calls=(\d+)/.exec(stats)?.[1] ?? 0),
      seconds: Math.ceil((performance.now() - startedAt) / 1000),
    };
  }

  for (const [name, shared] of Object.entries(SHARED)) {
    const rival: ManualOptions = 'mode' in shared ? { mode: 'write' } : shared;

    it(`of ${name} costs a few commands for each call`, async () => {
      const locker = await open();
      let locks = await crowd(locker, 0, shared);
      const steps = {
        acquire: async () => (locks = await crowd(locker, CROWD, shared)),
        renew: () => Promise.all(locks.map((lock) => lock.extend(3_600_000))),
        refuse: () => Promise.all(locks.map(() => locker.tryLock('k', rival))),
        release: () => Promise.all(locks.map((lock) => lock.unlock())),
      };
      for (const [step, work] of Object.entries(steps)) {
        const { commands, sweeps, seconds } = await count(work);
        // A crowd is swept once a second, and its last 17 holders at every release.
        expect(sweeps, step).to.be.at.most(seconds + 20);
        expect(commands / CROWD, step).to.be.below(20 + seconds);
      }
      expect(await storedKeys(redis.admin)).to.deep.equal([]);
    });

    it(`of ${name} loses the fields of its dead while the living carry on`, async () => {
      const locker = await open();
      await crowd(locker, 30, shared);
      const dead = await crowd(locker, 100, { ...shared, expireTime: 200 });
      await aborted(dead.at(-1)!.signal);
      await until(async () => {
        await locker.withLock('k', () => {}, shared);
        return (await redis.admin.hkeys(KEY)).filter((field) => field.includes('-')).length === 30;
      });
    });

    it(`of dead ${name} does not keep the key for the lease of one who has left`, async () => {
      const locker = await open();
      const left = await locker.lock('k', shared);
      await crowd(locker, 40, { ...shared, expireTime: 500 });
      await locker.withLock('k', () => {}, shared);
      await left.unlock();
      const alone = 'mode' in shared ? rival : { permits: 1 };
      expect(await (await locker.lock('k', { ...alone, ...PATIENT })).unlock()).to.equal(true);
      await until(async () => (await countKeys(redis.admin)) === 0);
    });
  }

  it('of readers who never release does not grow for ever', async () => {
    const locker = await open();
    await locker.lock('k', SHARED.readers);
    const brief = { ...SHARED.readers, expireTime: 200 };
    await aborted((await crowd(locker, 100, brief)).at(-1)!.signal);
    await until(async () => {
      await locker.lock('k', brief);
      return (await redis.admin.hlen(KEY)) < 100;
    });
  });

  it("of a writer's own readers leaves the writer in place", async () => {
    const locker = await open();
    const writer = await locker.lock('k', { mode: 'write' });
    for (let n = 0; n < 20; n++) await redis.admin.hset(KEY, `reader:${n}`, 1);
    await locker.lock('k', { mode: 'read', owner: writer });
    expect(await writer.unlock()).to.equal(true);
  });

  it('of readers announces its last release, and no other', async () => {
    const heard = await redis.listen(`redisson_rwlock:{${KEY}}`);
    for (const lock of await crowd(await open(), 40, SHARED.readers)) await lock.unlock();
    expect(await heard()).to.deep.equal(['0']);
  });
});

describeWithRedis('a local hand-off that ends in a downgrade', () => {
  const redis = onRedis();

  it('is announced, since readers may now come in', async () => {
    const locker = await redis.locker();
    const writer = await locker.lock('k', { mode: 'write' });
    await locker.lock('k', { mode: 'read', owner: writer });
    await startWaiting(locker, 'k', { mode: 'write' });
    await redis.untilQuiet();
    const heard = await redis.listen(`redisson_rwlock:{${KEY}}`);
    await redis.admin.config('RESETSTAT');
    await writer.unlock();
    await until(async () => (await redis.admin.info('commandstats')).includes('cmdstat_publish'));
    expect(await heard()).to.deep.equal(['1']);
  });
});
