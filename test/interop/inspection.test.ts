import { expect } from 'chai';
import { storedKeys } from '../support/stored.js';
import { LEASE_MS } from './support/jvm.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

describeEachVersion("Java's locks", (world) => {
  for (const kind of ['plain', 'read', 'write'] as const) {
    /** Takes the key twice on one thread. */
    async function reenter() {
      const thread = world.redisson.newThread();
      await thread.tryLock('a', { kind });
      await thread.tryLock('a', { kind });
      return thread;
    }

    it(`inspect shows the owner, count and lease of a ${kind} lock`, async () => {
      const owner = await (await reenter()).owner();
      const info = await world.locker.inspect('a');
      expect(info).to.deep.include({ kind, holders: [{ owner, count: 2 }] });
      // A writer's re-entry adds its lease to what remains.
      const leaseMs = kind === 'write' ? 2 * LEASE_MS : LEASE_MS;
      expect(info!.remainingMs).to.be.within(leaseMs - LEASE_MS / 2, leaseMs);
    });

    it(`forceUnlock frees a ${kind} lock, leaves nothing of it and wakes Java`, async () => {
      const thread = await reenter();
      const terms = { kind: kind === 'plain' ? kind : 'write', waitMs: WAIT_MS } as const;
      const waiter = await asleep(world.redis, () => world.java.tryLock('a', terms));
      await woken(waiter, async () => expect(await world.locker.forceUnlock('a')).to.equal(true));
      expect(await thread.isHeld('a', kind)).to.equal(false);
      expect(await storedKeys(world.redis)).to.deep.equal(['a']);
    });
  }

  it('inspect lists the readers of both sides', async () => {
    await world.java.tryLock('a', { kind: 'read' });
    await world.node.tryLock('a', { kind: 'read' });
    const owners = (await world.redis.hkeys('a')).filter((field) => field !== 'mode');
    const { holders } = (await world.locker.inspect('a'))!;
    expect(holders.map(({ owner }) => owner))
      .to.have.members(owners)
      .and.length(2);
  });

  it('forceUnlock leaves nothing of a writer that also reads', async () => {
    const thread = world.redisson.newThread();
    await thread.tryLock('a', { kind: 'write' });
    await thread.tryLock('a', { kind: 'read' });
    expect(await world.locker.inspect('a')).to.include({ kind: 'write' });
    expect(await world.locker.forceUnlock('a')).to.equal(true);
    expect(await storedKeys(world.redis)).to.deep.equal([]);
  });

  it('a member of a MultiLock is inspected and forced by itself', async () => {
    await world.java.tryLock(['a', 'b'], { kind: 'multi' });
    expect(await world.locker.forceUnlock('a')).to.equal(true);
    expect(await world.locker.inspect('a')).to.equal(null);
    expect(await world.locker.inspect('b')).to.include({ kind: 'plain' });
  });
});
