import { fromStoreError, labelError, lostError } from '../errors.js';
import type { Lock } from '../lock.js';
import { aLease, aPromise } from '../options/rules.js';
import { check } from '../options/validate.js';
import type { Grant } from '../stores/store.js';
import { Timer } from '../support/timer.js';
import type { Engine } from './engine.js';
import { trustedUntil } from './lease.js';

/**
 * A hold, as `resume` gives it. Any instance may extend or end the hold meanwhile, so each call asks
 * the store. The locker keeps no reference to it, and an application may simply drop it.
 */
export class ResumedHold implements Lock {
  readonly keys: readonly string[];
  readonly fencingToken: number | undefined;
  readonly #engine: Engine;
  readonly #name: string;
  readonly #grants: readonly Grant[];
  readonly #takenAt: number;
  readonly #controller = new AbortController();
  readonly #work = new Set<Promise<unknown>>();
  #trustedUntil: number;
  /** The end of the longest extension that was sent. It may have run even if it failed. */
  #askedUntil = 0;
  #expiry: Timer | undefined;
  #isUnlocked = false;

  /** `takenAt` is in epoch milliseconds. */
  constructor(engine: Engine, name: string, grants: Grant[], takenAt: number) {
    this.keys = grants.map(({ claim }) => claim.key);
    this.fencingToken = grants[0]!.token;
    this.#engine = engine;
    this.#name = name;
    this.#grants = grants;
    this.#takenAt = takenAt;
    const ends = grants.map(({ since, claim }) => trustedUntil(since, claim.leaseMs));
    this.#trustedUntil = Math.min(...ends);
  }

  /** Its timer starts at first use, or every hold that was only looked at would stay in memory. */
  get signal(): AbortSignal {
    this.#watchExpiry();
    return this.#controller.signal;
  }

  async extend(ms: number): Promise<void> {
    check(ms, aLease, 'The argument of extend');
    if (this.#isUnlocked) throw this.#label(lostError('it has been released'));
    const { store } = this.#engine;
    this.#askedUntil = Math.max(this.#askedUntil, performance.now() + ms);
    const renewals = this.#grants.map(({ claim }) => store.renew(claim, Math.ceil(ms)));
    const starts = await Promise.all(renewals).catch((error: unknown) => {
      throw this.#label(fromStoreError(error));
    });
    if (!starts.every((since) => since !== null)) {
      // The other keys have just got a longer lease, and the token no longer resumes them.
      if (starts.some((since) => since !== null)) await this.unlock();
      throw this.#lose();
    }
    this.#trustedUntil = Math.max(this.#trustedUntil, trustedUntil(Math.min(...starts), ms));
  }

  async unlock(): Promise<boolean> {
    if (this.#isUnlocked) return false;
    this.#isUnlocked = true;
    this.#expiry?.cancel();
    const { queues, events } = this.#engine;
    const options = { cooldownMs: 0, expiresAt: Math.max(this.#trustedUntil, this.#askedUntil) };
    let error: unknown;
    try {
      const results = await Promise.all(this.#grants.map((each) => queues.release(each, options)));
      if (results.includes('gone')) return (this.#lose(), false);
    } catch (thrown) {
      error = this.#label(fromStoreError(thrown));
    }
    // The clock of the instance that took the hold may be ahead of this one's.
    const heldMs = Math.max(Date.now() - this.#takenAt, 0);
    const event = { keys: this.keys, name: this.#name, waitedMs: 0, heldMs, error };
    if (error) events.emit('unavailable', event);
    events.emit('released', event);
    return !error;
  }

  waitUntil(work: PromiseLike<unknown>): void {
    check(work, aPromise, 'The argument of waitUntil');
    const settled: Promise<unknown> = Promise.allSettled([work]).then(() =>
      this.#work.delete(settled),
    );
    this.#work.add(settled);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const released = this.#unlockAfterWork();
    if (this.#work.size === 0) await released;
  }

  async #unlockAfterWork(): Promise<void> {
    while (this.#work.size > 0) await Promise.all(this.#work);
    await this.unlock();
  }

  readonly #watchExpiry = (): void => {
    this.#expiry?.cancel();
    if (this.#isUnlocked) return;
    if (performance.now() >= this.#trustedUntil) this.#lose();
    else this.#expiry = Timer.background(this.#trustedUntil, this.#watchExpiry);
  };

  /** A hold that ends by itself is no fault, so there is no 'lost' event. */
  #lose(): unknown {
    const error = this.#label(lostError('its hold has ended'));
    this.#engine.scopes.runOutside(() => this.#controller.abort(error));
    return error;
  }

  #label(error: unknown): unknown {
    return labelError(error, this.#name, this.keys);
  }
}
