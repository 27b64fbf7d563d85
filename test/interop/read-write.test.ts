import { expect } from 'chai';
import { until } from '../support/wait.js';
import { NEWEST } from './support/build.js';
import { expectExclusionAndWake } from './support/cases.js';
import { DIRECTIONS } from './support/sides.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion, WATCHDOG_MS } from './support/world.js';

const READ = { kind: 'read' } as const;
const WRITE = { kind: 'write' } as const;

describeEachVersion('a read/write lock', (world) => {
  for (const [first, other] of DIRECTIONS) {
    it(`is shared by readers, and a release in ${first} keeps the hold of ${other}`, async () => {
      const leaving = await world[first].tryLock('a', READ);
      const staying = await world[other].tryLock('a', READ);
      const { mode, ...readers } = await world.redis.hgetall('a');
      expect([mode, ...Object.values(readers)]).to.deep.equal(['read', '1', '1']);
      const holdKeys = Object.keys(readers).map((owner) => `{a}:${owner}:rwlock_timeout:1`);
      expect(await world.redis.keys('{a}:*')).to.have.members(holdKeys);

      expect(await leaving!.unlock()).to.equal(true);
      expect(await world[first].tryLock('a', WRITE)).to.equal(null);
      expect(await staying!.unlock()).to.equal(true);
      expect(await world.redis.exists('a', ...holdKeys)).to.equal(0);
    });

    it(`written by ${first} excludes and wakes a writer in ${other}`, () =>
      expectExclusionAndWake(world.redis, [world[first], world[other]], 'a', WRITE));

    it(`wakes a writer in ${other} when the last reader in ${first} leaves`, async () => {
      const reader = await world[first].tryLock('a', READ);
      const wait = () => world[other].tryLock('a', { ...WRITE, waitMs: WAIT_MS });
      await woken(await asleep(world.redis, wait), () => reader!.unlock());
    });

    it(`wakes every reader in ${other} when the writer in ${first} leaves`, async () => {
      const writer = await world[first].tryLock('a', WRITE);
      expect(await world[other].tryLock('a', READ)).to.equal(null);
      const read = () => world[other].tryLock('a', { ...READ, waitMs: WAIT_MS });
      // Of Node's waiters, only the first asks a second time.
      const refusals = other === 'node' ? 4 : 6;
      const waiters = await asleep(world.redis, () => Promise.all([1, 2, 3].map(read)), refusals);
      expect(await woken(waiters, () => writer!.unlock())).to.not.include(null);
    });

    it(`is freed by a release in ${other} once the lease of a reader in ${first} has ended`, async () => {
      const staying = await world[other].tryLock('a', READ);
      await world[first].tryLock('a', { ...READ, leaseMs: 200 });
      await until(async () => (await world.redis.keys('{a}:*')).length === 1);
      await staying!.unlock();
      expect(await world.redis.exists('a')).to.equal(0);
    });
  }

  it('is downgraded by Node, letting in Java readers and no Java writer', async () => {
    const write = await world.locker.lock('a', { mode: 'write' });
    const read = await world.locker.lock('a', { mode: 'read', owner: write });
    expect(await world.java.tryLock('a', READ)).to.equal(null);
    await write.unlock();
    expect(await (await world.java.tryLock('a', READ))!.unlock()).to.equal(true);
    expect(await world.java.tryLock('a', WRITE)).to.equal(null);
    expect(await read.unlock()).to.equal(true);
    expect(await world.java.tryLock('a', WRITE)).to.not.equal(null);
  });

  it('is downgraded by Java, letting in Node readers and no Node writer', async () => {
    const thread = world.redisson.newThread();
    await thread.tryLock('a', WRITE);
    await thread.tryLock('a', READ);
    expect(await world.node.tryLock('a', READ)).to.equal(null);
    await thread.unlock('a', 'write');
    expect(await (await world.node.tryLock('a', READ))!.unlock()).to.equal(true);
    expect(await world.node.tryLock('a', WRITE)).to.equal(null);
    await thread.unlock('a', 'read');
    expect(await world.node.tryLock('a', WRITE)).to.not.equal(null);
  });

  it("keeps each side's watchdog holds past their TTL", async () => {
    const holds = DIRECTIONS.flatMap(([holder, other]) =>
      [READ, WRITE].map(async ({ kind }) => {
        const name = `${holder}-${kind}`;
        const held = await world[holder].tryLock(name, { kind, leaseMs: -1 });
        const waitMs = WATCHDOG_MS + 500;
        expect(await world[other].tryLock(name, { ...WRITE, waitMs }), name).to.equal(null);
        // A reader's release deletes the hash unless the other reader's hold key is alive.
        await (await world[other].tryLock(name, READ))?.unlock();
        expect(await held!.unlock(), name).to.equal(true);
      }),
    );
    await Promise.all(holds);
  });

  describe('as the docs warn', () => {
    for (const terms of [READ, WRITE]) {
      it(`lets a Java ${terms.kind} past a plain holder, which Node does not`, async () => {
        await world.locker.lock('a');
        expect(await world.node.tryLock('a', terms)).to.equal(null);
        expect(await world.java.tryLock('a', terms)).to.not.equal(null);
      });
    }

    it("has a Node reader's fixed lease cut short by a Java reader's renewal", async () => {
      await world.node.tryLock('a', READ);
      const renewed = await world.java.tryLock('a', { ...READ, leaseMs: -1 });
      await until(async () => (await world.redis.pttl('a')) <= WATCHDOG_MS);
      await renewed!.unlock();
      // Redisson 3 has shortened Node's hold key too, so its release cannot restore the TTL.
      const isRestored = (await world.redis.pttl('a')) > WATCHDOG_MS;
      expect(isRestored).to.equal(world.version === NEWEST);
    });
  });
});
