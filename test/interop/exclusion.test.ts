import { expect } from 'chai';
import { storedKeys } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { LEASE_MS } from './support/jvm.js';
import { DIRECTIONS } from './support/sides.js';
import { WAIT_MS } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

const OWNER = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:\d+$/;

describeEachVersion('a plain lock', (world) => {
  for (const [holder, other] of DIRECTIONS) {
    it(`held by ${holder} is a hash of one owner that refuses ${other}`, async () => {
      const held = await world[holder].tryLock('a');
      expect(await world[other].tryLock('a')).to.equal(null);

      expect(await storedKeys(world.redis)).to.deep.equal(['a']);
      expect(await world.redis.hvals('a')).to.deep.equal(['1']);
      expect((await world.redis.hkeys('a'))[0]).to.match(OWNER);
      expect(await world.redis.pttl('a')).to.be.within(LEASE_MS / 2, LEASE_MS);

      expect(await held!.unlock()).to.equal(true);
      expect(await world[other].tryLock('a')).to.not.equal(null);
    });

    it(`is not freed by a late release from ${holder} once ${other} has it`, async () => {
      const late = await world[holder].tryLock('a', { leaseMs: 500 });
      await until(() => world[other].tryLock('a'));
      const hash = await world.redis.hgetall('a');
      expect(await late!.unlock()).to.equal(false);
      expect(await world.redis.hgetall('a')).to.deep.equal(hash);
    });
  }

  it('loses no update when both sides read and then write under it', async () => {
    const [workers, rounds] = [3, 50];
    await world.redis.set('a:count', 0);
    const increment = async () =>
      world.redis.set('a:count', Number(await world.redis.get('a:count')) + 1);
    const work = Array.from({ length: workers }, () => {
      const [locker, thread] = [world.newLocker(), world.redisson.newThread()];
      return [
        () => locker.withLock('a', increment, { timeOut: WAIT_MS }),
        () => thread.increment('a', { waitMs: WAIT_MS }),
      ];
    });
    await Promise.all(
      work.flat().map(async (step) => {
        for (let round = 0; round < rounds; round++) await step();
      }),
    );
    expect(Number(await world.redis.get('a:count'))).to.equal(2 * workers * rounds);
  });

  it('refuses Node until Java has released as often as it acquired', async () => {
    const thread = world.redisson.newThread();
    await thread.tryLock('a');
    await thread.tryLock('a');
    await thread.unlock('a');
    expect(await world.node.tryLock('a')).to.equal(null);
    await thread.unlock('a');
    expect(await world.node.tryLock('a')).to.not.equal(null);
  });

  it('refuses Java until the outer of two nested Node locks ends, at a count of 1', async () => {
    const outer = await world.locker.lock('a');
    const inner = await world.locker.lock('a', { owner: outer });
    expect(await world.redis.hvals('a')).to.deep.equal(['1']);
    await inner.unlock();
    expect(await world.java.tryLock('a')).to.equal(null);
    await outer.unlock();
    expect(await world.java.tryLock('a')).to.not.equal(null);
  });

  it('held by Node is locked to Java, whose unlock throws and changes nothing', async () => {
    const lock = await world.locker.lock('a');
    const thread = world.redisson.newThread();
    expect(await thread.isLocked('a')).to.equal(true);
    expect(await thread.isHeld('a')).to.equal(false);
    expect((await rejection(thread.unlock('a'))).message).to.include('IllegalMonitorState');
    expect(await lock.unlock()).to.equal(true);
  });
});
