import { expect } from 'chai';
import sinon from 'sinon';
import { createLocker, type Locker } from '../../src/index.js';
import { withFakeClock } from './in-memory.js';

function record(locker: Locker) {
  const seen: object[] = [];
  for (const event of ['acquired', 'busy', 'released', 'lost'] as const) {
    locker.on(event, ({ error, ...rest }) =>
      seen.push({ event, ...rest, code: (error as { code?: string })?.code }),
    );
  }
  return seen;
}

describe('events', () => {
  const clock = withFakeClock();
  let warnings: sinon.SinonStub;
  beforeEach(() => (warnings = sinon.stub(process, 'emitWarning')));
  afterEach(() => warnings.restore());

  it('tell the story of each lock once, with its times', async () => {
    const locker = createLocker({ store: 'memory', defaults: { name: 'orders' } });
    const seen = record(locker);
    const lock = await locker.lock('k');
    await locker.tryLock('k');
    const waiter = locker.lock('k', { timeOut: 100, expireTime: 50 });
    await clock.pass(30);
    await lock.unlock();
    await clock.pass(50);
    await (await waiter).unlock();
    const about = { keys: ['RedisLock:k'], name: 'orders', code: undefined };
    expect(seen).to.deep.equal([
      { event: 'acquired', ...about, waitedMs: 0 },
      { event: 'busy', busyKey: 'RedisLock:k', ...about, waitedMs: 0, code: 'LOCK_BUSY' },
      { event: 'released', ...about, waitedMs: 0, heldMs: 30 },
      { event: 'acquired', ...about, waitedMs: 30 },
      { event: 'lost', ...about, waitedMs: 30, heldMs: 49, code: 'LOCK_LOST' },
    ]);
    expect(warnings.callCount).to.equal(0);
  });

  it('reach every listener, and harm no lock, when one throws or rejects', async () => {
    const locker = createLocker({ store: 'memory' });
    locker.on('acquired', () => expect.fail()).on('released', async () => expect.fail());
    const once = sinon.spy();
    locker.once('acquired', once);
    for (let i = 0; i < 2; i++) expect(await locker.withLock('k', () => i)).to.equal(i);
    expect([once.callCount, warnings.callCount, await locker.inspect('k')]).to.deep.equal([
      1,
      2,
      null,
    ]);
  });

  it('include a warning for a default timeUnit that scales nothing', () => {
    createLocker({ store: 'memory', defaults: { timeUnit: 'seconds', timeOut: 1 } });
    expect(warnings.callCount).to.equal(0);
    createLocker({ store: 'memory', defaults: { timeUnit: 'seconds' } });
    expect(warnings.firstCall.args[0]).to.contain('timeUnit of defaults has no effect');
  });

  it('become one warning a minute, by name and without the key, when nobody listens', async () => {
    const locker = createLocker({ store: 'memory' });
    const loseOne = () => locker.withLock('card:4111', () => clock.pass(100), { expireTime: 50 });
    await loseOne();
    await loseOne();
    expect(warnings.callCount).to.equal(1);
    expect(warnings.firstCall.args[0]).to.contain('"manual" was lost').and.not.contain('4111');
    await clock.pass(60_000);
    await loseOne();
    expect(warnings.callCount).to.equal(2);
  });
});
