import { expect } from 'chai';
import { BUILD_TIMEOUT_MS } from '../interop/support/build.js';
import { describeWithRedis } from '../support/redis-server.js';
import { runChaos } from './chaos.js';
import { FAULT_NAMES } from './faults.js';
import { ARENAS } from './workload.js';

const SEED = 1;

describeWithRedis('three Node processes and a JVM under random faults', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  it('never overlap untold, draw rising tokens and leave no orphan', async () => {
    const summary = await runChaos({ seed: SEED, isDone: ({ rounds }) => rounds === 2 });
    expect(summary.violations, JSON.stringify(summary.examples, null, 2)).to.deep.equal({});

    // A run in which little happened would pass too.
    expect(summary.faults).to.have.keys(FAULT_NAMES);
    const uses = ARENAS.flatMap(({ uses }) => uses);
    const traits = [...uses, 'watchdog', 'fixed lease', 'waiting', 'not waiting', 'told of a loss'];
    expect(Object.keys(summary.outcomes)).to.include.members([
      ...traits.map((trait) => `node ${trait}`),
      'node LOCK_UNAVAILABLE',
      'java plain',
      'java read',
    ]);
    expect(summary.outcomes['key changed process']).to.be.above(100);
  });

  it('are caught at each when the lock is deliberately broken', async () => {
    const { violations } = await runChaos({ seed: SEED, broken: true, isDone: () => true });
    expect(violations).to.have.keys('overlap', 'token', 'orphan');
  });
});
