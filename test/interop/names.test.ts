import { expect } from 'chai';
import { expectExclusionAndWake } from './support/cases.js';
import { DIRECTIONS, javaSide, nodeSide, type Side } from './support/sides.js';
import { describeEachVersion } from './support/world.js';

const NAMES = ['a:b', 'a{b}c', '订单:é🔒', 'lock4j:order#42.7', 'a{b', 'a{}b', 'a}b'];

describeEachVersion('a name', (world) => {
  async function expectBothWays(sides: Record<'node' | 'java', Side>, name: string) {
    for (const [holder, other] of DIRECTIONS) {
      await expectExclusionAndWake(world.redis, [sides[holder], sides[other]], name);
    }
  }

  for (const name of NAMES) {
    it(`such as ${name} excludes and wakes in both directions`, () => expectBothWays(world, name));
  }

  it("under Java's nameMapper meets the same name under an ioredis keyPrefix", async () => {
    const mapped = await world.connect(world.jvm, 'app:');
    world.afterTest(mapped.disconnect);
    const locker = world.newLocker({ redis: world.server.client({ keyPrefix: 'app:' }) });
    await expectBothWays({ node: nodeSide(locker), java: javaSide(mapped) }, 'x');
    await mapped.newThread().tryLock('x');
    expect(await world.redis.exists('app:x')).to.equal(1);
  });

  it("of Java's manual lock is met with an empty namespace", async () => {
    const locker = world.newLocker({ sysCode: 'shop', defaults: {} });
    await world.java.tryLock('shop:order:42');
    expect(await locker.tryLock('order:42', { namespace: '' })).to.equal(null);
    expect(await locker.tryLock('order:42')).to.not.equal(null);
  });

  it('of lock4j is met with its prefix as the namespace', async () => {
    await world.java.tryLock('lock4j:order#42.7');
    expect(await world.locker.tryLock('order#42.7', { namespace: 'lock4j' })).to.equal(null);
  });
});
