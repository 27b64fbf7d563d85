// What is measured: each row is a workload, a Redis to run it on, and the ratios to work out.
import {
  BEST_PEER,
  CONTROL,
  FIRST,
  REDISSON,
  REENTRANT,
  REPLAYS,
  REQLOCK,
  SEMAPHORE,
  TENFOLD,
  UNLOCKED,
  WAITING,
} from './contenders.js';
import {
  CPU,
  freeKeys,
  HEAP,
  heldLocks,
  hotKey,
  P99,
  RATE,
  REDIS_CPU,
  route,
} from './workloads.js';

export const ratio = (label, of, over, metric = RATE) => ({ label, of, over, metric });

const peer = ratio('rate ÷ best peer', REQLOCK, BEST_PEER);
const peerWithTimeOut = ratio('rate with `timeOut` ÷ best peer', WAITING, BEST_PEER);
const peerWait = ratio("best peer's p99 wait ÷ reqlock's", BEST_PEER, REQLOCK, P99);
const redisson = ratio('rate ÷ Redisson', REQLOCK, REDISSON);
const redissonWait = ratio("Redisson's p99 wait ÷ reqlock's", REDISSON, REQLOCK, P99);
const redisCpu = ratio('Redis CPU ÷ best peer', REQLOCK, BEST_PEER, REDIS_CPU);
const unlocked = ratio('rate ÷ unlocked', REQLOCK, UNLOCKED);
const reentrant = ratio('rate with `reentrant` ÷ without', REENTRANT, REQLOCK);
const control = ratio('control: a second copy ÷ reqlock', CONTROL, REQLOCK);
const growth = ratio('CPU at ten times the load ÷ CPU', TENFOLD, REQLOCK, CPU);
const heap = ratio('heap ÷ redis-semaphore', REQLOCK, SEMAPHORE, HEAP);
const replay = [
  ratio('first requests ÷ locked route', FIRST, REQLOCK),
  ratio('replays ÷ first requests', REPLAYS, FIRST),
];

const row = (title, workload, ratios, setting = 'standalone') => ({
  title,
  workload,
  ratios,
  setting,
});
const delayed = (title, workload, ratios) =>
  row(`${title}, 1 ms delay`, workload, ratios, 'delayed');

/** It needs no Redis, so it brings its own way to measure. That imports the build, which must exist. */
const commitOnce = (callers) => ({
  title: `commitOnce, ${callers === 1 ? 'one caller' : `${callers} callers`}`,
  ratios: [{ label: 'rate ÷ the transaction alone' }],
  async measure({ rounds = 21 }) {
    const { measureCommitOnce } = await import('./commit-once.js');
    const { ratios, ...result } = await measureCommitOnce({ rounds, callers });
    return { ...result, title: this.title, ratios: [{ ...ratios[0], ...this.ratios[0] }] };
  },
});

/** The rows of a whole run, which are published. */
export const rows = {
  'one-caller': row('One caller', freeKeys(1), [peer, peerWithTimeOut]),
  '64-callers': row('64 callers', freeKeys(64), [
    peer,
    peerWithTimeOut,
    redisCpu,
    reentrant,
    control,
  ]),
  cluster: row('64 callers on Cluster', freeKeys(64), [peer, peerWithTimeOut], 'cluster'),
  'hot-key': row('Hot key', hotKey(32), [peer, peerWait, redisson, redissonWait]),
  express: row('Express route', route('express'), [peer, unlocked]),
  koa: row('Koa route', route('koa'), [peer, unlocked]),

  'one-caller-delayed': delayed('One caller', { ...freeKeys(1), rounds: 15 }, [peer]),
  '64-callers-delayed': delayed('64 callers', freeKeys(64), [peer]),
  'hot-key-delayed': delayed('Hot key', hotKey(32), [peer, peerWait]),

  'koa-replay': row('Replay on Koa', route('koa', 1024), replay),
  'held-locks': row('Held locks', heldLocks(10_000), [heap]),
  'commit-once': commitOnce(1),
  'commit-once-8': commitOnce(8),
};

/** These run only when --row names them. */
export const extraRows = {
  'hot-key-cluster': row('Hot key on Cluster', hotKey(32), [peer, peerWait], 'cluster'),
  'express-delayed': delayed('Express route', route('express'), [peer, unlocked]),
  'koa-delayed': delayed('Koa route', route('koa'), [peer, unlocked]),
  'express-replay': row('Replay on Express', route('express', 1024), replay),
  'koa-reentrant': row('Koa route', route('koa'), [reentrant, control]),
  '640-callers': row('640 callers', freeKeys(64), [growth]),
  'long-queue': row('Long queue', { ...hotKey(32), sliceMs: 1000 }, [growth]),
  'many-held-locks': row('100,000 held locks', heldLocks(10_000), [growth]),
};
