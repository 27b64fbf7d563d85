import { expect } from 'chai';
import { gate } from '../support/wait.js';
import { LEASE_MS } from './support/jvm.js';
import { nodeOptions } from './support/sides.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

describeEachVersion('what only Node offers', (world) => {
  for (const kind of ['plain', 'write'] as const) {
    it(`a cooldown after a ${kind} lock is held to Java`, async () => {
      await world.locker.withLock('a', () => {}, { ...nodeOptions({ kind }), cooldown: LEASE_MS });
      expect(await world.redisson.newThread().isLocked('a', kind)).to.equal(true);
      expect(await world.java.tryLock('a', { kind })).to.equal(null);
      if (kind === 'write') expect(await world.java.tryLock('a', { kind: 'read' })).to.equal(null);
      expect(await world.java.forceUnlock('a', kind)).to.equal(true);
    });

    it(`Java, asleep on a long ${kind} lease, gets the key when its cooldown ends`, async () => {
      const cooldown = 400;
      const [entered, finish] = [gate(), gate()];
      const work = () => (entered.open(), finish.opened);
      const done = world.locker.withLock('a', work, { ...nodeOptions({ kind }), cooldown });
      await entered.opened;
      const wait = () => world.java.tryLock('a', { kind, waitMs: WAIT_MS });
      const waiter = await asleep(world.redis, wait);
      const finishedAt = performance.now();
      finish.open();
      await done;
      expect(await waiter.outcome).to.not.equal(null);
      expect(performance.now() - finishedAt).to.be.at.least(cooldown - 1);
    });
  }

  it('a key with one permit out is held to every Java lock', async () => {
    await world.locker.lock('a', { permits: 3 });
    expect(await world.redisson.newThread().isLocked('a')).to.equal(true);
    for (const kind of ['plain', 'read', 'write'] as const) {
      expect(await world.java.tryLock('a', { kind }), kind).to.equal(null);
    }
  });

  it('the return of the last permit wakes Java', async () => {
    const first = await world.locker.lock('a', { permits: 2 });
    const last = await world.locker.lock('a', { permits: 2 });
    await first.unlock();
    const wait = () => world.java.tryLock('a', { waitMs: WAIT_MS });
    await woken(await asleep(world.redis, wait), () => last.unlock());
  });

  it("permits wait for Java's plain lock, whose release wakes them", async () => {
    const held = await world.java.tryLock('a');
    const wait = () => world.locker.tryLock('a', { permits: 2, timeOut: WAIT_MS });
    await woken(await asleep(world.redis, wait), () => held!.unlock());
  });
});
