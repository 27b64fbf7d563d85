import { lostError, type LockError } from '../errors.js';
import type { Claim, Lifeline, Released, Store, TiedLease, WorkRecord } from '../stores/store.js';
import { Timer } from '../support/timer.js';
import type { QueuedGrant } from '../waiting/hand-off.js';
import type { WaitQueues } from '../waiting/wait-queues.js';

/** One granted key, and until when it can be trusted. */
export class Lease implements TiedLease {
  readonly claim: Claim;
  token: number | undefined;
  /** The longest cooldown that a lock on it has earned. It starts when the lease is released. */
  cooldownMs = 0;
  loss: LockError | undefined;
  /** Set once the key may have been taken from it. Whoever works under it must be told to stop. */
  doubt: LockError | undefined;
  /** The lock that is told of a loss, once its acquisition is complete. */
  lock: { lose(error: LockError): void; abort(error: LockError): void } | undefined;
  rosterIndex = 0;
  readonly #store: Store;
  readonly #queues: WaitQueues;
  readonly #grant: QueuedGrant;
  readonly #expiry: Timer;
  #lifeline: Lifeline | undefined;
  #renewalError: unknown;
  /** The end of the longest renewal that was sent. It may have run even if it failed. */
  #askedUntil = 0;

  constructor(store: Store, queues: WaitQueues, grant: QueuedGrant) {
    this.#store = store;
    this.#queues = queues;
    this.#grant = grant;
    this.claim = grant.claim;
    this.token = grant.token;
    const expiresAt = trustedUntil(grant.since, grant.claim.leaseMs);
    this.#expiry = Timer.background(expiresAt, () => this.checkExpiry());
    this.#lifeline = grant.lifeline;
    this.#lifeline?.add(this);
  }

  get remainingMs(): number {
    return this.#expiry.at - performance.now();
  }

  /** The key is usually still its own, so a holder is only told. No new lock is built on it. */
  suspect(): void {
    this.checkExpiry();
    if (this.loss) return;
    if (this.lock) this.lock.abort((this.doubt ??= lostError(CUT_OFF)));
    else this.#lose(CUT_OFF);
  }

  check(): void {
    // A renewal never shortens a lease. If this one fails, the release finds out.
    if (!this.loss) this.renew(1).catch(() => {});
  }

  untie(): void {
    const lifeline = this.#lifeline;
    this.#lifeline = undefined;
    lifeline?.remove(this);
  }

  /** Called by the timer, and by code that may run before the timer after a blocked event loop. */
  checkExpiry(): void {
    if (performance.now() >= this.#expiry.at) this.#lose('its lease ended', this.#renewalError);
  }

  /** Makes the remaining lease at least `leastMs`, or sets `loss`. Rejects if the store fails. */
  async renew(leastMs: number): Promise<void> {
    const { longLeaseMs = 0 } = this.claim;
    const leaseMs = Math.max(leastMs, this.#lifeline?.isWorking === false ? 0 : longLeaseMs);
    this.#askedUntil = Math.max(this.#askedUntil, performance.now() + leaseMs);
    try {
      const since = await this.#store.renew(this.claim, leaseMs);
      this.#renewalError = undefined;
      if (since === null) this.#lose(KEY_GONE);
      else this.#expiry.at = Math.max(this.#expiry.at, trustedUntil(since, leaseMs));
    } catch (error) {
      this.#renewalError = error;
      throw error;
    }
  }

  /** Gets a fencing token, unless the lease has one, or sets `loss`. */
  async drawToken(): Promise<void> {
    this.token ??= (await this.#store.drawToken(this.claim)) ?? undefined;
    if (this.token === undefined) this.#lose(KEY_GONE);
  }

  /** Makes its token, and the key's counter, at least `least`, or sets `loss`. */
  async raiseToken(least: number): Promise<void> {
    if (this.token! >= least) return;
    this.token = (await this.#store.drawToken(this.claim, least)) ?? undefined;
    if (this.token === undefined) this.#lose(KEY_GONE);
  }

  stopTimer(): void {
    this.#expiry.cancel();
  }

  release(cooldownMs: number, record?: WorkRecord, leavesUnknown?: boolean): Promise<Released> {
    this.stopTimer();
    const expiresAt = Math.max(this.#expiry.at, this.#askedUntil);
    const options = { cooldownMs, expiresAt, record, leavesUnknown, lifeline: this.#lifeline };
    const released = this.#queues.release(this.#grant, options);
    // Not sooner: the lifeline may end with its last lease, and the release may need it.
    this.untie();
    return released;
  }

  #lose(why: string, cause?: unknown): void {
    if (this.loss) return;
    this.loss = lostError(why, cause);
    this.stopTimer();
    this.lock?.lose(this.loss);
  }
}

const CUT_OFF = 'its process has been cut off from Redis for so long that it may be taken for dead';
const KEY_GONE = 'its key was deleted or taken over';

/** A little early: timers fire late, and Redis's clock may run 100 parts in a million faster. */
export function trustedUntil(since: number, leaseMs: number): number {
  return since + leaseMs - Math.min(leaseMs / 50, 10 + leaseMs / 10_000);
}
