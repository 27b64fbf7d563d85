import { later } from '../../support/real-time.js';
import type { Claim, WorkRecord } from '../store.js';

const RETRY_MS = 200;
/** Records are large, so only this many characters of them wait for Redis. */
const MAX_RECORD_DATA = 32 * 2 ** 20;

/** A release that Redis has not confirmed. Its times are `performance.now()`. */
export interface Orphan {
  readonly claim: Claim;
  readonly giveUpAt: number;
  readonly coolsUntil?: number | undefined;
  readonly record?: WorkRecord | undefined;
  readonly leavesUnknown?: boolean | undefined;
}

/** Repeats releases until Redis confirms them, since nobody else will free those keys. */
export class Orphans {
  readonly #release: (orphan: Orphan) => Promise<unknown>;
  readonly #waiting = new Set<Orphan>();
  /** Claims whose outcome has become known. A late retry must not make it unknown again. */
  readonly #decided = new WeakSet<Claim>();
  #recordData = 0;
  #isClosed = false;

  constructor(release: (orphan: Orphan) => Promise<unknown>) {
    this.#release = release;
  }

  add(orphan: Orphan): void {
    const data = orphan.record?.data.length ?? 0;
    if (this.#isClosed || performance.now() >= orphan.giveUpAt) return;
    if (data > 0 && this.#recordData + data > MAX_RECORD_DATA) return;
    this.#recordData += data;
    if (this.#waiting.add(orphan).size === 1) later(RETRY_MS, () => this.#retryAll());
  }

  /** Hears of each release before its first try. */
  notice({ claim, leavesUnknown }: Orphan): void {
    if (claim.unknownMs && !leavesUnknown) this.#decided.add(claim);
  }

  /** Gives every orphan one last try. */
  close(): void {
    this.#isClosed = true;
    this.#retryAll();
  }

  #retryAll(): void {
    for (const orphan of this.#waiting) {
      this.#waiting.delete(orphan);
      if (orphan.leavesUnknown && this.#decided.has(orphan.claim)) continue;
      const ended = (): number => (this.#recordData -= orphan.record?.data.length ?? 0);
      this.#release(orphan).then(ended, () => (ended(), this.add(orphan)));
    }
  }
}
