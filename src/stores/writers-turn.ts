import type { Claim } from './store.js';

/** A waiter asks again every second, which renews its turn. One that has died or left does not. */
const LONGEST_TURN_MS = 2000;

/**
 * For how long a writer that readers have refused keeps new readers out. Without a turn, readers
 * that always overlap would keep it waiting for ever.
 */
export function turnMsOf({ waitsUntil = 0 }: Claim): number {
  return Math.min(Math.max(Math.ceil(waitsUntil - performance.now()), 0), LONGEST_TURN_MS);
}
