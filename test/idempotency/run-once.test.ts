import { deepStrictEqual } from 'node:assert';
import { serialize } from 'node:v8';
import { expect } from 'chai';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { scopedKey } from '../../src/keys/names.js';
import { gate, rejection, until } from '../support/wait.js';
import { onEachStore, warningsOf } from './support.js';

const never = () => expect.fail('The work ran again');

onEachStore('runOnce', (store) => {
  const lockers: Locker[] = [];
  const open = (options?: LockerOptions) =>
    lockers[lockers.push(createLocker({ ...store(), ...options })) - 1]!;
  const inspect = (key = 'k') => locker.inspect(`once:${key}`, { namespace: 'Idempotency' });
  let locker: Locker;

  beforeEach(() => (locker = open()));
  afterEach(() => Promise.all(lockers.splice(0).map((each) => each.close({ drainMs: 0 }))));

  /** Starts a run that ends as `finish` is told. */
  async function running(options = {}, on = locker) {
    const [entry, exit] = [gate(), gate<unknown>()];
    const run = on.runOnce('k', () => (entry.open(), exit.opened), options);
    await entry.opened;
    return (result: unknown) => (exit.open(result), run);
  }

  it('runs once, and then gives a result that equals the first', async () => {
    const names: string[] = [];
    locker.on('replayed', ({ name, keys }) => names.push(name, ...keys));
    const result = {
      ...{ at: new Date(0), gone: undefined, text: '\ud800é', total: 2n ** 70n },
      ...{ bySku: new Map([['a', new Set([1])]]), pdf: Buffer.from([0, 255]) },
    };
    const first = await locker.runOnce('k', async () => result);
    expect(first.outcome).to.equal('ran');
    expect(first.result).to.equal(result);
    deepStrictEqual(await locker.runOnce('k', never), { outcome: 'replayed', result });
    expect(names).to.eql(['runOnce', 'Idempotency:once:k']);
    expect((await inspect())!.record).to.eql({ status: null, size: serialize(result).length });
  });

  it('replays results that are empty', async () => {
    for (const [key, result] of [undefined, null, 0, '', false].entries()) {
      await locker.runOnce(String(key), () => result);
      expect(await locker.runOnce(String(key), never)).to.eql({ outcome: 'replayed', result });
    }
  });

  it('is busy while the work runs, and with timeOut waits for its result', async () => {
    const finish = await running();
    expect(await locker.runOnce('k', never)).to.eql({ outcome: 'busy' });
    expect(await locker.runOnce('k', never, { timeOut: 5 })).to.eql({ outcome: 'busy' });
    const waiters = [1, 2, 3].map(() => locker.runOnce('k', never, { timeOut: 15_000 }));
    await finish(7);
    expect(await Promise.all(waiters)).to.eql(Array(3).fill({ outcome: 'replayed', result: 7 }));
  });

  it('passes on what the work throws, stores nothing, and lets one waiter run', async () => {
    const finish = await running();
    const waiters = [1, 2].map((n) => locker.runOnce('k', () => n, { timeOut: 15_000 }));
    const error = new Error('broken');
    expect(await rejection(finish(Promise.reject(error)))).to.equal(error);
    expect(await Promise.all(waiters)).to.eql([
      { outcome: 'ran', result: 1 },
      { outcome: 'replayed', result: 1 },
    ]);
  });

  it('does not take a busy lock inside the work for its own outcome', async () => {
    const held = await locker.lock('order');
    const error = await rejection(locker.runOnce('k', () => locker.withLock('order', never)));
    expect([error.code, await inspect()]).to.eql(['LOCK_BUSY', null]);
    await held.unlock();
  });

  it('never repeats work whose result cannot be kept, and warns', async () => {
    const results = { hidden: new WeakMap(), bytes: Buffer.alloc(10), long: 'é'.repeat(9) };
    const warnings = await warningsOf(async () => {
      for (const [name, result] of Object.entries(results)) {
        const first = await locker.runOnce(name, () => result, { name, maxBytes: 9 });
        expect(first).to.eql({ outcome: 'ran', result });
        const repeat = await locker.runOnce(name, never);
        expect(repeat.outcome).to.equal('replayed');
        expect(() => repeat.result)
          .to.throw('could not be kept')
          .that.includes({ code: 'IDEMPOTENCY_NOT_REPLAYABLE', lockName: 'runOnce' });
      }
    });
    expect(warnings.filter((text) => text.includes('cannot be kept'))).to.have.length(3);
  });

  it('rejects other work under one key, while the first runs and after it', async () => {
    const events: string[] = [];
    locker.on('replayRejected', ({ name }) => events.push(name));
    const repeat = (fingerprint: unknown, timeOut = 0) =>
      locker.runOnce('k', never, { fingerprint, timeOut });
    const finish = await running({ fingerprint: { amount: 10, to: 'ann' } });
    expect(await repeat({ to: 'ann', amount: 10 })).to.eql({ outcome: 'busy' });
    const errors = [await rejection(repeat({ amount: 99, to: 'ann' }, 60_000))];
    await finish('paid');
    for (const other of [99, 0, '', null, false]) errors.push(await rejection(repeat(other)));
    for (const { code, keys } of errors) {
      expect([code, keys]).to.eql(['IDEMPOTENCY_MISMATCH', ['Idempotency:once:k']]);
    }
    expect(events).to.eql(Array(6).fill('runOnce'));
    for (const same of [{ to: 'ann', amount: 10 }, undefined]) {
      expect(await repeat(same)).to.eql({ outcome: 'replayed', result: 'paid' });
    }
  });

  it('runs again after its retention', async () => {
    await locker.runOnce('k', () => 1, { retention: 1.5 });
    await until(async () => !(await inspect()));
    expect(await locker.runOnce('k', () => 2)).to.eql({ outcome: 'ran', result: 2 });
  });

  it('stops waiting when its signal aborts', async () => {
    const finish = await running();
    const controller = new AbortController();
    const waiter = locker.runOnce('k', never, { timeOut: 15_000, signal: controller.signal });
    controller.abort('enough');
    expect(await rejection(waiter)).to.equal('enough');
    await finish(1);
  });

  it('renews its lease while the work runs', async () => {
    const patient = open({ watchdogTimeout: 600 });
    const remaining = async () =>
      (await patient.inspect('once:k', { namespace: 'Idempotency' }))!.remainingMs!;
    const finish = await running({}, patient);
    let last = await remaining();
    await until(async () => last < (last = await remaining()));
    expect((await finish(1)).outcome).to.equal('ran');
  });

  it('records work that lost its lease, but never over a newer record', async () => {
    locker.on('lost', () => {});
    for (const isRepeated of [false, true]) {
      const finish = await running({ expireTime: 50 });
      await until(async () => !(await inspect()));
      if (isRepeated) await locker.runOnce('k', () => 'newer');
      expect(await finish('stale')).to.eql({ outcome: 'ran', result: 'stale' });
      expect((await locker.runOnce('k', never)).result).to.equal(isRepeated ? 'newer' : 'stale');
      await locker.forceUnlock('once:k', { namespace: 'Idempotency' });
    }
  });

  it('records work that unlocked early', async () => {
    await locker.runOnce('k', (lock) => lock.unlock());
    expect(await locker.runOnce('k', never)).to.eql({ outcome: 'replayed', result: true });
  });

  it('does not re-enter its own key', async () => {
    const reentrant = open({ reentrant: true });
    const { result } = await reentrant.runOnce('k', () => reentrant.runOnce('k', never));
    expect(result).to.eql({ outcome: 'busy' });
  });

  it('meets neither a lock nor a key of idempotent', async () => {
    const name = scopedKey('shop', 'k');
    const { result } = await locker.withLock(name, () => locker.runOnce(name, ({ keys }) => keys));
    expect(result).to.eql([`Idempotency:once:${name}`]);
  });

  it('refuses a mistake before any work', async () => {
    const runOnce = locker.runOnce.bind(locker) as (...args: unknown[]) => Promise<unknown>;
    const mistakes: [unknown[], string][] = [
      [[undefined, never], 'the key is missing'],
      [[['a', 'b'], never], 'the key is an array'],
      [['x'.repeat(1025), never], 'over 1024 bytes'],
      [[`invoice:${undefined}`, never], 'the key has "undefined" in the place of a value'],
      [[`invoice:${{}}`, never], 'the key has "[object Object]"'],
      [['k', never, { fingerprint: new Map() }], 'the fingerprint contains an instance of Map'],
      [['k', {}], 'The second argument of runOnce must be a function'],
      [['k', never, { ttl: 1 }], 'Did you mean "retention"?'],
      [['k', never, { scope: 's' }], 'has no option "scope"'],
    ];
    for (const [args, message] of mistakes) {
      expect((await rejection(runOnce(...args))).message).to.include(message);
    }
    expect((await rejection(runOnce('', never, { name: 'tick' }))).lockName).to.equal('tick');
  });
});
