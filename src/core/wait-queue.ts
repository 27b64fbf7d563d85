import { StoreError } from '../stores/store.js';
import type { Claim, Grant, Outcome, Refusal, Store } from '../stores/store.js';
import { Timer } from '../timer.js';
import type { Cancellation } from './cancellation.js';

/** A release message can be lost, and an expiry sends none. */
const LOOK_EVERY_MS = 1000;

/** How long this process has kept a key to itself. See hand-off.ts. */
export interface Streak {
  readonly handOffs: number;
  readonly since: number;
}

export type Turn = Grant & { readonly streak?: Streak | undefined };

export interface Wish {
  newClaim(): Claim;
  readonly deadline: number;
  readonly cancellation: Cancellation;
}

interface Waiter {
  readonly wish: Wish;
  overdue: boolean;
  resolve(outcome: Turn | Refusal): void;
  reject(error: unknown): void;
}

/** This process's waiters for one key and kind, first in first out. Only the first asks the store. */
export class WaitQueue {
  /** Why the key could not be had, last we heard. */
  refusal: Refusal;
  readonly #store: Store;
  readonly #waiters: Waiter[] = [];
  readonly #onEmpty: () => void;
  #state: 'idle' | 'asking' | 'paused' | 'closed' = 'idle';
  #wokenMeanwhile = false;
  #outage: StoreError | undefined;
  #nextLook: Timer | undefined;

  constructor(store: Store, refused: Claim, refusal: Refusal, onEmpty: () => void) {
    this.#store = store;
    this.refusal = refusal;
    const unwatch = store.watch(refused, () => this.look());
    this.#onEmpty = () => {
      unwatch();
      onEmpty();
    };
    this.#lookLater();
  }

  get length(): number {
    return this.#waiters.length;
  }

  get isIdle(): boolean {
    return this.#state === 'idle';
  }

  join(wish: Wish): Promise<Turn | Refusal> {
    return new Promise((resolve, reject) => {
      const timer = Timer.foreground(wish.deadline, () => this.#timeOut(waiter));
      const stopListening = wish.cancellation.onCancel((reason) => waiter.reject(reason));
      const leave = (): void => {
        timer.cancel();
        stopListening();
        this.#remove(waiter);
      };
      const waiter: Waiter = {
        wish,
        overdue: false,
        resolve: (outcome) => (leave(), resolve(outcome)),
        reject: (error) => (leave(), reject(error)),
      };
      this.#waiters.push(waiter);
    });
  }

  /** Tries for the key now, or when the attempt in progress has failed. */
  look(streak?: Streak): void {
    if (this.isIdle) this.serve((claim) => this.#store.acquire(claim), streak);
    else this.#wokenMeanwhile = true;
  }

  /** Makes an attempt for the first waiter of an idle queue. */
  serve(attempt: (claim: Claim) => Promise<Outcome>, streak: Streak | undefined): void {
    const first = this.#waiters[0]!;
    this.#enter('asking');
    attempt(first.wish.newClaim()).then(
      (outcome) => {
        this.#outage = undefined;
        if (outcome.granted) this.#grant(first, { ...outcome, streak });
        else this.refusal = outcome;
        this.#carryOn();
      },
      (error: unknown) => {
        // The waiters still have time, and Redis may be back before it is up.
        this.#outage = error instanceof StoreError ? error : undefined;
        if (this.#outage?.reason !== 'unreachable') {
          first.reject(error);
          this.#wokenMeanwhile = true;
        }
        this.#carryOn();
      },
    );
  }

  /** Ignores wake-ups until the returned function has been called and its delay has passed. */
  pause(): (delayMs: number, streak: Streak | undefined) => void {
    this.#enter('paused');
    return (delayMs, streak) => {
      if (this.#state === 'closed') return;
      const resume = (): void => {
        this.#state = 'idle';
        this.look(streak);
      };
      if (delayMs === 0) resume();
      else this.#nextLook = Timer.background(performance.now() + delayMs, resume);
    };
  }

  #grant(waiter: Waiter, turn: Turn): void {
    const { claim, since } = turn;
    const expiresAt = since + claim.leaseMs;
    this.refusal = { granted: false, freeAt: expiresAt, cooling: false };
    // The next waiter may fit in beside a holder of a shared kind.
    this.#wokenMeanwhile = claim.kind === 'read' || claim.permits > 1;
    if (this.#waiters[0] === waiter) return waiter.resolve(turn);
    // Cancelled meanwhile. The store retries a release that fails.
    this.#store.release(claim, { cooldownMs: 0, expiresAt }).catch(() => {});
    this.#wokenMeanwhile = true;
  }

  #carryOn(): void {
    for (const waiter of this.#waiters.filter(({ overdue }) => overdue)) this.#turnAway(waiter);
    if (this.#state === 'closed') return;
    this.#state = 'idle';
    if (this.#wokenMeanwhile) this.look();
    else this.#lookLater();
  }

  #enter(state: 'asking' | 'paused' | 'closed'): void {
    this.#state = state;
    this.#wokenMeanwhile = false;
    this.#nextLook?.cancel();
  }

  #lookLater(): void {
    const poll = performance.now() + LOOK_EVERY_MS;
    const at = this.#outage ? poll : Math.min(poll, this.refusal.freeAt + 1);
    this.#nextLook = Timer.background(at, () => this.look());
  }

  #timeOut(waiter: Waiter): void {
    // Only the answer that is on its way can tell a busy key from a silent Redis.
    if (this.#state === 'asking') waiter.overdue = true;
    else this.#turnAway(waiter);
  }

  #turnAway(waiter: Waiter): void {
    if (this.#outage) waiter.reject(this.#outage);
    else waiter.resolve(this.refusal);
  }

  #remove(waiter: Waiter): void {
    const index = this.#waiters.indexOf(waiter);
    if (index === -1) return;
    this.#waiters.splice(index, 1);
    if (this.#waiters.length > 0) return;
    this.#enter('closed');
    this.#onEmpty();
  }
}
