import { expect } from 'chai';
import { OLDEST, VERSIONS } from './support/build.js';
import { expectExclusionAndWake } from './support/cases.js';
import { DIRECTIONS } from './support/sides.js';
import { WAIT_MS } from './support/waking.js';
import { describeEachVersion, type World } from './support/world.js';

const FENCED = { kind: 'fenced' } as const;

function fencedLock(world: World) {
  for (const [holder, other] of DIRECTIONS) {
    it(`of ${holder} excludes and wakes ${other}`, () =>
      expectExclusionAndWake(world.redis, [world[holder], world[other]], 'a', FENCED));

    it(`of ${holder} gets no higher token for a plain lock or a refusal of ${other}`, async () => {
      const first = await world[holder].tryLock('a', FENCED);
      expect(await world[other].tryLock('a', FENCED)).to.equal(null);
      await first!.unlock();
      const plain = await world[other].tryLock('a');
      expect(await world[holder].tryLock('a', FENCED)).to.equal(null);
      await plain!.unlock();
      const second = await world[holder].tryLock('a', FENCED);
      expect([first!.token, second!.token]).to.deep.equal([1, 2]);
    });
  }

  it('draws from one counter while both sides compete', async () => {
    const tokens: unknown[] = [];
    const callers = [world.node, world.node, world.node, world.java, world.java];
    await Promise.all(
      callers.map(async (side) => {
        for (let round = 0; round < 20; round++) {
          const held = await side.tryLock('a', { ...FENCED, waitMs: WAIT_MS });
          tokens.push(held!.token);
          await held!.unlock();
        }
      }),
    );
    expect(tokens).to.deep.equal(Array.from({ length: 100 }, (_, index) => index + 1));
    expect(await world.redis.get('redisson_lock_token:{a}')).to.equal('100');
  });

  it('gets a new token on re-entry in Java, and keeps its token in Node', async () => {
    const thread = world.redisson.newThread();
    expect(await thread.tryLockAndGetToken('a')).to.equal(1);
    expect(await thread.tryLockAndGetToken('a')).to.equal(2);
    await thread.unlock('a', 'fenced');
    await thread.unlock('a', 'fenced');
    const outer = await world.locker.lock('a', { fencing: true });
    const inner = await world.locker.lock('a', { fencing: true, owner: outer });
    expect([outer.fencingToken, inner.fencingToken]).to.deep.equal([3, 3]);
  });

  it('of Java is inspected as a plain one, and its counter survives forceUnlock', async () => {
    await world.java.tryLock('a', FENCED);
    expect(await world.locker.inspect('a')).to.include({ kind: 'plain' });
    expect(await world.locker.forceUnlock('a')).to.equal(true);
    expect((await world.java.tryLock('a', FENCED))!.token).to.equal(2);
  });
}

const withFencedLock = VERSIONS.filter((version) => version !== OLDEST);
describeEachVersion('a fenced lock', fencedLock, withFencedLock);
