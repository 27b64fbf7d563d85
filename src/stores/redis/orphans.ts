import { later } from '../../support/real-time.js';
import { onceWarning } from '../../support/warning.js';
import type { Release } from './release.js';

const RETRY_MS = 200;
/** Results are large, so only this many characters of them wait for Redis. */
const MAX_RESULT_DATA = 32 * 2 ** 20;
const RESULTS_DROPPED =
  'Too many records are waiting for Redis, so further ones wait without their results. ' +
  'Their work does not run again, but cannot be replayed.';

/** Repeats failed releases until Redis confirms them, since nobody else will free those keys. */
export class Orphans {
  /** Whether a release has failed since `close`, so that its key is left behind. */
  hasGivenUp = false;
  readonly #send: (release: Release) => Promise<unknown>;
  /** Each with the characters of its result that are counted in `#resultData`. */
  readonly #waiting = new Map<Release, number>();
  readonly #warn = onceWarning();
  #resultData = 0;
  #isClosed = false;

  constructor(send: (release: Release) => Promise<unknown>) {
    this.#send = send;
  }

  add(release: Release): void {
    this.hasGivenUp = this.#isClosed;
    if (this.#isClosed || performance.now() >= release.giveUpAt) return;
    if (this.#resultData + resultDataOf(release) > MAX_RESULT_DATA) {
      release.dropResult();
      this.#warn(RESULTS_DROPPED);
    }
    const data = resultDataOf(release);
    this.#resultData += data;
    if (this.#waiting.set(release, data).size === 1) later(RETRY_MS, () => this.#retryAll());
  }

  /** Gives every orphan one last try. */
  close(): void {
    this.#isClosed = true;
    this.#retryAll();
  }

  #retryAll(): void {
    for (const [release, data] of this.#waiting) {
      this.#waiting.delete(release);
      if (release.isOutdated) continue;
      const ended = (): number => (this.#resultData -= data);
      this.#send(release).then(ended, () => (ended(), this.add(release)));
    }
  }
}

function resultDataOf({ record }: Release): number {
  return !record || record.data === record.marker ? 0 : record.data.length;
}
