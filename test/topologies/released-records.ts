import { expect } from 'chai';
import type { Locker } from '../../src/index.js';
import { mustNotRun } from '../stores/contract/records.js';
import { begin, RECORD, retry } from '../stores/contract/unknown-outcome.js';
import { until } from '../support/wait.js';

/** Call in a suite. How format 2 and the new version meet each other's idempotent work. */
export function recordsAcrossVersions(connect: (version: 'released' | 'new') => Locker) {
  it('the new one replays a record of the released one', async () => {
    const result = { text: '订单 🛒', list: [1, null] };
    await connect('released').runOnce('job', () => result);
    expect(await connect('new').runOnce('job', mustNotRun)).to.deep.include({ result });
  });

  it('the released one never runs a key whose outcome is unknown', async () => {
    const [released, current] = [connect('released'), connect('new')];
    const work = await begin(current, { leaseMs: 50 });
    expect(await released.runOnce('job', mustNotRun)).to.deep.equal({ outcome: 'busy' });
    await until(async () => (await retry(current)).isUnknown);
    expect(await released.runOnce('job', mustNotRun)).to.deep.equal({ outcome: 'busy' });
    await work.release({ record: RECORD });
    expect(await released.runOnce('job', mustNotRun)).to.include({ result: 7 });
  });
}
