import type { Claim, StoreError } from '../store.js';
import type { Batcher } from './batcher.js';
import type { Receipt } from './receipt.js';
import { operationOn } from './operation.js';

const RETRY_MS = 200;

interface Orphan {
  readonly claim: Claim;
  readonly coolsUntil: number;
  readonly expiresAt: number;
}

/** Releases, until Redis confirms it, what may be held there with nobody to release it. */
export class Orphans {
  readonly #batcher: Batcher;
  readonly #waiting = new Set<Orphan>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(batcher: Batcher) {
    this.#batcher = batcher;
  }

  /** Undoes an acquire that failed, in case it ran or still will. */
  undo(claim: Claim, error: StoreError, { sentAt, writes, pending }: Receipt): void {
    if (sentAt === 0) return;
    // A refusal that was sent once is certain; one try mends a script that stopped halfway.
    const certain = error.reason === 'refused' && writes <= 1;
    const release = (): void =>
      this.release(claim, certain ? 0 : performance.now() + claim.leaseMs);
    release();
    // A Cluster redirect or a reconnect can run the acquire after that release.
    if (!certain) pending?.then(release, () => {});
  }

  /** Tries now, and again until `expiresAt`. */
  release(claim: Claim, expiresAt: number): void {
    void this.#send({ claim, coolsUntil: 0, expiresAt }, false);
  }

  /** For a release that has just failed. */
  retry(orphan: Orphan): void {
    if (this.#closed || performance.now() > orphan.expiresAt) return;
    this.#waiting.add(orphan);
    this.#scheduleRound();
  }

  /** Gives every orphan one last try. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    void this.#round();
  }

  /** One round at a time, so that an outage does not multiply them. */
  #scheduleRound(): void {
    if (this.#closed || this.#waiting.size === 0) return;
    this.#timer ??= setTimeout(() => void this.#round(), RETRY_MS).unref();
  }

  async #round(): Promise<void> {
    const orphans = [...this.#waiting];
    this.#waiting.clear();
    await Promise.all(orphans.map((orphan) => this.#send(orphan, true)));
    this.#timer = undefined;
    this.#scheduleRound();
  }

  #send(orphan: Orphan, inBackground: boolean): Promise<unknown> {
    const cooldownMs = Math.max(0, Math.ceil(orphan.coolsUntil - performance.now()));
    return new Promise((resolve, reject) => {
      const release = operationOn(orphan.claim, 'release', cooldownMs, resolve, reject);
      this.#batcher.add({ ...release, inBackground });
    }).catch(() => this.retry(orphan));
  }
}
