import { expect } from 'chai';
import { BUILD_TIMEOUT_MS } from '../interop/support/build.js';
import { describeWithRedis } from '../support/redis-server.js';
import { describeWithTwemproxy } from '../support/twemproxy.js';
import { runChaos } from './chaos.js';
import { faultNames } from './faults.js';
import type { Topology } from './rig.js';
import { ARENAS } from './workload.js';

const SEED = 1;
const SURVIVES = 'never overlap untold, run work once, replay it truly, and leave no orphan';

async function expectNoViolation(topology: Topology, ...moreOutcomes: string[]) {
  const summary = await runChaos({ seed: SEED, topology, isDone: ({ rounds }) => rounds === 2 });
  expect(summary.violations, JSON.stringify(summary.examples, null, 2)).to.deep.equal({});

  // A run in which little happened would pass too.
  expect(summary.faults).to.have.keys(faultNames(topology));
  const uses = ARENAS.flatMap(({ uses }) => uses);
  const traits = [...uses, 'watchdog', 'fixed lease', 'waiting', 'not waiting', 'told of a loss'];
  expect(Object.keys(summary.outcomes)).to.include.members([
    ...traits.map((trait) => `node ${trait}`),
    'node LOCK_UNAVAILABLE',
    ...['runOnce ran', 'runOnce replayed', 'idempotent ran', 'idempotent replayed'],
    ...['plain', 'fenced', 'several', 'read', 'write', 'permits', 'waiting'].map(
      (trait) => `http ${trait}`,
    ),
    ...['client left', 'idempotent left', 'http handler outlived its client'],
    'idempotent IDEMPOTENCY_OUTCOME_UNKNOWN',
    ...moreOutcomes,
  ]);
  expect(summary.outcomes['key changed process']).to.be.above(100);
}

describeWithRedis('three Node processes and a JVM under random faults', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  it(SURVIVES, () => expectNoViolation('server', 'java plain', 'java read'));

  it('are caught at each rule when the lock is deliberately broken', async () => {
    const { violations } = await runChaos({ seed: SEED, broken: 'store', isDone: () => true });
    expect(violations).to.have.keys('overlap', 'token', 'orphan', 'repeat', 'replay');
  });

  it('are caught when an adapter releases as soon as its response closes', async () => {
    const plan = { seed: SEED, broken: 'adapter', roundMs: 1000, isDone: () => true } as const;
    const { violations, examples } = await runChaos(plan);
    expect(violations).to.include.keys('overlap');
    const overlaps = examples.filter(({ rule }) => rule === 'overlap');
    for (const { evidence } of overlaps) expect(evidence.key).to.match(/:http-|^[0-9a-f]{64}$/);
  });
});

describeWithTwemproxy('three Node processes behind twemproxy under random faults', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  it(SURVIVES, () => expectNoViolation('twemproxy'));
});
