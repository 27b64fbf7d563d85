import { expect } from 'chai';
import type { Locker } from '../../../src/index.js';
import { within } from '../../faults/stopwatch.js';
import { rejection, until } from '../../support/wait.js';
import { PATIENT, startWaiting, type Instances } from './harness.js';

const READ = { mode: 'read' } as const;
const WRITE = { mode: 'write' } as const;

async function canRead(locker: Locker) {
  return (await (await locker.tryLock('k', READ))?.unlock()) ?? false;
}

/** What holds once a writer waits for readers. */
export function writersTurn(instances: Instances) {
  it('comes although readers always overlap', async () => {
    const [here, there] = instances();
    let reader = await here.lock('k', READ);
    const { granted } = await startWaiting(there, 'k', WRITE);
    for (let next; (next = await here.tryLock('k', READ)); reader = next) await reader.unlock();
    const late = await startWaiting(here, 'k', READ);
    await reader.unlock();
    const writer = await granted;
    expect(await here.inspect('k')).to.include({ kind: 'write' });
    await writer.unlock();
    await (await late.granted).unlock();
    expect(await canRead(here)).to.equal(true);
  });

  it('lasts for as long as the writer waits', async () => {
    const [here, there] = instances();
    await here.lock('k', READ);
    await startWaiting(there, 'k', WRITE);
    expect(await here.tryLock('k', { ...READ, timeOut: 2500 })).to.equal(null);
  });

  it('lasts while a later writer waits, though the first is about to give up', async () => {
    const [here, there] = instances();
    await here.lock('k', READ);
    // The queue asks after a second, when its first waiter has little time left.
    await startWaiting(there, 'k', { ...WRITE, timeOut: 1300 });
    await startWaiting(there, 'k', WRITE);
    expect(await here.tryLock('k', { ...READ, timeOut: 2500 })).to.equal(null);
  });

  it('is claimed by a writer that waits between its retries', async () => {
    const [here, there] = instances();
    const reader = await here.lock('k', READ);
    const { granted } = await startWaiting(there, 'k', { ...WRITE, timeOut: 0, retryTimes: 150 });
    expect(await canRead(here)).to.equal(false);
    await reader.unlock();
    await (await granted).unlock();
    expect(await canRead(here)).to.equal(true);
  });

  it('does not hold back a read that is nested in another', async () => {
    const [here, there] = instances();
    const { granted } = await here.withLock(
      'k',
      async (owner) => {
        const writer = await startWaiting(there, 'k', WRITE);
        expect(await here.withLock('k', () => 'nested', { ...READ, owner })).to.equal('nested');
        expect(await here.withLock('k', () => 'nested', READ)).to.equal('nested');
        return writer;
      },
      READ,
    );
    await granted;
  });

  it('comes before a waiting reader after a downgrade', async () => {
    const [here, there] = instances();
    const owner = await here.lock('k', WRITE);
    const reader = await here.lock('k', { ...READ, owner });
    const writer = await startWaiting(here, 'k', WRITE);
    await owner.unlock();
    await until(async () => !(await canRead(there)));
    const late = await startWaiting(there, 'k', READ);
    await reader.unlock();
    await (await writer.granted).unlock();
    await late.granted;
  });

  it('is not claimed by a writer that does not wait', async () => {
    const [here, there] = instances();
    await here.lock('k', READ);
    expect(await there.tryLock('k', WRITE)).to.equal(null);
    expect(await canRead(here)).to.equal(true);
  });

  it("ends with the writer's timeOut", async () => {
    const [here, there] = instances();
    await here.lock('k', READ);
    expect(await there.tryLock('k', { ...WRITE, timeOut: 50 })).to.equal(null);
    await within(1000, () => until(() => canRead(here)));
  });

  it('ends within two seconds of a writer that leaves without a word', async () => {
    const [here, there] = instances();
    await here.lock('k', READ);
    const leaving = new AbortController();
    const { granted } = await startWaiting(there, 'k', { ...WRITE, signal: leaving.signal });
    expect(await canRead(here)).to.equal(false);
    leaving.abort();
    await rejection(granted);
    await within(2300, () => here.lock('k', { ...READ, ...PATIENT }));
  });
}
