import { expect } from 'chai';
import { BUILD_TIMEOUT_MS } from '../interop/support/build.js';
import { describeWithRedis } from '../support/redis-server.js';
import { describeWithTwemproxy } from '../support/twemproxy.js';
import { runChaos } from './chaos.js';
import { faultNames } from './faults.js';
import type { Topology } from './rig.js';
import type { Breakage } from './sabotage.js';
import { ARENAS } from './workload.js';

const SEED = 1;
const MOST_ROUNDS = 8;
const SURVIVES = 'never overlap untold, run work once, replay it truly, and leave no orphan';

async function expectNoViolation(topology: Topology, ...moreOutcomes: string[]) {
  // A run in which little happened would pass too.
  const uses = ARENAS.flatMap(({ uses }) => uses);
  const traits = [...uses, 'watchdog', 'fixed lease', 'waiting', 'not waiting', 'told of a loss'];
  const wanted = [
    ...traits.map((trait) => `node ${trait}`),
    'node LOCK_UNAVAILABLE',
    ...['runOnce ran', 'runOnce replayed', 'idempotent ran', 'idempotent replayed'],
    ...['plain', 'fenced', 'several', 'read', 'write', 'permits', 'waiting'].map(
      (trait) => `http ${trait}`,
    ),
    ...['client left', 'idempotent left', 'http handler outlived its client'],
    'idempotent IDEMPOTENCY_OUTCOME_UNKNOWN',
    ...moreOutcomes,
  ];
  const summary = await runChaos({
    seed: SEED,
    topology,
    // Some outcomes need a fault to hit a short moment, so two rounds may lack them.
    isDone: ({ rounds, outcomes }) =>
      rounds === MOST_ROUNDS || (rounds >= 2 && wanted.every((outcome) => outcome in outcomes)),
  });
  expect(summary.violations, JSON.stringify(summary.examples, null, 2)).to.deep.equal({});
  expect(summary.faults).to.have.keys(faultNames(topology));
  expect(Object.keys(summary.outcomes)).to.include.members(wanted);
  expect(summary.outcomes['key changed process']).to.be.above(100);
}

describeWithRedis('three Node processes and a JVM under random faults', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  it(SURVIVES, () =>
    expectNoViolation('server', 'java plain', 'java read', 'node removed a dead holder'),
  );

  it('are caught at each rule when the lock is deliberately broken', async () => {
    const { violations } = await runChaos({ seed: SEED, broken: 'store', isDone: () => true });
    expect(violations).to.include.keys('overlap', 'token', 'orphan', 'repeat', 'replay');
  });
});

describeWithRedis('three Node processes with one thing broken', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  async function keysCaught(broken: Breakage) {
    const { keysByRule } = await runChaos({
      seed: SEED,
      broken,
      hasRandomFaults: false,
      isDone: () => true,
    });
    return { overlaps: keysByRule.overlap ?? [], stuck: keysByRule.stuck ?? [] };
  }

  it('are caught when an adapter releases as soon as its response closes', async () => {
    const { overlaps } = await keysCaught('adapter');
    expect(overlaps).not.to.be.empty;
    for (const key of overlaps) expect(key).to.match(/:http-|^[0-9a-f]{64}$/);
  });

  it('are caught when a paused process loses its keys, and a dead one keeps them', async () => {
    const { overlaps, stuck } = await keysCaught('sign of life');
    expect(overlaps).to.satisfy((keys: string[]) => keys.some((key) => key.includes('of-paused')));
    expect(stuck).to.include('1:of-dead:plain');
  });
});

describeWithTwemproxy('three Node processes behind twemproxy under random faults', function () {
  this.timeout(BUILD_TIMEOUT_MS);

  it(SURVIVES, () => expectNoViolation('twemproxy'));
});
