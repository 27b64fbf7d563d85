import { randomUUID } from 'node:crypto';
import type { LockInfo } from './store.js';

/** Holders are listed between spaces, and a brace in a key name would move it to another slot. */
const INSTANCE_NAME = /^[^\s\p{C}{}]{1,255}$/u;
/** Stands in the place of an instance in the owner id of a hold, which belongs to no process. */
export const HOLD = '(hold)';
const NAMED_OWNER = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}:(\d{1,16})@(.+)$/;

/**
 * Returns a function that gives a new owner id at each call: `<uuid>:<n>`, as in Redisson.
 * With an instance the id is `<uuid>:<n>@<instance>`, and `n` is the epoch time in microseconds.
 */
export function ownerIds(instance: string | undefined, id: string = randomUUID()): () => string {
  let n = 0;
  if (instance === undefined) return () => `${id}:${++n}`;
  return () => {
    // No id may repeat, even within one millisecond or after the clock is set back.
    n = Math.max(n + 1, Date.now() * 1000);
    // Inspection tells an owner from an e-mail address by its 16 digits, also under a faked clock.
    return `${id}:${String(n).padStart(16, '0')}@${instance}`;
  };
}

/** The same owner id under another UUID. */
export function withUuid(owner: string, uuid: string): string {
  return uuid + owner.slice(uuid.length);
}

/** A name that ends in ':write' is refused, because Redisson marks a write lock's owner so. */
export function isInstanceName(value: unknown): value is string {
  if (typeof value !== 'string' || value === HOLD) return false;
  return INSTANCE_NAME.test(value) && !value.endsWith(':write');
}

/** Adds `instance` and `since` to each holder whose owner id tells them. */
export function withInstances(info: LockInfo | null): LockInfo | null {
  if (!info) return null;
  const holders = info.holders.map((holder) => {
    const [, n, instance] = NAMED_OWNER.exec(holder.owner) ?? [];
    if (instance === undefined) return holder;
    return { ...holder, instance, since: Math.floor(Number(n) / 1000) };
  });
  return { ...info, holders };
}
