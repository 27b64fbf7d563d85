import { now, type Kind } from './history.js';
import type { Random } from './random.js';

/** Short enough for a fault to outlast it. Also the watchdog's timeout. */
export const SHORT_LEASE_MS = 750;
/** Longer than a round, so that an orphan cannot expire before it is found. */
export const LONG_LEASE_MS = 600_000;
/** -1 is the watchdog. */
export const LEASES_MS = [SHORT_LEASE_MS, -1, LONG_LEASE_MS];
export const WAITS_MS = [0, 20, 200, 200];
export const PERMITS = 3;
const COOLDOWN_MS = 8;

type Use = Kind | 'several' | 'once' | 'plain+cooldown' | 'write+cooldown';

/** Some keys, and the callers that compete for them. */
export interface Arena {
  name: string;
  keys: number;
  /** Callers in each Node process. */
  callers: number;
  uses: Use[];
  /** What Java's one caller does here, if it has one. */
  javaUses?: Use[];
  /**
   * hot   short holds of keys that change each second, so that a dead holder stalls them briefly
   * slow  holds that last for leases, so that faults strike in the middle of them
   * wide  many callers of one kind on many keys, whose commands share socket writes
   */
  pace: 'hot' | 'slow' | 'wide';
}

const EXCLUSIVE: Use[] = ['plain', 'plain', 'fenced', 'fenced', 'several'];
const READ_WRITE: Use[] = ['read', 'read', 'write'];
const MIXED: Use[] = ['plain', 'read', 'permits', 'write+cooldown'];
const COOLING: Use[] = ['plain+cooldown', 'plain'];

export const ARENAS: Arena[] = [
  { name: 'hot', pace: 'hot', keys: 5, callers: 8, uses: EXCLUSIVE, javaUses: EXCLUSIVE },
  { name: 'several', pace: 'hot', keys: 40, callers: 6, uses: ['several'], javaUses: ['several'] },
  { name: 'rw', pace: 'hot', keys: 6, callers: 8, uses: READ_WRITE, javaUses: READ_WRITE },
  { name: 'permits', pace: 'hot', keys: 3, callers: 6, uses: ['permits'] },
  { name: 'cooldown', pace: 'hot', keys: 3, callers: 2, uses: COOLING, javaUses: ['plain'] },
  // Not for Java, whose read/write lock ignores a plain holder.
  { name: 'mixed', pace: 'hot', keys: 3, callers: 3, uses: MIXED },
  { name: 'slow', pace: 'slow', keys: 4, callers: 3, uses: EXCLUSIVE, javaUses: EXCLUSIVE },
  { name: 'slow-rw', pace: 'slow', keys: 3, callers: 2, uses: READ_WRITE, javaUses: READ_WRITE },
  { name: 'slow-permits', pace: 'slow', keys: 1, callers: 2, uses: ['permits'] },
  { name: 'wide', pace: 'wide', keys: 400, callers: 12, uses: ['plain'] },
  { name: 'wide-fenced', pace: 'wide', keys: 400, callers: 12, uses: ['fenced'] },
];

/** The keys of the bulk: plain locks that do not wait, and so cost the least CPU. */
export const BULK_KEYS = 30_000;

export interface Order {
  use: Use;
  keys: string[];
  kind: Kind;
  permits: number;
  cooldownMs: number;
  waitMs: number;
  /** -1 is the watchdog. */
  leaseMs: number;
  holdMs: number;
}

/** Keys are new in each round, so that a round's history can be checked and dropped. */
export function drawKey(random: Random, round: number, arena: Arena) {
  const second = arena.pace === 'hot' ? Math.floor(now() / 1000) : 0;
  return `${round}:${arena.name}:${second}:${random.between(0, arena.keys)}`;
}

export function drawOrder(random: Random, round: number, arena: Arena, uses = arena.uses): Order {
  const use = random.pick(uses);
  const keys = Array.from({ length: use === 'several' ? 2 : 1 }, () =>
    drawKey(random, round, arena),
  );
  return {
    use,
    keys: [...new Set(keys)],
    kind: use === 'several' ? 'plain' : (use.split('+')[0] as Kind),
    permits: use === 'permits' ? PERMITS : 1,
    cooldownMs: use.endsWith('cooldown') ? COOLDOWN_MS : 0,
    waitMs: random.pick(WAITS_MS),
    leaseMs: random.pick(LEASES_MS),
    holdMs:
      arena.pace === 'slow' ? random.between(0, 2 * SHORT_LEASE_MS) : random.pick([0, 0, 0, 1]),
  };
}

export function optionsOf({ kind, ...order }: Omit<Order, 'use' | 'keys' | 'holdMs'>) {
  return {
    timeOut: order.waitMs,
    expireTime: order.leaseMs,
    cooldown: order.cooldownMs,
    fencing: kind === 'fenced',
    mode: kind === 'read' || kind === 'write' ? kind : undefined,
    permits: kind === 'permits' ? order.permits : undefined,
  };
}

export function leaseOf({ leaseMs }: Pick<Order, 'leaseMs'>) {
  return leaseMs === -1 ? SHORT_LEASE_MS : leaseMs;
}

/** The names under which a grant is counted. */
export function traitsOf({ use, leaseMs, waitMs }: Order) {
  return [use, leaseMs === -1 ? 'watchdog' : 'fixed lease', waitMs > 0 ? 'waiting' : 'not waiting'];
}
