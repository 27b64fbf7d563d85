import { expect } from 'chai';
import { onRedis } from '../stores/on-redis.js';
import { describeWithRedis } from '../support/redis-server.js';
import { storedKeys } from '../support/stored.js';
import { gate, rejection, until } from '../support/wait.js';
import { memoryLocker, track, withFakeClock } from './in-memory.js';

describe('close', () => {
  const clock = withFakeClock();

  it('ends waiters, refuses new locks, and resolves when the last holder is done', async () => {
    const locker = memoryLocker({ reentrant: true });
    const work = gate();
    const holder = locker.withLock('k', () =>
      work.opened.then(() => locker.withLock('k', () => 'nested')),
    );
    const waiters = [{ timeOut: 1000 }, { retryTimes: 9 }].map((options) =>
      track(locker.lock('k', options)),
    );
    await clock.pass(1);
    const closing = track(locker.close());
    expect(await rejection(locker.tryLock('other'))).to.include({
      code: 'LOCK_CLOSED',
      status: 503,
    });
    await clock.pass(1);
    expect([closing, ...waiters].map(({ state }) => state)).to.deep.equal([
      'pending',
      'LOCK_CLOSED',
      'LOCK_CLOSED',
    ]);
    work.open();
    expect(await holder).to.equal('nested');
    await locker.close();
    expect(clock.timers()).to.equal(0);
    expect(await rejection(locker.inspect('k'))).to.include({ code: 'LOCK_CLOSED' });
  });

  it('lets a second call cut the drain short', async () => {
    const locker = memoryLocker();
    const { signal } = await locker.lock('k');
    const calls = [locker.close(), locker.close({ drainMs: 10, force: true })].map(track);
    await clock.pass(10);
    expect([signal.aborted, ...calls.map(({ state }) => state)]).to.deep.equal([
      true,
      'granted',
      'granted',
    ]);
  });

  it('aborts a holder after five seconds', async () => {
    const locker = memoryLocker();
    const { signal } = await locker.lock('k', { expireTime: -1 });
    const closing = locker.close();
    await clock.pass(4999);
    expect(signal.aborted).to.equal(false);
    await clock.pass(1);
    await closing;
    expect([signal.reason.code, clock.timers()]).to.deep.equal(['LOCK_LOST', 0]);
  });
});

describeWithRedis('close on Redis', () => {
  const redis = onRedis();

  it("leaves a holder's key to expire, unless forced, and the application's client open", async () => {
    const client = redis.server.client();
    for (const force of [false, true]) {
      const locker = await redis.locker({ redis: client });
      await locker.lock(`force ${force}`);
      await locker.close({ drainMs: 0, force });
    }
    expect(await storedKeys(client)).to.deep.equal(['shop:RedisLock:force false']);
  });

  it('undoes the acquires that were on their way, then closes what it opened', async () => {
    const locker = await redis.locker({ redis: `${redis.server.url}?connectionName=ours` });
    await locker.inspect('connected');
    const attempts = Array.from({ length: 40 }, (_, i) => rejection(locker.lock(`k${i}`)));
    await locker.close();
    for (const error of await Promise.all(attempts)) expect(error.code).to.equal('LOCK_CLOSED');
    expect(await storedKeys(redis.admin)).to.deep.equal([]);
    await until(async () => !String(await redis.admin.client('LIST')).includes('name=ours'));
  });
});
