import { detached } from '../support/async-context.js';
import { later } from '../support/real-time.js';
import { KINDS } from '../stores/kinds.js';
import { StoreError } from '../stores/store.js';
import type { Claim, Outcome, Refusal, Released, ReleaseOptions, Store } from '../stores/store.js';
import { Timer } from '../support/timer.js';
import { chooseNextHolder, type QueuedGrant, type Streak } from './hand-off.js';
import { Waiter, type WaitOptions } from './waiter.js';

/** A release message can be lost, and an expiry sends none, so the queue also asks this often. */
const POLL_MS = 1000;

/**
 * | State     | Meaning                        | Event                            | Next state |
 * | --------- | ------------------------------ | -------------------------------- | ---------- |
 * | idle      | Waiting for news of the key    | A release message, or the poll   | asking     |
 * |           |                                | A local release                  | asking     |
 * |           |                                | One that gives others a turn     | releasing  |
 * | asking    | Claims are on their way        | A release message                | outdated   |
 * |           |                                | All replies are in               | idle       |
 * | outdated  | The same, but the key may have | All replies are in               | asking     |
 * |           | been freed since they left     | An exclusive claim is granted    | asking     |
 * | releasing | A release is on its way        | Its reply, if others are waiting | yielding   |
 * |           |                                | Its reply, or a deadline         | asking     |
 * | yielding  | Other processes may ask first  | Their head start is over         | asking     |
 * | closed    | The last waiter has gone       |                                  |            |
 */
type State = 'idle' | 'asking' | 'outdated' | 'releasing' | 'yielding' | 'closed';

/** This process's waiters for one key, kind and limit, in order of arrival. The first asks. */
export class WaitQueue {
  /** Why the key could not be had at the last reply. Undefined before the first. */
  refusal: Refusal | undefined;
  readonly #store: Store;
  readonly #firstClaim: Claim;
  readonly #isShared: boolean;
  readonly #onClose: () => void;
  readonly #waiters: Waiter[] = [];
  #state: State = 'idle';
  /** How many waiters ask at once. It doubles while a shared key keeps being granted. */
  #askers = 1;
  /** The error with which the last attempt failed, if it did. */
  #failure: StoreError | undefined;
  /** It keeps the process alive, because an overdue waiter has no timer of its own any more. */
  #timer: Timer | undefined;
  #unwatch: (() => void) | undefined;

  constructor(store: Store, firstClaim: Claim, onClose: () => void) {
    this.#store = store;
    this.#firstClaim = firstClaim;
    this.#isShared = KINDS[firstClaim.kind].isShared;
    this.#onClose = onClose;
  }

  get length(): number {
    return this.#waiters.length;
  }

  /** Takes in the first waiter, whose claim has been sent and is answered by `reply`. */
  start(options: WaitOptions, reply: Promise<Outcome>): Promise<QueuedGrant | Refusal> {
    const outcome = this.join(options);
    const waiter = this.#waiters[0]!;
    this.#ask(() => reply);
    // The claim may have been on its way for some time.
    waiter.isOverdue = performance.now() >= options.deadline;
    if (options.cancellation.isCancelled) waiter.reject(options.cancellation.reason);
    return outcome;
  }

  join(options: WaitOptions): Promise<QueuedGrant | Refusal> {
    const waiter: Waiter = new Waiter(
      options,
      () => this.#timeOut(waiter),
      () => this.#remove(waiter),
    );
    this.#waiters.push(waiter);
    return waiter.outcome;
  }

