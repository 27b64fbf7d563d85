import { expect } from 'chai';
import { engineOf } from '../../../src/core/engine.js';
import type { Locker } from '../../../src/index.js';
import type { Claim, Grant, Refusal, ReleaseOptions, Store } from '../../../src/stores/store.js';
import { gate, until } from '../../support/wait.js';
import type { Instances } from './harness.js';

export const RECORDS = { namespace: 'Idempotency' };
export const RECORD = { status: 0, size: 1, data: '{"result":7}', marker: '{}', retentionMs: 9e4 };

/** A claim on the key of `runOnce('job')`, made straight to the store. */
export function claimOf(locker: Locker, terms: Partial<Claim> = {}) {
  const { store, newOwner, settings } = engineOf(locker, 'test');
  const claim: Claim = {
    ...{
      key: [settings.sysCode, 'Idempotency:once:job'].filter(Boolean).join(':'),
      owner: newOwner(),
      kind: 'once',
    },
    ...{ leaseMs: 60_000, unknownMs: 600_000, fingerprint: 'abc' },
    ...{ permits: 1, minReplicas: 0, waits: false, ...terms },
  } as Claim;
  return workOf(store, claim);
}

function workOf(store: Store, claim: Claim) {
  const release = (options: Partial<ReleaseOptions> = {}) =>
    store.release(claim, { cooldownMs: 0, expiresAt: performance.now(), ...options });
  return { store, claim, release };
}

export async function begin(locker: Locker, terms?: Partial<Claim>) {
  const { store, claim } = claimOf(locker, terms);
  const outcome = await store.acquire(claim);
  expect(outcome).to.include({ granted: true });
  return workOf(store, (outcome as Grant).claim);
}

export async function retry(locker: Locker) {
  const { store, claim } = claimOf(locker, { fingerprint: 'other' });
  return (await store.acquire(claim)) as Refusal;
}

const UNKNOWN = { granted: false, isUnknown: true, fingerprint: 'abc', recorded: undefined };

/** What holds for work that has begun, and whose lease ends before its result is known. */
export function unknownOutcome(instances: Instances) {
  it('is a busy lock with its own lease while the work runs', async () => {
    const [here, there] = instances();
    const { store, claim } = await begin(here);
    const refusal = await retry(there);
    expect(refusal).to.include({ granted: false, fingerprint: 'abc' });
    expect(refusal.isUnknown).not.to.equal(true);
    expect(refusal.freeAt - performance.now()).to.be.within(1, 60_001);
    await store.renew(claim, 120_000);
    const found = await there.inspect('once:job', RECORDS);
    expect(found).to.include({ kind: 'plain' });
    expect(found!.remainingMs).to.be.within(100_000, 120_000);
  });

  it('follows a lease that runs out, which cannot be renewed then', async () => {
    const [here, there] = instances();
    const { store, claim } = await begin(here, { leaseMs: 30 });
    await until(async () => (await retry(there)).isUnknown);
    expect(await store.renew(claim, 60_000)).to.equal(null);
    expect(await retry(there)).to.include(UNKNOWN);
    const found = await there.inspect('once:job', RECORDS);
    expect(found).to.include({ kind: 'unknown-outcome' });
    expect(found!.holders.map(({ owner }) => owner)).to.deep.equal([claim.owner]);
    expect(found!.remainingMs).to.be.within(580_000, 600_000);
  });

  it('follows a release that leaves it, and wakes the waiters', async () => {
    const [here, there] = instances();
    const work = await begin(here);
    const waiter = claimOf(there);
    let woken = gate();
    const unwatch = waiter.store.watch(waiter.claim, () => woken.open());
    await woken.opened;
    woken = gate();
    expect(await work.release({ leavesUnknown: true })).not.to.equal('gone');
    await woken.opened;
    unwatch();
    expect(await retry(there)).to.include(UNKNOWN);
  });

  it('ends after its time', async () => {
    const [here, there] = instances();
    await (await begin(here, { unknownMs: 30 })).release({ leavesUnknown: true });
    await until(async () => (await retry(there)).granted);
  });

  it('gives way to the record or the release of its owner alone', async () => {
    for (const record of [RECORD, undefined]) {
      const [here, there] = instances();
      const work = await begin(here);
      await work.release({ leavesUnknown: true });
      await claimOf(there).release({ record });
      expect(await retry(there)).to.include(UNKNOWN);
      await work.release({ record });
      const expected = record ? { recorded: RECORD.data, isUnknown: false } : { granted: true };
      expect(await retry(there)).to.include(expected);
    }
  });

  it('is left on a key that has vanished, and never over a record', async () => {
    const [here, there] = instances();
    const work = await begin(here);
    await there.forceUnlock('once:job', RECORDS);
    expect(await work.release({ leavesUnknown: true })).to.equal('gone');
    expect(await retry(there)).to.include(UNKNOWN);
    await work.release({ record: RECORD });
    await work.release({ leavesUnknown: true });
    expect(await retry(there)).to.include({ recorded: RECORD.data });
  });

  it('is busy to a lock of any kind, and can be forgotten', async () => {
    const [here, there] = instances();
    await (await begin(here)).release({ leavesUnknown: true });
    for (const kind of [{}, { mode: 'read' }, { mode: 'write' }, { permits: 9 }] as const) {
      expect(await there.tryLock('once:job', { ...RECORDS, ...kind })).to.equal(null);
    }
    expect(await there.forceUnlock('once:job', RECORDS)).to.equal(true);
    expect(await retry(there)).to.include({ granted: true });
  });

  it('is not kept for a claim that has not asked for it', async () => {
    const [here, there] = instances();
    await (await begin(here, { unknownMs: undefined })).release({ leavesUnknown: true });
    await begin(here, { unknownMs: undefined, leaseMs: 30 });
    await until(async () => (await retry(there)).granted);
  });
}
