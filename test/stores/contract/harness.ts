import type { Locker, LockerOptions, ManualOptions } from '../../../src/index.js';

/** Two instances of one application on a store, under a sysCode that no other test has. */
export type Instances = (options?: LockerOptions) => [Locker, Locker];

export const PATIENT = { timeOut: 15_000 };

/** Each kind, with options for a holder and for a rival that the holder excludes. */
export const KINDS: [name: string, holder: ManualOptions, rival: ManualOptions][] = [
  ['plain', {}, {}],
  ['fenced', { fencing: true }, { fencing: true }],
  ['write', { mode: 'write' }, { mode: 'read' }],
  ['read', { mode: 'read' }, { mode: 'write' }],
  ['permits', { permits: 1 }, { permits: 1 }],
];

/** Starts a wait. A command sent after its first attempt is answered after it, so it is queued. */
export async function startWaiting(locker: Locker, key: string, options: ManualOptions = {}) {
  const granted = locker.lock(key, { ...PATIENT, ...options });
  granted.catch(() => {});
  await locker.inspect(key);
  return { granted };
}

export function nextTurn() {
  return new Promise((resolve) => setImmediate(resolve));
}
