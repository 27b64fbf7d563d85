import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { isUnreachable } from '../../src/errors.js';
import { rejection } from '../support/wait.js';
import { delayReplies, memoryLocker, track, withFakeClock } from './in-memory.js';

const PATIENT = { timeOut: 600_000 };
const work = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

describe('the order of waiters', () => {
  const clock = withFakeClock();

  const exclusive = { plain: {}, write: { mode: 'write' }, permits: { permits: 1 } } as const;
  for (const [kind, options] of Object.entries(exclusive)) {
    it(`holds for a ${kind} key that is released between two calls`, async () => {
      const locker = memoryLocker({ defaults: { ...options, ...PATIENT } });
      const holder = await locker.lock('k');
      const order: string[] = [];
      await Promise.all([
        locker.withLock('k', () => order.push('first')),
        holder.unlock(),
        locker.withLock('k', () => order.push('second')),
      ]);
      expect(order).to.eql(['first', 'second']);
    });
  }

  it('is that of arrival, whenever they come and however long they work', async () => {
    const calls = fc.array(fc.record({ gap: fc.nat(3), ms: fc.nat(400) }), { maxLength: 25 });
    const property = fc.asyncProperty(calls, async (each) => {
      const locker = memoryLocker({ defaults: PATIENT });
      const order: number[] = [];
      for (const [place, { gap, ms }] of each.entries()) {
        if (gap > 0) await clock.pass(gap * 100);
        void locker.withLock('k', () => order.push(place) && ms && work(ms));
      }
      await clock.pass(20_000);
      expect(order).to.eql([...each.keys()]);
    });
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });

  it('is that of arrival too when calls come while a first claim is on its way', async () => {
    const calls = fc.array(fc.record({ gap: fc.nat(12), ms: fc.nat(12) }), { maxLength: 12 });
    const property = fc.asyncProperty(calls, fc.nat(15), async (each, heldMs) => {
      const locker = memoryLocker({ defaults: PATIENT });
      const holder = await locker.lock('k');
      delayReplies(locker, 5);
      setTimeout(() => holder.unlock(), heldMs);
      const order: number[] = [];
      for (const [place, { gap, ms }] of each.entries()) {
        if (gap > 0) await clock.pass(gap);
        void locker.withLock('k', () => order.push(place) && ms && work(ms));
      }
      // This is less than the time between two polls, so no release may be missed.
      await clock.pass(500);
      expect([order, clock.timers()]).to.eql([[...each.keys()], 0]);
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('passes over a first caller that was cancelled while its claim was on its way', async () => {
    const locker = memoryLocker({ defaults: PATIENT });
    delayReplies(locker, 5);
    const controller = new AbortController();
    const first = track(locker.lock('k', { signal: controller.signal }));
    controller.abort('stop');
    const second = track(locker.withLock('k', () => {}));
    await clock.pass(30);
    expect([first.state, second.state, clock.timers()]).to.eql(['stop', 'granted', 0]);
  });

  /** How many of 50 queued writers run before a reader, who waits in a queue of its own. */
  async function writersBeforeReader(workMs: number) {
    const locker = memoryLocker({ defaults: PATIENT });
    let writers = 0;
    for (let i = 0; i < 50; i++) {
      void locker.withLock('k', () => (writers++, work(workMs)), { mode: 'write' });
    }
    await clock.pass(0);
    const reader = locker.withLock('k', () => writers, { mode: 'read' });
    await clock.pass(60_000);
    return reader;
  }

  it('lets another queue in after eight hand-offs in a row', async () => {
    expect(await writersBeforeReader(1)).to.equal(9);
  });

  it('lets another queue in after a second of hand-offs', async () => {
    expect(await writersBeforeReader(600)).to.equal(2);
  });

  it('keeps the process alive for a waiter whose time ends during a head start', async () => {
    const locker = memoryLocker({ defaults: { mode: 'write' } });
    const holder = await locker.lock('k');
    void locker.withLock('k', () => {}, { mode: 'read', timeOut: 1102 }).catch(() => {});
    const waiter = track(locker.withLock('k', () => {}, { timeOut: 1105 }));
    await clock.pass(1100);
    // In the shared sandbox, a later sinon.restore() would bring the fake setTimeout back.
    const timers = sinon.createSandbox().spy(globalThis, 'setTimeout');
    await holder.unlock();
    timers.restore();
    await clock.pass(10);
    expect(waiter.state).to.equal('pending');
    const headStart = timers.getCalls().find(({ args }) => args[1] === 40)!;
    expect(headStart.returnValue.hasRef()).to.equal(true);
    await clock.pass(30);
    expect(waiter.state).to.equal('granted');
  });

  it('needs no poll to notice a key that someone else has freed', async () => {
    const locker = memoryLocker();
    await locker.lock('k');
    const waiter = track(locker.lock('k', PATIENT));
    await clock.pass(10);
    await locker.forceUnlock('k');
    await clock.pass(0);
    expect(waiter.state).to.equal('granted');
  });
});

describe('a call that waits for several keys', () => {
  const clock = withFakeClock();
  const cart = { timeOut: 10_000, expireTime: 1000 };

  it('is served in its turn behind a queue that outlasts its lease', async () => {
    const locker = memoryLocker();
    const order: string[] = [];
    const single = (name: string) =>
      void locker.withLock('sku:m', () => (order.push(name), work(100)), cart);
    for (let i = 0; i < 15; i++) single('earlier');
    void locker.withLock(['sku:a', 'sku:m'], () => order.push('cart'), cart);
    for (let i = 0; i < 20; i++) {
      await clock.pass(100);
      single('later');
    }
    await clock.pass(5000);
    expect(order.indexOf('cart')).to.equal(15);
  });

  it("earns no 'proceed' if its time ends while it gives its keys back after a refusal", async () => {
    const locker = memoryLocker({ redisTimeout: 1000 }).on('unavailable', () => {});
    await locker.lock('b');
    delayReplies(locker, 400);
    const failed = rejection(locker.lock(['a', 'b']));
    await clock.pass(1100);
    expect(await failed).to.include({ code: 'LOCK_UNAVAILABLE' });
    expect(isUnreachable(await failed)).to.equal(false);
  });

  it('has the whole lease on every key, from the grant on', async () => {
    const locker = memoryLocker();
    const blocker = await locker.lock('b');
    const granted = locker.lock(['a', 'b'], cart);
    await clock.pass(1600);
    await blocker.unlock();
    const { signal } = await granted;
    for (const key of 'ab') expect((await locker.inspect(key))!.remainingMs).to.equal(1000);
    await clock.pass(980);
    expect(signal.aborted).to.equal(false);
    await clock.pass(20);
    expect([signal.aborted, await locker.inspect('a')]).to.eql([true, null]);
  });
});
