import { drawJob, type OnceArena } from './once-workload.js';
import type { Random } from './random.js';
import { drawOrder, LEASES_MS, PERMITS, SHORT_LEASE_MS, WAITS_MS } from './workload.js';
import type { Arena, Order } from './workload.js';

const EXCLUSIVE: Arena['uses'] = ['plain', 'plain', 'fenced', 'several'];

/** Their callers are clients, which spread their requests over all the Node processes. */
export const httpArenas = (wideClients: number): (Arena | OnceArena)[] => [
  { name: 'http-hot', pace: 'hot', keys: 4, callers: 10, uses: EXCLUSIVE },
  { name: 'http-rw', pace: 'hot', keys: 3, callers: 6, uses: ['read', 'read', 'write'] },
  { name: 'http-permits', pace: 'hot', keys: 1, callers: 6, uses: ['permits'] },
  { name: 'http-slow', pace: 'slow', keys: 3, callers: 5, uses: EXCLUSIVE },
  { name: 'http-wide', pace: 'wide', keys: 8 * wideClients, callers: wideClients, uses: ['plain'] },
  { name: 'request', via: 'idempotent', keys: 30, callers: 8, workMs: 100, pauseMs: 30 },
  {
    name: 'slow-request',
    via: 'idempotent',
    keys: 6,
    callers: 6,
    workMs: 2 * SHORT_LEASE_MS,
    pauseMs: 50,
  },
];

type Route = Pick<Order, 'kind' | 'permits' | 'waitMs' | 'leaseMs' | 'cooldownMs'> & {
  use?: Order['use'];
};

/** Middleware has its options from the start, so each combination has a route. */
export const ROUTES: Route[] = (
  ['plain', 'fenced', 'read', 'write', 'permits', 'once'] as const
).flatMap((use) =>
  [...new Set(WAITS_MS)].flatMap((waitMs) =>
    LEASES_MS.map((leaseMs) => {
      const kind = use === 'once' ? 'plain' : use;
      return { use, kind, permits: PERMITS, waitMs, leaseMs, cooldownMs: 0 };
    }),
  ),
);

export function pathOf({ use, kind, waitMs, leaseMs }: Route) {
  return `/${use === 'once' ? use : kind}/${waitMs}/${leaseMs}`;
}

/** What a request asks of its handler. */
export interface Errand {
  /** For `idempotent`, its one key is the Idempotency-Key. */
  order: Order;
  /** The handler then works on after its answer. */
  answersFirst: boolean;
  askedAt: number;
}

export function drawErrand(
  random: Random,
  round: number,
  arena: Arena | OnceArena,
): Omit<Errand, 'askedAt'> {
  if ('via' in arena) {
    const { key, waitMs, leaseMs, holdMs } = drawJob(random, round, arena);
    const alone = { use: 'once', kind: 'plain', permits: 1, cooldownMs: 0 } as const;
    return { order: { ...alone, keys: [key], waitMs, leaseMs, holdMs }, answersFirst: false };
  }
  const order = drawOrder(random, round, arena);
  // Long enough for a client to leave and to come back.
  if (arena.pace === 'hot') order.holdMs = random.pick([0, 0, 5, 40]);
  return { order, answersFirst: random.between(0, 5) === 0 };
}
