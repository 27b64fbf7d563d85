import { expect } from 'chai';
import sinon from 'sinon';
import { createLocker, type Locker } from '../../src/index.js';
import { rejection } from '../support/wait.js';
import { claimOf, RECORD } from './contract/unknown-outcome.js';
import { warningsOf } from '../idempotency/support.js';

const MIB = 1024 * 1024;
const DAY_MS = 86_400_000;

describe("the memory store's records", () => {
  let clock: sinon.SinonFakeTimers;
  let locker: Locker;

  beforeEach(() => {
    clock = sinon.useFakeTimers({ toFake: ['performance'] });
    locker = createLocker({ store: 'memory' }).on('unavailable', () => {});
  });
  afterEach(() => (clock.restore(), locker.close()));

  /** The store counts two bytes for each character. */
  async function keep(key: string, mib = 0, retention = DAY_MS) {
    const options = { retention, maxBytes: 64 * MIB };
    return (await locker.runOnce(key, () => 'x'.repeat((mib * MIB) / 2), options)).outcome;
  }
  /** Whether the key's record, which must be there, still has its result. */
  const has = async (key: string) =>
    (await locker.inspect(`once:${key}`, { namespace: 'Idempotency' }))!.record!.size !== null;

  it('last for their retention, to the millisecond', async () => {
    await keep('k');
    clock.tick(DAY_MS - 1);
    expect(await keep('k')).to.equal('replayed');
    clock.tick(1);
    expect(await keep('k')).to.equal('ran');
  });

  it('stay within 64 MiB by dropping the oldest results, with one warning', async () => {
    const keys = Array.from({ length: 12 }, (_, n) => `k${n}`);
    const warnings = await warningsOf(async () => {
      for (const key of keys) await keep(key, 8);
    });
    expect(await Promise.all(keys.map(has))).to.eql(keys.map((_, n) => n >= 5));
    expect(warnings).to.have.length(1);
    expect(warnings[0]).to.include('The memory store is full');
    expect(await keep('k0')).to.equal('replayed');
  });

  it('refuse new work at 250,000 keys, and forget none before its time', async () => {
    await keep('first');
    const { store, claim } = claimOf(locker);
    const options = { cooldownMs: 0, expiresAt: 0, record: { ...RECORD, retentionMs: 20_000 } };
    for (let n = 1; n < 250_000; n++) void store.release({ ...claim, key: `k${n}` }, options);
    const error = await rejection(keep('one more'));
    expect(error.code).to.equal('LOCK_UNAVAILABLE');
    expect(error.cause.message).to.include('no room for another record');
    expect(await keep('first')).to.equal('replayed');
    clock.tick(20_000);
    expect(await keep('one more')).to.equal('ran');
  });

  it('give up those that have expired before any that is alive', async () => {
    const warnings = await warningsOf(async () => {
      await keep('oldest');
      await keep('brief', 40, 5);
      clock.tick(5);
      await keep('newest', 30);
    });
    expect([await has('oldest'), await has('newest'), warnings]).to.eql([true, true, []]);
  });

  it('keep the newest even if it alone is too large', async () => {
    await warningsOf(() => keep('huge', 65));
    expect(await has('huge')).to.equal(true);
  });

  it('free their memory after they expire, though nobody asks for them again', async () => {
    const heapUsed = () => (gc!(), process.memoryUsage().heapUsed);
    await keep('brief', 40, 5);
    const before = heapUsed();
    clock.tick(10_000);
    await keep('next');
    expect(before - heapUsed()).to.be.above(15 * MIB);
  });
});
