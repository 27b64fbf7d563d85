// The kinds of work. `prepare` starts a contender, and returns a function that runs one slice of it.
// `warmUpCount` is a count and not a time, because V8 optimises a function by how often it has run.
import assert from 'node:assert/strict';
import { checkCallsExclude, checkNoOverlap, checkRouteExcludes } from './checks.js';
import { Load } from './load.js';

export const RATE = 'per second';
export const P99 = 'p99 wait, ms';
export const CPU = 'all CPU, µs';
export const HEAP = 'heap, bytes';
export const COMMANDS = 'commands';
export const PROCESS_CPU = 'process CPU, µs';
export const REDIS_CPU = 'Redis CPU, µs';

const CONNECTIONS = 64;
const JVM_WARM_UP_MS = 4000;
const DEFAULT_RENEWAL_MS = 10_000;

const sum = (runs, field) => runs.reduce((total, run) => total + run[field], 0);

function cpuEach({ cpu, redisCpu, count }) {
  return {
    [PROCESS_CPU]: cpu / count,
    [REDIS_CPU]: redisCpu / count,
    [CPU]: (cpu + redisCpu) / count,
  };
}

export function freeKeys(callers) {
  return {
    sliceMs: 100,
    rounds: 31,
    warmUpCount: 20_000,
    warmUps: 2,
    async prepare(rig, { scale = 1, ...contender }) {
      const worker = await rig.worker(contender);
      await checkCallsExclude(worker);
      await worker('warmUp', { count: this.warmUpCount });
      return async (ms) => {
        const run = await rig.metered(() => worker('freeKeys', { callers: callers * scale, ms }));
        return { [RATE]: run.count / run.seconds, ...cpuEach(run) };
      };
    },
  };
}

export function hotKey(callersPerProcess) {
  return {
    // No wait can be much longer than its slice, so a short slice would hide starvation.
    sliceMs: 2000,
    rounds: 6,
    warmUpCount: 5000,
    warmUps: 1,
    heats: { sliceMs: 200, rounds: [1, 3] },
    async prepare(rig, { scale = 1, ...contender }) {
      const workers = await Promise.all([rig.worker(contender), rig.worker(contender)]);
      const callers = callersPerProcess * scale;
      const contend = async (ms, holdMs) => {
        const runs = await Promise.all(
          workers.map((run) => run('hotKey', { callers, ms, holdMs })),
        );
        return { runs, count: runs.flatMap((run) => run.turns).length };
      };
      if (contender.isJava) await contend(JVM_WARM_UP_MS, 0);
      else
        await Promise.all(
          workers.map((run) => run('warmUp', { count: this.warmUpCount, wait: true })),
        );
      return async (ms) => {
        const { runs, count, redisCpu } = await rig.metered(() => contend(ms, 1));
        const turns = runs.flatMap((run) => run.turns);
        checkNoOverlap(turns.map(([, grantedAt, doneAt]) => [grantedAt, doneAt]));
        const waits = turns
          .map(([askedAt, grantedAt]) => grantedAt - askedAt)
          .sort((a, b) => a - b);
        // Hand-offs after the slice's end do not count: the queue is draining by then.
        const inTime = runs.flatMap((run) => run.turns.filter(([, at]) => at < run.deadline));
        return {
          [RATE]: inTime.length / (ms / 1000),
          [P99]: waits[Math.floor(waits.length * 0.99)],
          ...cpuEach({ cpu: sum(runs, 'cpu'), redisCpu, count }),
          ...(!contender.isJava && { [COMMANDS]: sum(runs, 'commands') / count }),
        };
      };
    },
  };
}

export function route(framework, responseBytes = 0) {
  return {
    sliceMs: 120,
    rounds: 25,
    warmUpCount: 8000,
    warmUps: 1,
    async prepare(rig, contender) {
      const worker = await rig.worker(contender);
      const { idempotent, repeats } = contender;
      const usesRedis = contender.library !== 'unlocked';
      const padding = 'x'.repeat(responseBytes);
      const port = await worker('listen', { framework, padding });
      await checkRouteExcludes(worker, port, idempotent ? 409 : usesRedis ? 429 : 200);
      const load = await Load.open(port, CONNECTIONS, { repeats, padding });
      // That check stored one response, and each connection has stored its first.
      if (idempotent) rig.expectedKeys += 1 + CONNECTIONS;
      const serve = async (ms) => {
        const run = await load.run(ms);
        if (idempotent && !repeats) rig.expectedKeys += run.count;
        return run;
      };
      for (let left = this.warmUpCount; left > 0;) left -= (await serve(this.sliceMs)).count;
      return async (ms) => {
        const before = await worker('usage');
        const run = await rig.metered(() => serve(ms), { usesRedis });
        const after = await worker('usage');
        const handled = after.handled - before.handled;
        assert.ok(handled === (repeats ? 0 : run.count), `the handler ran ${handled} times`);
        return {
          [RATE]: run.count / run.seconds,
          ...cpuEach({ ...run, cpu: after.cpu - before.cpu }),
        };
      };
    },
  };
}

export function heldLocks(locks) {
  return {
    // One period of renewal.
    sliceMs: 2000,
    rounds: 3,
    warmUps: 0,
    async prepare(rig, { scale = 1, ...contender }) {
      // More locks need a longer period, or renewing them would leave no time for anything else.
      const renewalMs = Math.min(this.sliceMs * scale, DEFAULT_RENEWAL_MS);
      const worker = await rig.worker({ ...contender, renewalMs });
      const count = locks * scale;
      return async () => {
        const bytes = await worker('hold', { count });
        rig.expectedKeys = count;
        const run = await rig.metered(() => worker('watchRenewals', { ms: renewalMs }));
        await worker('releaseAll');
        // Each renewal is one command, and the last command was a PING.
        const renewals = run.commands - 1;
        assert.ok(renewals >= count / 2, `only ${renewals} of ${count} locks were renewed`);
        return { [HEAP]: bytes / count, ...cpuEach({ ...run, count: renewals }) };
      };
    },
  };
}
