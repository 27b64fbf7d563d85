import { expect } from 'chai';
import { expectExclusionAndWake, expectTurnsOnHotKey } from './support/cases.js';
import { DIRECTIONS } from './support/sides.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion, type World } from './support/world.js';

/** The returned function resolves with all that was published before it was called. */
async function overhear(world: World) {
  const listener = world.server.client();
  const heard: string[][] = [];
  listener.on('pmessage', (_, channel, message) => heard.push([channel, message]));
  await listener.psubscribe('*');
  return () => listener.quit().then(() => heard);
}

describeEachVersion('a waiter', (world) => {
  for (const [holder, other] of DIRECTIONS) {
    const wait = () => world[other].tryLock('a', { waitMs: WAIT_MS });

    it(`in ${other} is woken by a release in ${holder}`, async () => {
      const heard = await overhear(world);
      await expectExclusionAndWake(world.redis, [world[holder], world[other]], 'a');
      const release = ['redisson_lock__channel:{a}', '0'];
      expect(await heard()).to.deep.equal([release, release]);
    });

    it(`in ${other} is woken by a force unlock in ${holder}`, async () => {
      await world[holder].tryLock('a');
      await woken(await asleep(world.redis, wait), () => world[holder].forceUnlock('a'));
    });

    it(`in ${other} gets the key when a lease of ${holder} ends, with no message`, async () => {
      const heard = await overhear(world);
      const askedAt = performance.now();
      await world[holder].tryLock('a', { leaseMs: 400 });
      expect(await wait()).to.not.equal(null);
      expect(performance.now() - askedAt).to.be.at.least(399);
      expect(await heard()).to.deep.equal([]);
    });
  }

  it('in java gets its turn on a key that Node keeps hot with hand-offs', async function () {
    this.timeout(5 * WAIT_MS);
    await expectTurnsOnHotKey(world.locker, world.java, 'hot');
  });
});
