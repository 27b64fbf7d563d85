import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { rejection, until } from '../support/wait.js';
import { nextTurn, PATIENT, startWaiting } from './contract/harness.js';
import { onRedis } from './on-redis.js';

const times = <T>(length: number, make: (i: number) => T) =>
  Array.from({ length }, (_, i) => make(i));

describeWithRedis('batching and hand-off', () => {
  const redis = onRedis();

  it('sends the operations of one turn in a few bounded scripts', async () => {
    const locker = await redis.locker();
    const scripts = await redis.countScripts(() =>
      Promise.all(times(1000, (i) => locker.lock(`k${i}`))),
    );
    expect(scripts).to.be.within(10, 70);
    expect(await redis.admin.dbsize()).to.equal(1000);
  });

  it('renews a thousand locks in a few scripts', async () => {
    const locker = await redis.locker();
    const locks = await Promise.all(
      times(1000, (i) => locker.lock(`k${i}`, { expireTime: 30_000 })),
    );
    const scripts = await redis.countScripts(() =>
      Promise.all(locks.map((lock) => lock.extend(90_000))),
    );
    expect(scripts).to.be.within(4, 6);
    expect(await redis.admin.pttl('shop:RedisLock:k999')).to.be.above(60_000);
  });

  it('answers each operation of a batch rightly, wherever an unusual one stands', async () => {
    const locker = await redis.locker();
    await locker.lock('busy');
    for (const odd of ['busy', 'a{b}', 'k1']) {
      for (let place = 2; place <= 4; place++) {
        const keys = times(4, (i) => `k${i}`).toSpliced(place, 0, odd);
        const locks = await Promise.all(keys.map((key) => locker.tryLock(key)));
        const released = await Promise.all(locks.map((lock) => lock?.unlock()));
        const expected = keys.map((_, i) => (i !== place || odd === 'a{b}' ? true : undefined));
        expect(released, `${odd} at ${place}`).to.deep.equal(expected);
        expect(await redis.admin.keys('*')).to.deep.equal(['shop:RedisLock:busy']);
      }
    }
  });

  it('fails one bad key alone', async () => {
    const locker = (await redis.locker()).on('unavailable', () => {});
    await redis.admin.set('redisson_lock_token:{shop:RedisLock:k5}', 'not a number');
    const attempts = times(10, (i) => locker.lock(`k${i}`, { fencing: true }));
    const [bad] = attempts.splice(5, 1);
    expect(await rejection(bad!)).to.include({ code: 'LOCK_UNAVAILABLE' });
    expect((await Promise.all(attempts)).map((lock) => lock.fencingToken)).to.deep.equal(
      times(9, () => 1),
    );
    expect(await locker.inspect('k5')).to.equal(null);
  });

  it('never lets an acquire overtake an earlier release, of whatever kind', async () => {
    const locker = await redis.locker();
    const kinds = [{}, { mode: 'write' as const }, { permits: 1 }];
    for (const kind of kinds) await locker.withLock('load the script', () => {}, kind);
    let lock = await locker.lock('k');
    for (let i = 0; i < 30; i++) {
      const traffic = times(i, (n) => locker.withLock(`other${n}`, () => {}, kinds[n % 3]));
      void lock.unlock();
      lock = await locker.lock('k', kinds[i % 3]);
      await Promise.all(traffic);
    }
    expect(await lock.unlock()).to.equal(true);
  });

  it('hands a key to a local waiter in one script, and announces nothing', async () => {
    const locker = await redis.locker();
    const channel = 'redisson_lock__channel:{shop:RedisLock:k}';
    const lock = await locker.lock('k');
    // The waiter's first attempt, and its second look once it has subscribed.
    let waiter!: Awaited<ReturnType<typeof startWaiting>>;
    await redis.countScripts(async () => (waiter = await startWaiting(locker, 'k')));
    await until(async () => /cmdstat_hexists:calls=4/.test(await redis.admin.info('commandstats')));
    await locker.inspect('k');
    const heard = await redis.listen(channel);
    expect(await redis.countScripts(() => Promise.all([lock.unlock(), waiter.granted]))).to.equal(
      1,
    );
    expect(await heard()).to.deep.equal([]);
  });

  it('lets two hundred waiting readers in with a few scripts', async () => {
    const [here, there] = [await redis.locker(), await redis.locker()];
    const writer = await there.lock('k', { mode: 'write' });
    const readers = await Promise.all(times(200, () => startWaiting(here, 'k', { mode: 'read' })));
    const granted = readers.map((reader) => reader.granted);
    expect(await redis.countScripts(() => Promise.all([writer.unlock(), ...granted]))).to.be.below(
      40,
    );
  });

  it('gives a local reader its turn at a key that local writers keep hot', async () => {
    const locker = await redis.locker({ defaults: PATIENT });
    let turns = 0;
    const writers = times(3, async () => {
      while (turns < 400)
        await locker.withLock('k', () => (turns++, nextTurn()), { mode: 'write' });
    });
    await until(() => turns > 20);
    for (let i = 0; i < 3; i++) {
      const before = turns;
      expect((await locker.withLock('k', () => turns, { mode: 'read' })) - before).to.be.below(30);
    }
    await Promise.all(writers);
  });

  for (const callers of [2, 32]) {
    it(`gives another instance its turn at a key that ${callers} local callers keep hot`, async () => {
      const [here, there] = [await redis.locker(), await redis.locker()];
      let turns = 0;
      let stop = false;
      const hot = times(callers, async () => {
        while (!stop) await here.withLock('k', () => (turns++, nextTurn()), PATIENT);
      });
      await until(() => turns > 50);
      for (let i = 0; i < 5; i++) await there.withLock('k', () => {}, PATIENT);
      stop = true;
      await Promise.all(hot);
      expect(await here.inspect('k')).to.equal(null);
    });
  }
});
