// What is measured. `prepare` starts a contender, and returns a function that runs one round.
import { load } from './load.js';

export const RATE = 'per second';
export const REDIS_CPU = 'Redis CPU, µs each';
const CPU = 'all CPU, µs each';
const NODE_CPU = 'Node CPU, µs each';
export const P99 = 'p99 wait, ms';
export const COMMANDS = 'commands each';
export const RENEWALS = 'commands per period';
export const HEAP = 'heap per lock, bytes';
export const GROWTH = "CPU each ÷ a tenth's";

const sum = (results, field) => results.reduce((total, result) => total + result[field], 0);

function freeKeys(callers) {
  return {
    // Many short rounds, so that a drift in the machine's speed meets every contender alike.
    warmUps: 10,
    rounds: 25,
    async prepare(rig, contender) {
      const worker = await rig.worker(contender);
      return async () => {
        const run = await rig.metered(() => worker('freeKeys', { callers, ms: 200 }));
        return {
          [RATE]: run.count / run.seconds,
          [REDIS_CPU]: run.redisCpu / run.count,
          [CPU]: (run.cpu + run.redisCpu) / run.count,
        };
      };
    },
  };
}

function hotKey(callers) {
  return {
    warmUps: 1,
    rounds: 5,
    async prepare(rig, contender) {
      const workers = [await rig.worker(contender), await rig.worker(contender)];
      const contend = async () => ({
        runs: await Promise.all(workers.map((worker) => worker('hotKey', { callers, ms: 2000 }))),
      });
      return async () => {
        const { runs, redisCpu } = await rig.metered(contend);
        const count = sum(runs, 'count');
        const waits = runs.flatMap((run) => run.waits).sort((a, b) => a - b);
        return {
          [RATE]: count / Math.max(...runs.map((run) => run.seconds)),
          [P99]: waits[Math.floor(waits.length * 0.99)],
          [COMMANDS]: sum(runs, 'commands') / count,
          [CPU]: (sum(runs, 'cpu') + redisCpu) / count,
        };
      };
    },
  };
}

function http(framework) {
  return {
    withUnlocked: true,
    warmUps: 12,
    rounds: 21,
    async prepare(rig, contender) {
      const port = await (await rig.worker(contender))('listen', { framework });
      return async () => ({ [RATE]: await load(port, 64, 300) });
    },
  };
}

function watchdog(locks) {
  return {
    // The other peers cannot renew a lock that outlives a callback.
    only: ['reqlock', 'redis-semaphore'],
    warmUps: 0,
    rounds: 3,

    async prepare(rig, contender) {
      const worker = await rig.worker(contender);
      return async () => {
        const run = await worker('watchdog', { locks });
        return { [RENEWALS]: run.commands, [HEAP]: run.bytes / locks, [NODE_CPU]: run.cpu / locks };
      };
    },
  };
}

/** Runs a row at ten times its size, and in the same round at its own. */
function tenfold(row, size, cost) {
  return {
    ...row(size),
    only: ['reqlock'],
    async prepare(rig, contender) {
      const small = await row(size).prepare(rig, contender);
      const large = await row(10 * size).prepare(rig, contender);
      return async () => {
        const [before, after] = [await small(), await large()];
        return { ...after, [GROWTH]: after[cost] / before[cost] };
      };
    },
  };
}

export const rows = {
  'one caller': freeKeys(1),
  '64 callers': freeKeys(64),
  'hot key': hotKey(32),
  Express: http('express'),
  Koa: http('koa'),
  '10,000 locks': watchdog(10_000),
  '640 callers': tenfold(freeKeys, 64, CPU),
  '640 waiters': tenfold(hotKey, 32, CPU),
  '100,000 locks': tenfold(watchdog, 10_000, NODE_CPU),
};
