import { expect } from 'chai';
import { rejection } from '../support/wait.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

const MINUTE = { expireTime: 60_000 };

describeEachVersion('a hold', (world) => {
  it('keeps Java out after its locker has closed, and wakes Java when it ends', async () => {
    const first = world.newLocker();
    const token = await first.hold(['a', 'b'], MINUTE);
    await first.close({ force: true });
    expect(await world.java.tryLock('b')).to.equal(null);
    const waiter = await asleep(world.redis, () => world.java.tryLock('a', { waitMs: WAIT_MS }));
    const hold = await world.locker.resume(token);
    await woken(waiter, async () => expect(await hold!.unlock()).to.equal(true));
  });

  it("is refused by Java's lock, and then takes no key", async () => {
    await world.java.tryLock('b');
    const error = await rejection(world.locker.hold(['a', 'b'], MINUTE));
    expect(error).to.include({ code: 'LOCK_BUSY', busyKey: 'b' });
    expect(await world.redis.exists('a')).to.equal(0);
  });

  it('can be forced by Java, whose own lock its token then cannot touch', async () => {
    const token = await world.locker.hold('a', MINUTE);
    const hold = (await world.locker.resume(token))!;
    expect(await world.java.forceUnlock('a')).to.equal(true);
    const javas = (await world.java.tryLock('a'))!;
    expect(await rejection(hold.extend(600_000))).to.include({ code: 'LOCK_LOST' });
    expect([await hold.unlock(), await world.locker.resume(token)]).to.eql([false, null]);
    expect(await javas.unlock()).to.equal(true);
  });
});
