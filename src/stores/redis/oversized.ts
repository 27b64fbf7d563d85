import { onceWarning } from '../../support/warning.js';
import type { StoreError } from '../store.js';
import type { Release } from './release.js';

/** Redis cannot be set to refuse less than 1 MiB, and a character takes three bytes at most. */
const LARGE_DATA = 2 ** 20 / 4;
/** One or two closed connections may be chance. */
const MAX_CONNECTIONS = 3;
const TOO_LARGE = /Protocol error|too (big|large)|request size/i;
const RESULT_DROPPED =
  'Redis does not accept a record of this size, so it is kept without its result. Its work does ' +
  "not run again, but cannot be replayed. Lower maxBytes, or raise Redis's limits.";

export function isLarge({ record }: Release): boolean {
  return !!record && record.data.length > LARGE_DATA;
}

/**
 * Gives up a result that Redis refuses as too large. Redis then closes the shared connection, with
 * an error or without, and sending the record again would close the next one too.
 */
export class OversizedRecords {
  readonly #sockets = new WeakMap<Release, Set<unknown>>();
  readonly #warn = onceWarning();

  /** Call before each write of a record that may be large. */
  writing(release: Release, socket: unknown): void {
    const sockets = this.#sockets.get(release) ?? new Set();
    this.#sockets.set(release, sockets.add(socket));
    if (sockets.size > MAX_CONNECTIONS) this.#dropResult(release);
  }

  failed(release: Release, { cause }: StoreError): void {
    if (cause instanceof Error && TOO_LARGE.test(cause.message)) this.#dropResult(release);
  }

  #dropResult(release: Release): void {
    if (!isLarge(release)) return;
    release.dropResult();
    this.#warn(RESULT_DROPPED);
  }
}
