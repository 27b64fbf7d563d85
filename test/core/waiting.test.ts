import { getEventListeners } from 'node:events';
import { expect } from 'chai';
import { delayReplies, memoryLocker, track, withFakeClock } from './in-memory.js';

describe('waiting', () => {
  const clock = withFakeClock();

  it('serves waiters in the order of their arrival, and leaves no timer', async () => {
    const locker = memoryLocker();
    const order: number[] = [];
    const turns = Array.from({ length: 30 }, (_, i) =>
      locker.withLock('k', () => order.push(i), { timeOut: 1000 }),
    );
    await Promise.all(turns);
    expect(order).to.deep.equal([...turns.keys()]);
    expect(clock.timers()).to.equal(0);
  });

  it('sets no timer for a free key, and refuses with a first reply that comes too late', async () => {
    const locker = memoryLocker();
    await locker.lock('taken');
    delayReplies(locker, 50);
    const before = clock.timers();
    const calls = ['free', 'taken'].map((key) => track(locker.lock(key, { timeOut: 10 })));
    await clock.pass(1);
    expect(clock.timers() - before, 'one timer for each delayed reply').to.equal(2);
    await clock.pass(49);
    expect(calls.map(({ state }) => state)).to.eql(['granted', 'LOCK_BUSY']);
  });

  it('gives each retry the whole timeOut, with sleepMills between, and one busy event', async () => {
    const locker = memoryLocker();
    const waits: number[] = [];
    locker.on('busy', ({ waitedMs }) => waits.push(waitedMs));
    await locker.lock('k');
    const waiter = track(
      locker.lock('k', { timeOut: 2, timeUnit: 'seconds', retryTimes: 2, sleepMills: 30 }),
    );
    await clock.pass(6059);
    expect(waiter.state).to.equal('pending');
    await clock.pass(1);
    expect([waiter.state, waits]).to.deep.equal(['LOCK_BUSY', [6060]]);
  });

  it('retries every 100 ms by default', async () => {
    const locker = memoryLocker();
    await locker.lock('k', { expireTime: 150 });
    const waiter = track(locker.lock('k', { retryTimes: 2 }));
    await clock.pass(199);
    expect(waiter.state).to.equal('pending');
    await clock.pass(1);
    expect(waiter.state).to.equal('granted');
  });

  it('covers several keys with one wait', async () => {
    const locker = memoryLocker();
    await locker.lock('a', { expireTime: 600 });
    await locker.lock('b', { expireTime: 1200 });
    const waiter = track(locker.lock(['a', 'b'], { timeOut: 1000 }));
    await clock.pass(1000);
    expect(waiter.state).to.equal('LOCK_BUSY');
    expect(await locker.inspect('a')).to.equal(null);
  });

  it('does not turn a waiter away from a free key while others have their head start', async () => {
    const locker = memoryLocker();
    const lock = await locker.lock('k');
    const waiter = track(locker.lock('k', { timeOut: 1510 }));
    const reader = track(locker.withLock('k', () => {}, { mode: 'read', timeOut: 5000 }));
    await clock.pass(1500);
    await lock.unlock();
    await clock.pass(50);
    expect([reader.state, waiter.state]).to.deep.equal(['granted', 'granted']);
  });

  it("looks again at the holder's expiry", async () => {
    const locker = memoryLocker();
    await locker.lock('k', { expireTime: 300 });
    const waiter = track(locker.lock('k', { timeOut: 5000 }));
    await clock.pass(302);
    expect(waiter.state).to.equal('granted');
  });

  it('refuses one waiter too many at once and without retries, whatever its kind', async () => {
    const locker = memoryLocker({ defaults: { timeOut: 1000, maxWaiters: 2, retryTimes: 5 } });
    await locker.lock('k');
    const waiters = [{}, { mode: 'read' as const }, {}, { permits: 2 }].map((kind) =>
      track(locker.lock('k', kind)),
    );
    await clock.pass(0);
    expect(waiters.map(({ state }) => state)).to.deep.equal([
      'pending',
      'pending',
      'LOCK_BUSY',
      'LOCK_BUSY',
    ]);
  });

  for (const [phase, options] of [
    ['a wait', { timeOut: 1000 }],
    ['the pause between retries', { retryTimes: 3 }],
  ] as const) {
    it(`ends ${phase} with the signal's reason, and gives back the keys so far`, async () => {
      const locker = memoryLocker();
      const lock = await locker.lock('b');
      const controller = new AbortController();
      const waiter = track(locker.tryLock(['a', 'b'], { ...options, signal: controller.signal }));
      await clock.pass(10);
      controller.abort('stop');
      await clock.pass(0);
      await lock.unlock();
      expect([waiter.state, await locker.inspect('a'), clock.timers()]).to.deep.equal([
        'stop',
        null,
        0,
      ]);
    });
  }

  it('takes nothing for a signal that has aborted, and lets go of one after the grant', async () => {
    const locker = memoryLocker();
    const refused = track(locker.lock('k', { signal: AbortSignal.abort('stop') }));
    const controller = new AbortController();
    const lock = await locker.lock('k', { signal: controller.signal });
    expect(getEventListeners(controller.signal, 'abort')).to.deep.equal([]);
    controller.abort();
    expect([refused.state, lock.signal.aborted, await lock.unlock()]).to.deep.equal([
      'stop',
      false,
      true,
    ]);
  });
});
