// A hold is a lock that belongs to a token, and to no process.
import { configError, fromStoreError, labelError, lostError } from '../errors.js';
import type { Lock } from '../lock.js';
import { prefixOf, redisKeys, type Policy } from '../options/policy.js';
import { KINDS } from '../stores/kinds.js';
import { HOLD, ownerIds } from '../stores/owner.js';
import { StoreError, type Claim, type Grant, type Store } from '../stores/store.js';
import type { Engine } from './engine.js';
import { HOLD_KINDS, holderIdOf, newSecret, readToken, writeToken } from './hold-token.js';
import type { HoldTicket } from './hold-token.js';
import { ResumedHold } from './resumed-hold.js';
import { NO_LOCKS } from './scope.js';

/** The name of a hold that has none. */
export const HOLD_NAME = 'hold';

/** Takes all of the keys, and resolves with their token. */
export async function takeHold(
  engine: Engine,
  keys: string[],
  policy: Policy,
  signal: AbortSignal | undefined,
): Promise<string> {
  const { kind, name } = policy;
  if (!HOLD_KINDS.includes(kind)) {
    const advice = 'Give each seat or unit a key of its own.';
    throw configError(`A hold has its keys alone, so it takes no ${KINDS[kind].option}. ${advice}`);
  }
  const terms = { secret: newSecret(), kind, name, keys: redisKeys(policy, keys) };
  const newOwner = ownerIds(HOLD, holderIdOf(terms));
  // It re-enters nothing: a key that it had borrowed would be freed when the outer lock ends.
  const own = { ...policy, outlivesProcess: true, newOwner };
  const lock = await engine.acquire(keys, own, NO_LOCKS, signal);
  const claims = lock.disown();
  if (claims) return writeToken({ ...terms, serials: claims.map(serialOf) });
  void lock.unlock();
  throw labelError(lostError('it ended as it was granted'), name, terms.keys);
}

/** Null unless the token's hold still has all of its keys. */
export async function resumeHold(engine: Engine, token: string): Promise<Lock | null> {
  // Not trimmed: an application may lock on the token's text, which needs a single spelling.
  const ticket = readToken(token);
  if (!ticket) return null;
  const { keyPrefix, sysCode } = engine.settings;
  const ownPrefix = prefixOf({ keyPrefix: keyPrefix(), sysCode }, '');
  if (!ticket.keys.every((key) => key.startsWith(ownPrefix))) return null;
  try {
    const grants = await Promise.all(claimsOf(ticket).map((claim) => find(engine.store, claim)));
    if (!grants.every((grant) => grant !== null)) return null;
    const takenAt = Math.max(...ticket.serials.map(Number)) / 1000;
    return new ResumedHold(engine, ticket.name, grants, takenAt);
  } catch (thrown) {
    // Names label metrics, and until a holder matches, the token's name may be a client's invention.
    const error = labelError(fromStoreError(thrown), HOLD_NAME, ticket.keys);
    const event = { keys: ticket.keys, name: HOLD_NAME, waitedMs: 0, error };
    if (error !== thrown) engine.events.emit('unavailable', event);
    throw error;
  }
}

function serialOf({ owner }: Claim): string {
  return owner.slice(owner.indexOf(':') + 1, owner.indexOf('@'));
}

function claimsOf(ticket: HoldTicket): Claim[] {
  const { kind, keys, serials } = ticket;
  const id = holderIdOf(ticket);
  const common = { kind, leaseMs: 0, permits: 1, minReplicas: 0, waits: false };
  return keys.map((key, index) => {
    return { ...common, key, owner: `${id}:${serials[index]}@${HOLD}`, outlivesProcess: true };
  });
}

/** The claim's grant with the lease that it has left, or null if its key has no such holder. */
async function find(store: Store, claim: Claim): Promise<Grant | null> {
  const since = performance.now();
  const found = await store.inspect(claim.key).catch((error: unknown) => {
    // No hold can have a key that the ACL denies, so the token is forged and Redis is well.
    if (!(error instanceof StoreError && error.reason === 'denied')) throw error;
  });
  if (!found?.holders.some(({ owner }) => owner === claim.owner)) return null;
  // Each resumption is a new holder, so it gets a higher fencing token than the one before.
  const token = KINDS[claim.kind].hasToken ? await store.drawToken(claim) : undefined;
  if (token === null) return null;
  const leaseMs = found.remainingMs ?? Infinity;
  return { granted: true, claim: { ...claim, leaseMs }, since, token };
}
