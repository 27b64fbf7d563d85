import type { Claim, Kind } from '../stores/store.js';
import type { HeldLock, Part } from './held-lock.js';
import type { Hold } from './hold.js';
import type { Policy } from './policy.js';
import type { Services } from './services.js';
import type { Wish } from './wait-queue.js';
import type { Denial } from './waiting.js';

/** The locks that a caller already has, outermost first. */
export type Scope = readonly HeldLock[];

export interface Lender {
  readonly lock: HeldLock;
  readonly hold: Hold;
}

const gateNames = new WeakMap<HeldLock, string>();

export function findLender(services: Services, scope: Scope, key: string): Lender | undefined {
  for (const lock of scope.toReversed()) {
    const hold = lock.lend(key, services);
    if (hold) return { lock, hold };
  }
  return undefined;
}

/** A read under one's own write is a hold of its own, which can outlast the write. */
export function isDowngrade({ hold }: Lender, { kind }: Policy): boolean {
  return hold.claim.kind === 'write' && kind === 'read';
}

/** Re-enters a key. Redis keeps its one owner and its count of 1; only the lease may grow. */
export async function borrow(
  services: Services,
  { lock, hold }: Lender,
  policy: Policy,
  wish: Omit<Wish, 'newClaim'>,
): Promise<Part | Denial> {
  if (formatOf(hold.claim.kind) !== formatOf(policy.kind)) {
    const cause = new Error(
      `The caller holds this key as ${hold.claim.kind} and cannot take it as ${policy.kind}: ` +
        'it would wait for itself.',
    );
    return { granted: false, freeAt: Infinity, cooling: false, final: true, cause };
  }

  if (!gateNames.has(lock)) gateNames.set(lock, services.newOwner());
  const newClaim = (): Claim => ({
    ...hold.claim,
    key: `${gateNames.get(lock)} ${hold.claim.key}`,
    owner: services.newOwner(),
    kind: policy.kind === 'read' ? 'read' : 'plain',
    leaseMs: Infinity,
    permits: 1,
  });
  const gate = await services.gates.acquire({ ...wish, newClaim }, policy.maxWaiters);
  if (!gate.granted) return gate;
  const giveBack = (): void => void services.gates.release(gate, { cooldownMs: 0, expiresAt: 0 });

  try {
    if (lock.isHeld) await bringUpTo(services, hold, policy);
  } catch (error) {
    giveBack();
    throw error;
  }
  return { hold, loan: { lender: lock, giveBack } };
}

async function bringUpTo(services: Services, hold: Hold, policy: Policy): Promise<void> {
  // A long lease would undo what the watchdog is for: freeing the key soon after a crash.
  const renewed = services.watchdog.has(hold) ? undefined : hold.renew(policy.leaseMs);
  await Promise.all([renewed, policy.kind === 'fenced' && drawToken(services, hold)]);
}

async function drawToken({ store }: Services, hold: Hold): Promise<void> {
  hold.token ??= (await store.drawToken(hold.claim)) ?? undefined;
  if (hold.token === undefined) hold.vanish();
}

function formatOf(kind: Kind): Kind {
  return kind === 'fenced' ? 'plain' : kind;
}
