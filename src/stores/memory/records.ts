import { onceWarning } from '../../support/warning.js';
import { withoutResult } from '../records.js';
import type { WorkRecord } from '../store.js';

/** Beyond this, the oldest records give up their results. */
const MAX_RESULT_BYTES = 64 * 2 ** 20;
/** Beyond this, no new work is taken on. A key takes about 500 bytes beside its result. */
const MAX_KEYS = 250_000;
/** An expired key that is not used again is dropped by a write, this often at most. */
const SWEEP_MS = 10_000;
const RESULTS_DROPPED =
  'The memory store is full, and drops the results of its oldest records. Their work does not ' +
  'run again, but cannot be replayed. Use Redis, or a shorter retention.';

/** What is known of a key's work beyond its lease. */
export interface Work {
  readonly fingerprint: string | undefined;
  /** Who has begun the work, for as long as there is no record. */
  readonly owner?: string;
  record?: WorkRecord;
  expiresAt: number;
}

/** The memory store's records and unknown outcomes, within a fixed amount of memory. */
export class Records {
  readonly #works = new Map<string, Work>();
  /** Those that have a result to give up, oldest first. */
  readonly #withResult = new Set<Work>();
  readonly #warn = onceWarning();
  #resultBytes = 0;
  #nextSweep = 0;

  /** Nothing is forgotten to make room, because a retry of forgotten work would run again. */
  get isFull(): boolean {
    this.#sweep();
    return this.#works.size >= MAX_KEYS;
  }

  get(key: string): Work | undefined {
    const work = this.#works.get(key);
    if (!work || work.expiresAt > performance.now()) return work;
    this.delete(key);
    return undefined;
  }

  set(key: string, work: Work): void {
    this.delete(key);
    this.#works.set(key, work);
    if (!work.record || work.record.data === work.record.marker) return;
    this.#withResult.add(work);
    this.#resultBytes += bytesOf(work.record);
    this.#sweep();
    if (this.#resultBytes > MAX_RESULT_BYTES) this.#makeRoom();
  }

  delete(key: string): void {
    const work = this.#works.get(key);
    if (work) this.#dropResult(work);
    this.#works.delete(key);
  }

  #dropResult(work: Work): void {
    if (!this.#withResult.delete(work)) return;
    this.#resultBytes -= bytesOf(work.record!);
    work.record = withoutResult(work.record!);
  }

  #sweep(): void {
    if (performance.now() >= this.#nextSweep) this.#dropExpired();
  }

  #dropExpired(): void {
    const now = performance.now();
    this.#nextSweep = now + SWEEP_MS;
    for (const [key, { expiresAt }] of this.#works) if (expiresAt <= now) this.delete(key);
  }

  /**
   * Frees a tenth at a time, so that a full store is not searched at every write. The newest result
   * stays whatever its size, because its retry is the likeliest.
   */
  #makeRoom(): void {
    this.#dropExpired();
    for (const work of this.#withResult) {
      if (this.#resultBytes <= MAX_RESULT_BYTES * 0.9 || this.#withResult.size === 1) return;
      this.#warn(RESULTS_DROPPED);
      this.#dropResult(work);
    }
  }
}

/** A character takes two bytes at most. */
function bytesOf({ data }: WorkRecord): number {
  return 2 * data.length;
}
