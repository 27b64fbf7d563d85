import { detached } from '../support/async-context.js';
import { BusyMap } from '../support/busy-map.js';
import { LONGEST_TIMER_MS } from '../support/timer.js';
import type { Lease } from './lease.js';

/** A failed renewal is retried this often in a period, so that a short outage loses nothing. */
const RETRIES_PER_PERIOD = 10;

/** Renews leases three times in their length, all at once so that they share socket writes. */
export class Watchdog {
  readonly #leaseMs: number;
  readonly #periodMs: number;
  /** How many locks need each lease renewed. A nested lock can ask for its outer lock's lease. */
  readonly #leases = new BusyMap<Lease, number>();
  readonly #renewing = new Set<Lease>();
  readonly #failed = new Set<Lease>();
  #interval: NodeJS.Timeout | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(leaseMs: number) {
    this.#leaseMs = leaseMs;
    this.#periodMs = Math.min(leaseMs / 3, LONGEST_TIMER_MS);
  }

  has(lease: Lease): boolean {
    return this.#leases.has(lease);
  }

  add(lease: Lease): void {
    this.#leases.set(lease, (this.#leases.get(lease) ?? 0) + 1);
    this.#interval ??= detached(() =>
      setInterval(() => this.#renewAll(this.#leases.keys()), this.#periodMs).unref(),
    );
  }

  remove(lease: Lease): void {
    const count = this.#leases.get(lease) ?? 0;
    if (count > 1) return void this.#leases.set(lease, count - 1);
    this.#leases.delete(lease);
    this.#failed.delete(lease);
    if (this.#leases.size > 0) return;
    clearInterval(this.#interval);
    clearTimeout(this.#retry);
    this.#interval = this.#retry = undefined;
  }

  #renewAll(leases: Iterable<Lease>): void {
    for (const lease of leases) {
      if (this.#renewing.has(lease)) continue;
      this.#renewing.add(lease);
      this.#failed.delete(lease);
      lease.renew(this.#leaseMs).then(
        () => this.#renewing.delete(lease),
        // The lease keeps the error, and gives it as the cause if it runs out.
        () => this.#retryLater(lease),
      );
    }
  }

  #retryLater(lease: Lease): void {
    this.#renewing.delete(lease);
    if (!this.#leases.has(lease)) return;
    this.#failed.add(lease);
    this.#retry ??= setTimeout(() => {
      this.#retry = undefined;
      this.#renewAll(this.#failed);
    }, this.#periodMs / RETRIES_PER_PERIOD).unref();
  }
}
