import { setTimeout as pause } from 'node:timers/promises';
import { check } from './checker.js';
import { playDeath } from './death.js';
import { playFaults } from './faults.js';
import { Tally, type Violation } from './history.js';
import { checkOnce } from './once-checker.js';
import { findOrphans } from './orphans.js';
import { startRig, type Rig, type Setup } from './rig.js';

const DRAIN_MS = 30_000;
const ORPHAN_GRACE_MS = 5000;
const EXAMPLES_PER_RULE = 3;

export interface Progress {
  rounds: number;
  acquisitions: number;
  violations: number;
}

interface Plan extends Partial<Setup> {
  /** Asked after each round. */
  isDone(progress: Progress & { outcomes: Record<string, number> }): boolean;
  /** About how long a round takes, in which every fault strikes once. */
  roundMs?: number;
}

const USUAL: Setup = {
  seed: 1,
  topology: 'server',
  bulkCallers: 8,
  wideClients: 24,
  broken: undefined,
  hasRandomFaults: true,
  // One second is promised. A machine that is loaded by other work needs more.
  allowanceMs: 4000,
};

/** Runs rounds of load and faults. Each is checked and then dropped, so memory stays bounded. */
export async function runChaos({ isDone, roundMs = 8000, ...given }: Plan) {
  const setup = { ...USUAL, ...given };
  const { seed } = setup;
  const cleanUps: (() => unknown)[] = [];
  try {
    const rig = await startRig(setup, cleanUps);
    const progress: Progress = { rounds: 0, acquisitions: 0, violations: 0 };
    const violations = new Tally();
    const examples: Violation[] = [];
    const keysByRule: Partial<Record<Violation['rule'], string[]>> = {};
    do {
      const result = await playRound(rig, seed, ++progress.rounds, roundMs);
      progress.acquisitions += result.acquisitions;
      progress.violations += result.violations.length;
      for (const violation of result.violations) {
        violations.add(violation.rule);
        (keysByRule[violation.rule] ??= []).push((violation.evidence as { key: string }).key);
        if (violations.counts[violation.rule]! <= EXAMPLES_PER_RULE) examples.push(violation);
      }
    } while (!isDone({ ...progress, outcomes: rig.recorder.outcomes.counts }));

    const { outcomes, faults, excused, takeoversMs } = rig.recorder;
    return {
      seed,
      ...progress,
      outcomes: outcomes.counts,
      faults: faults.counts,
      excused: excused.counts,
      violations: violations.counts,
      takeoversMs,
      examples,
      keysByRule,
    };
  } finally {
    // A worker that crashed fails its own clean-up with the error that is already on its way.
    for (const cleanUp of cleanUps.reverse()) await Promise.allSettled([cleanUp()]);
  }
}

async function playRound(rig: Rig, seed: number, round: number, roundMs: number) {
  const { recorder, shards, nodes, workers, clients } = rig;
  for (const worker of [...workers, clients]) worker.start(round);
  // Behind twemproxy, a holder cannot be judged.
  const mayReclaim = rig.topology === 'server';
  const stuck: Violation[] = [];
  try {
    if (mayReclaim) stuck.push(...(await playDeath(rig, round)));
    if (rig.setup.hasRandomFaults) await playFaults(rig, seed, round, roundMs);
  } finally {
    const stopWorkers = () => Promise.all(workers.map((worker) => worker.stop()));
    await Promise.race([clients.stop().finally(stopWorkers), failIfStuck()]);
  }

  const living = nodes.map(({ client }) => client);
  const admins = shards.map(({ admin }) => admin);
  const orphans = await findOrphans(admins, living, ORPHAN_GRACE_MS);
  await Promise.all(shards.map((shard) => shard.empty()));
  const holds = recorder.holds.splice(0);
  const wipes = recorder.wipes.splice(0);
  const verdict = check(holds, wipes, recorder.cuts.splice(0));
  const once = checkOnce({
    runs: recorder.runs.splice(0),
    replays: recorder.replays.splice(0),
    unknowns: recorder.unknowns.splice(0),
    killed: recorder.killed.splice(0),
    wipes,
    mayReclaim,
  });
  recorder.excused.addAll(once.excused.counts);
  recorder.excused.addAll(verdict.excused.counts);
  recorder.excused.add('key left by a killed process or by Java', orphans.leftByOthers);
  recorder.outcomes.add('key changed process', verdict.changesOfProcess);
  const violations = [...stuck, ...[verdict, once, orphans].flatMap((each) => each.violations)];
  return { acquisitions: holds.length, violations };
}

async function failIfStuck() {
  await pause(DRAIN_MS, undefined, { ref: false });
  throw new Error(`A caller was still waiting ${DRAIN_MS} ms after the last fault`);
}
