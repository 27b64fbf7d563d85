import { expect } from 'chai';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { aborted, rejection, until } from '../support/wait.js';

export const MINUTE = { expireTime: 60_000 };
export const SEATS = ['seat:A1', 'seat:A2', 'seat:A3'];

/** Call in a suite. What a hold does on every store. In memory, one locker is both instances. */
export function holdContract(store: () => LockerOptions) {
  let here: Locker;
  let there: Locker;
  let losses: unknown[];
  beforeEach(() => {
    losses = [];
    const open = () =>
      createLocker({ ...store(), sysCode: 'shop' }).on('lost', (event) => losses.push(event));
    here = open();
    there = store().store ? here : open();
  });
  afterEach(async () => {
    if (here !== there) for (const seat of SEATS) await there.forceUnlock(seat);
    await Promise.all([here.close(), there.close()]);
    expect(losses).to.eql([]);
  });
  const leases = () => Promise.all(SEATS.map(async (s) => (await there.inspect(s))?.remainingMs));

  for (const [kind, options] of Object.entries({ plain: {}, write: { mode: 'write' } } as const)) {
    it(`lets another instance extend and unlock a ${kind} hold`, async () => {
      const token = await here.hold(SEATS, { ...MINUTE, ...options });
      expect(token).to.match(/^[\w-]+$/);
      expect(await there.tryLock('seat:A2', options)).to.equal(null);
      const hold = (await there.resume(token))!;
      expect(hold.keys).to.eql(SEATS.map((seat) => `shop:RedisLock:${seat}`));
      await hold.extend(600_000);
      await hold.extend(1);
      for (const ms of await leases()) expect(ms).to.be.within(500_000, 600_000);
      expect([await hold.unlock(), await hold.unlock()]).to.eql([true, false]);
      expect(await leases()).to.eql([undefined, undefined, undefined]);
      expect([await here.resume(token), hold.signal.aborted]).to.eql([null, false]);
    });
  }

  it('takes all keys or none, and names the busy one', async () => {
    await there.hold('seat:A2', MINUTE);
    const error = await rejection(here.hold(SEATS, MINUTE));
    expect(error).to.include({ code: 'LOCK_BUSY', busyKey: 'shop:RedisLock:seat:A2' });
    expect((await leases()).map(Boolean)).to.eql([false, true, false]);
  });

  it('gives one of many simultaneous calls the keys', async () => {
    const calls = Array.from({ length: 20 }, (_, n) => (n % 2 ? here : there).hold(SEATS, MINUTE));
    const granted = (await Promise.allSettled(calls)).filter(({ status }) => status !== 'rejected');
    expect(granted).to.have.length(1);
  });

  it('can wait for its keys, and wakes a waiter when it ends', async () => {
    const first = await here.hold('seat:A2', MINUTE);
    const waiting = there.hold(SEATS, { ...MINUTE, timeOut: 15_000 });
    await until(() => here.inspect('seat:A1'));
    await (await here.resume(first))!.unlock();
    expect(await (await here.resume(await waiting))!.unlock()).to.equal(true);
  });

  it('ends by itself, after which its handles cannot touch the next holder', async () => {
    const token = await here.hold('seat:A1', { expireTime: 1500 });
    const handles = await Promise.all([1, 2, 3].map(() => there.resume(token)));
    expect(await aborted(handles[0]!.signal)).to.include({ code: 'LOCK_LOST' });
    const next = await here.hold('seat:A1', { ...MINUTE, timeOut: 10_000 });
    expect(await rejection(handles[1]!.extend(600_000))).to.include({ code: 'LOCK_LOST' });
    expect([await handles[2]!.unlock(), await there.resume(token)]).to.eql([false, null]);
    expect((await leases())[0]).to.be.within(1, 60_000);
    expect(await there.resume(next)).not.to.equal(null);
  });

  it('has ended once one of its keys is gone, and an earlier handle frees the rest', async () => {
    const token = await here.hold(SEATS, MINUTE);
    const hold = (await there.resume(token))!;
    await here.forceUnlock('seat:A2');
    expect(await here.resume(token)).to.equal(null);
    expect([await hold.unlock(), hold.signal.aborted]).to.eql([false, true]);
    expect(await leases()).to.eql([undefined, undefined, undefined]);
  });

  it('frees the rest when extend finds one of its keys gone', async () => {
    const hold = (await there.resume(await here.hold(SEATS, MINUTE)))!;
    await here.forceUnlock('seat:A2');
    expect(await rejection(hold.extend(3_600_000))).to.include({ code: 'LOCK_LOST' });
    expect(await leases()).to.eql([undefined, undefined, undefined]);
    expect([hold.signal.aborted, await hold.unlock()]).to.eql([true, false]);
  });

  it('gives each resumption a higher fencing token', async () => {
    const before = await here.withLock('seat:A1', (lock) => lock.fencingToken!, { fencing: true });
    const token = await here.hold('seat:A1', { ...MINUTE, fencing: true });
    const [first, second] = [await there.resume(token), await here.resume(token)];
    expect(first!.fencingToken).to.be.above(before).and.below(second!.fencingToken!);
  });

  it('is neither waited for nor freed by the close of a locker that took and resumed it', async () => {
    const token = await here.hold(SEATS, MINUTE);
    const hold = (await here.resume(token))!;
    await here.close({ drainMs: 600_000, force: true });
    expect(await rejection(here.resume(token))).to.include({ code: 'LOCK_CLOSED' });
    expect(await hold.unlock()).to.equal(true);
  });

  it('shows the application a full Redis key, which inspect and forceUnlock take', async () => {
    const [key] = (await there.resume(await here.hold('seat:A1', MINUTE)))!.keys;
    expect(await there.inspect(key!)).to.include({ kind: 'plain' });
    expect([await there.forceUnlock(key!), await there.inspect('seat:A1')]).to.eql([true, null]);
  });
}
