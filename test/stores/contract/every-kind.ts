import { once } from 'node:events';
import { expect } from 'chai';
import type { ManualOptions } from '../../../src/index.js';
import { aborted, rejection, until } from '../../support/wait.js';
import { nextTurn, PATIENT, startWaiting, type Instances } from './harness.js';

/** What holds for a lock of any kind. */
export function everyKind(instances: Instances, holder: ManualOptions, rival: ManualOptions) {
  it('excludes a rival on any instance until it is released', async () => {
    const [here, there] = instances();
    const lock = await here.lock('k', holder);
    expect(await here.tryLock('k', rival)).to.equal(null);
    expect(await rejection(there.lock('k', rival))).to.include({ code: 'LOCK_BUSY', status: 429 });
    expect(await there.tryLock('other', rival)).to.not.equal(null);
    expect([await lock.unlock(), await lock.unlock()]).to.deep.equal([true, false]);
    expect(await here.inspect('k')).to.equal(null);
    expect(await there.tryLock('k', rival)).to.not.equal(null);
  });

  it('gives a waiter the key at the release, with a full lease of its own', async () => {
    const [here, there] = instances();
    for (const locker of [there, here]) {
      const lock = await here.lock('k', { ...holder, expireTime: 20_000 });
      const before = await here.inspect('k');
      const { granted } = await startWaiting(locker, 'k', rival);
      await lock.unlock();
      const next = await granted;
      const after = await here.inspect('k');
      expect(after!.holders).to.have.length(1);
      expect(after!.holders).to.not.deep.equal(before!.holders);
      expect(after!.remainingMs).to.be.within(1_780_000, 1_800_000);
      expect(await next.unlock()).to.equal(true);
    }
  });

  it('refuses a waiter whose time is up, and not before', async () => {
    const [here, there] = instances();
    await here.lock('k', holder);
    const busy = once(there, 'busy');
    expect(await there.tryLock('k', { ...rival, timeOut: 20 })).to.equal(null);
    expect((await busy)[0].waitedMs).to.be.at.least(20);
  });

  it('tells a holder of its expiry before a waiter gets the key, which it cannot free', async () => {
    const [here, there] = instances();
    const lock = await here.lock('k', { ...holder, expireTime: 100 });
    const { signal } = lock;
    const next = await there.lock('k', { ...rival, ...PATIENT });
    expect(signal.reason).to.include({ code: 'LOCK_LOST' });
    expect(await lock.unlock()).to.equal(false);
    expect(await rejection(lock.extend(1000))).to.equal(signal.reason);
    expect(await next.unlock()).to.equal(true);
  });

  it('is renewed by the watchdog, which notices a forced unlock and does not undo it', async () => {
    const [here, there] = instances({ watchdogTimeout: 450 });
    const lock = await here.lock('k', { ...holder, expireTime: -1 });
    expect(await there.tryLock('k', { ...rival, timeOut: 500 })).to.equal(null);
    expect(lock.signal.aborted).to.equal(false);
    expect((await there.inspect('k'))!.remainingMs).to.be.within(1, 450);
    expect(await there.forceUnlock('k')).to.equal(true);
    expect((await aborted(lock.signal)).message).to.contain('deleted');
    expect(await there.inspect('k')).to.equal(null);
  });

  it('is extended, and never shortened', async () => {
    const [here] = instances();
    const lock = await here.lock('k', { ...holder, expireTime: 20_000 });
    await lock.extend(90_000);
    await lock.extend(5);
    expect((await here.inspect('k'))!.remainingMs).to.be.within(70_000, 90_000);
  });

  it('is forced open for a waiter, and its holder learns that at the release', async () => {
    const [here, there] = instances();
    const lock = await here.lock('k', holder);
    const { granted } = await startWaiting(there, 'k', rival);
    expect(await here.forceUnlock('k')).to.equal(true);
    const next = await granted;
    expect(await lock.unlock()).to.equal(false);
    expect(lock.signal.reason).to.include({ code: 'LOCK_LOST' });
    expect(await next.unlock()).to.equal(true);
    expect(await here.forceUnlock('k')).to.equal(false);
  });

  it('leaves nothing behind for a wait that is cancelled, even as it is granted', async () => {
    const [here] = instances();
    const lock = await here.lock('k', holder);
    const controller = new AbortController();
    const { granted } = await startWaiting(here, 'k', { ...rival, signal: controller.signal });
    const released = lock.unlock();
    controller.abort('changed my mind');
    expect(await rejection(granted)).to.equal('changed my mind');
    await released;
    await until(async () => (await here.inspect('k')) === null);
  });

  it('loses no update under contention from both instances', async () => {
    let counter = 0;
    const increment = async () => {
      const seen = counter;
      await nextTurn();
      counter = seen + 1;
    };
    const exclusive = holder.mode ? ({ mode: 'write' } as const) : holder;
    const workers = instances().flatMap((locker) =>
      Array.from({ length: 10 }, async () => {
        for (let i = 0; i < 5; i++)
          await locker.withLock('k', increment, { ...exclusive, ...PATIENT });
      }),
    );
    await Promise.all(workers);
    expect(counter).to.equal(100);
  });

  it('takes any text as a key', async () => {
    const [here, there] = instances();
    for (const key of ['订单:🛒', 'a{b}c', 'a b\r\n"\\\0', '%d*[', 'x'.repeat(1024)]) {
      const lock = await here.lock(key, holder);
      expect(await there.tryLock(key, rival)).to.equal(null);
      expect(await lock.unlock()).to.equal(true);
    }
  });
}