  /** The key may be free: asks for it now, or after the replies that are on their way. */
  wake(streak?: Streak): void {
    if (this.#state === 'asking') this.#state = 'outdated';
    if (this.#state !== 'idle') return;
    detached(() => this.#ask((waiter) => this.#claimFor(waiter), streak));
  }

  /** Releases a local holder's key. `others` are this process's queues for its other kinds. */
  release(grant: QueuedGrant, options: ReleaseOptions, others: WaitQueue[]): Promise<Released> {
    const { claim } = grant;
    if (this.#state !== 'idle' || options.cooldownMs > 0 || !KINDS[claim.kind].handsOff) {
      const released = this.#store.release(claim, options);
      this.wake();
      return released;
    }
    const { headStartMs, streak } = chooseNextHolder(grant);
    if (headStartMs === 0) return detached(() => this.#handOff(claim, options, streak));

    this.#enter('releasing');
    const released = this.#store.release(claim, options);
    released.then(
      (result) => {
        for (const other of others) other.wake();
        this.#yield(result === 'awaited' || others.length > 0 ? headStartMs : 0, streak);
      },
      () => this.#yield(0),
    );
    return released;
  }

  #handOff(from: Claim, options: ReleaseOptions, streak: Streak | undefined): Promise<Released> {
    const next = this.#waiters[0]!.options.newClaim();
    const [released, acquired] = this.#store.handOff(from, options, next);
    this.#ask(() => acquired, streak);
    return released;
  }

  #yield(headStartMs: number, streak?: Streak): void {
    if (this.#state !== 'releasing') return;
    const resume = (): void => {
      this.#state = 'idle';
      this.wake(streak);
    };
    if (headStartMs === 0) return resume();
    this.#state = 'yielding';
    this.#timer = detached(() => Timer.foreground(performance.now() + headStartMs, resume));
    // Under a test's fake timers the first timer stands still, and the key would stay unused.
    const timer = this.#timer;
    later(headStartMs + 1, () => this.#timer === timer && this.#state === 'yielding' && resume());
  }

  /** In a backlog the first waiter is about to give up, so a writer's turn lasts for the last one. */
  #claimFor(waiter: Waiter): Promise<Outcome> {
    const claim = waiter.options.newClaim();
    const waitsUntil = Math.max(claim.waitsUntil ?? 0, this.#waiters.at(-1)!.options.deadline);
    return this.#store.acquire({ ...claim, waitsUntil });
  }

  #ask(claimForFirst: (waiter: Waiter) => Promise<Outcome>, streak?: Streak): void {
    this.#enter('asking');
    const attempts = this.#waiters.slice(0, this.#askers).map((waiter, place) => {
      const attempt = place === 0 ? claimForFirst(waiter) : this.#claimFor(waiter);
      return attempt.then(
        (outcome) => this.#answered(waiter, outcome, streak),
        (error: unknown) => this.#failed(waiter, error),
      );
    });
    void Promise.all(attempts).then((granted) => this.#allAnswered(granted));
  }

  #answered(waiter: Waiter, outcome: Outcome, streak: Streak | undefined): boolean {
    this.#failure = undefined;
    if (!outcome.granted) {
      this.refusal = outcome;
      return false;
    }
    const { claim, since } = outcome;
    const expiresAt = since + claim.leaseMs;
    if (!this.#waiters.includes(waiter)) {
      // The waiter was cancelled meanwhile. The store itself retries a release that fails.
      this.#store.release(claim, { cooldownMs: 0, expiresAt }).catch(() => {});
      this.refusal = undefined;
      this.wake();
      return true;
    }
    if (!this.#isShared) {
      const { fingerprint } = claim;
      this.refusal = { granted: false, freeAt: expiresAt, cooling: false, fingerprint };
      // The grant is newer than any release message so far.
      if (this.#state === 'outdated') this.#state = 'asking';
    }
    waiter.resolve({ ...outcome, streak });
    return true;
  }

  #failed(waiter: Waiter, error: unknown): false {
    this.#failure = error instanceof StoreError ? error : undefined;
    // After a transient failure the waiter stays: Redis may be back before its deadline.
    if (this.#failure?.isTransient) return false;
    waiter.reject(error);
    this.wake();
    return false;
  }

  #allAnswered(granted: boolean[]): void {
    const mayHaveRoom = this.#isShared && granted.every(Boolean);
    if (!mayHaveRoom) {
      for (const waiter of this.#waiters.filter(this.#isAtItsEnd)) this.#turnAway(waiter);
    }
    if (this.#state === 'closed') return;
    if (this.#isShared) this.#askers = Math.max(2 * granted.filter(Boolean).length, 1);
    const asksAgain = mayHaveRoom || this.#state === 'outdated';
    this.#state = 'idle';
    if (asksAgain) this.wake();
    else detached(() => this.#listen());
  }

  readonly #isAtItsEnd = ({ isOverdue, options }: Waiter): boolean =>
    isOverdue || (!this.#failure && !!this.refusal && !!options.isAnswer?.(this.refusal));

  /** Waits for a release message, the end of the holder's lease, or the next poll. */
  #listen(): void {
    const poll = performance.now() + POLL_MS;
    const freeAt = this.#failure ? Infinity : (this.refusal?.freeAt ?? Infinity);
    this.#timer = Timer.foreground(Math.min(poll, freeAt + 1), () => this.wake());
    this.#unwatch ??= this.#store.watch(this.#firstClaim, () => this.wake());
  }

  #timeOut(waiter: Waiter): void {
    if (this.#state === 'idle' && this.refusal && !this.#failure) return this.#turnAway(waiter);
    // Only the next reply can tell a busy key from a free one, or from a silent Redis.
    waiter.isOverdue = true;
    // If Redis is silent, waiting for the release's reply first would cost a second redisTimeout.
    if (this.#state === 'releasing') this.#state = 'idle';
    if (this.#state === 'idle') this.wake();
  }

  /** Ends a wait with the last reply. Without one, the waiter stays for the next. */
  #turnAway(waiter: Waiter): void {
    if (this.#failure) waiter.reject(this.#failure);
    else if (this.refusal) waiter.resolve(this.refusal);
  }

  #remove(waiter: Waiter): void {
    const index = this.#waiters.indexOf(waiter);
    if (index === -1) return;
    this.#waiters.splice(index, 1);
    if (this.#waiters.length > 0) return;
    this.#enter('closed');
    if (this.#unwatch) detached(this.#unwatch);
    this.#onClose();
  }

  #enter(state: State): void {
    this.#state = state;
    this.#timer?.cancel();
  }
}
