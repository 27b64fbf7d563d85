import { scopedKey } from '../../src/keys/names.js';
import { now } from './history.js';
import type { Random } from './random.js';
import { LONG_LEASE_MS, SHORT_LEASE_MS, WAITS_MS } from './workload.js';

/** A key is asked for during this time, which is long enough for a lease on it to end. */
const KEY_LIFE_MS = 3 * SHORT_LEASE_MS;
export const SCOPE = 'chaos';

/** Some keys whose work must be done once, and the callers that keep asking for it. */
export interface OnceArena {
  name: string;
  via: 'runOnce' | 'idempotent';
  /** How many keys are being asked for at any moment. */
  keys: number;
  /** Callers of `runOnce` in each Node process, or clients in all. */
  callers: number;
  /** The work takes less than this. */
  workMs: number;
  /** Between a caller's calls. Replays are no acquisitions, so they must not fill the machine. */
  pauseMs: number;
}

const SLOW_MS = 2 * SHORT_LEASE_MS;

export const ONCE_ARENAS: OnceArena[] = [
  { name: 'job', via: 'runOnce', keys: 100, callers: 4, workMs: 10, pauseMs: 20 },
  { name: 'slow-job', via: 'runOnce', keys: 6, callers: 2, workMs: SLOW_MS, pauseMs: 50 },
];

export interface Job {
  key: string;
  waitMs: number;
  /** -1 is the watchdog. */
  leaseMs: number;
  holdMs: number;
  /** The work then throws, which frees the key. */
  fails: boolean;
}

export function drawOnceKey(random: Random, round: number, { name, keys }: OnceArena) {
  const newest = Math.floor((now() * keys) / KEY_LIFE_MS);
  return `${round}:${name}:${newest - random.between(0, keys)}`;
}

export function drawJob(random: Random, round: number, arena: OnceArena): Job {
  return {
    key: drawOnceKey(random, round, arena),
    waitMs: random.pick(WAITS_MS),
    leaseMs: random.pick([SHORT_LEASE_MS, -1, -1, LONG_LEASE_MS]),
    holdMs: random.between(0, arena.workMs),
    fails: arena.via === 'runOnce' && random.between(0, 10) === 0,
  };
}

export function redisKeyOf({ via }: OnceArena, key: string) {
  return via === 'runOnce' ? `once:${key}` : scopedKey(SCOPE, key);
}
