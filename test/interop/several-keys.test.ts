import { expect } from 'chai';
import { OLDEST } from './support/build.js';
import { DIRECTIONS } from './support/sides.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

const NAMES = ['a', 'b', 'c'];
const MULTI = { kind: 'multi' } as const;

describeEachVersion('several keys', (world) => {
  for (const [holder, other] of DIRECTIONS) {
    it(`are refused to ${other}, and left free, when ${holder} has one of them`, async () => {
      await world[holder].tryLock('b');
      expect(await world[other].tryLock(NAMES, MULTI)).to.equal(null);
      expect(await world.redis.exists('a', 'c')).to.equal(0);
    });

    it(`held by ${holder} each refuse ${other}`, async () => {
      const held = await world[holder].tryLock(NAMES, MULTI);
      for (const name of NAMES) expect(await world[other].tryLock(name)).to.equal(null);
      await held!.unlock();
      expect(await world.redis.exists(NAMES)).to.equal(0);
    });

    it(`go to a waiter in ${other} when ${holder} releases the missing one`, async () => {
      const held = await world[holder].tryLock('b');
      const wait = () => world[other].tryLock(NAMES, { ...MULTI, waitMs: WAIT_MS });
      // Node also reads the TTL of the free key that it takes first.
      await woken(await asleep(world.redis, wait, other === 'node' ? 3 : 2), () => held!.unlock());
      expect(await world.redis.exists(NAMES)).to.equal(3);
    });
  }

  it('are held by a MultiLock with a wait of 0 and a lease only after Redisson 3.16', async () => {
    // Redisson 3.16 takes the members for twice the wait, and may still report success.
    await world.java.tryLock(['a'], { ...MULTI, waitMs: 0 });
    expect(await world.redis.exists('a')).to.equal(world.version === OLDEST ? 0 : 1);
  });

  it('never deadlock when Java sorts them, whatever order Node is given', async () => {
    const callers = [
      { side: world.java, names: NAMES },
      { side: world.node, names: NAMES.toReversed() },
    ];
    await Promise.all(
      callers.map(async ({ side, names }) => {
        for (let round = 0; round < 30; round++) {
          const held = await side.tryLock(names, { ...MULTI, waitMs: WAIT_MS });
          expect(await held?.unlock()).to.equal(true);
        }
      }),
    );
  });
});
