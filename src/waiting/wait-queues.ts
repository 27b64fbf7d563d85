import { KINDS } from '../stores/kinds.js';
import type { Claim, Outcome, Refusal, Released, ReleaseOptions, Store } from '../stores/store.js';
import { detached } from '../support/async-context.js';
import { BusyMap } from '../support/busy-map.js';
import type { QueuedGrant } from './hand-off.js';
import { WaitQueue } from './wait-queue.js';
import type { WaitOptions } from './waiter.js';

/** The claim of a call that is alone with its key in this process, and so has no queue yet. */
interface FirstAttempt {
  readonly claim: Claim;
  readonly options: WaitOptions;
  readonly reply: Promise<Outcome>;
  /** Set once the call has had to join a queue after all. */
  queued: Promise<QueuedGrant | Refusal> | undefined;
}

/** Every wait queue over one store: one for each key, kind and limit that has waiters. */
export class WaitQueues {
  readonly #store: Store;
  readonly #queues = new Map<string, Map<string, WaitQueue>>();
  readonly #firstAttempts = new BusyMap<string, FirstAttempt>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** A call has its place before its first attempt, so that no later call can overtake it. */
  acquire(options: WaitOptions): Promise<QueuedGrant | Refusal> {
    const claim = options.newClaim();
    const mayWait = options.maxWaiters > 0 && performance.now() < options.deadline;
    if (mayWait && !this.#queuesOn(claim.key)) return this.#attemptFirst(claim, options);
    return this.#wait(claim, options);
  }

  release(grant: QueuedGrant, options: ReleaseOptions): Promise<Released> {
    const queues = this.#queuesOn(grant.claim.key);
    const queue = queues?.get(queueNameOf(grant.claim));
    if (!queue) return this.#store.release(grant.claim, options);
    const others = [...queues!.values()].filter((each) => each !== queue);
    return queue.release(grant, options, others);
  }

  /**
   * Most keys are free, so the queue is built only when the claim fails or another call comes.
   * With a queue for every call, 64 callers on free keys get about half of the rate.
   */
  #attemptFirst(claim: Claim, options: WaitOptions): Promise<QueuedGrant | Refusal> {
    const reply = this.#store.acquire(claim);
    const first: FirstAttempt = { claim, options, reply, queued: undefined };
    this.#firstAttempts.set(claim.key, first);
    return reply.then(
      (outcome) => {
        if (first.queued || !outcome.granted) return this.#enqueue(first);
        this.#firstAttempts.delete(claim.key);
        return outcome;
      },
      () => this.#enqueue(first),
    );
  }

  #enqueue(first: FirstAttempt): Promise<QueuedGrant | Refusal> {
    if (first.queued) return first.queued;
    this.#firstAttempts.delete(first.claim.key);
    first.queued = detached(() => this.#open(first.claim).start(first.options, first.reply));
    // Its caller gets it only with the reply, and a cancellation can come sooner.
    first.queued.catch(() => {});
    return first.queued;
  }

  async #wait(claim: Claim, options: WaitOptions): Promise<QueuedGrant | Refusal> {
    let refusal = this.#queueFor(claim)?.refusal;
    if (!refusal && this.#asksAlone(claim, options)) {
      const outcome = await this.#store.acquire(claim);
      if (outcome.granted || performance.now() >= options.deadline) return outcome;
      refusal = outcome;
      claim = options.newClaim();
    }
    options.cancellation.throwIfCancelled();
    if (refusal && options.isAnswer?.(refusal)) return refusal;
    if (refusal && this.#isFull(claim, options)) return { ...refusal, final: true };
    const queue = this.#queueFor(claim);
    if (queue) return await queue.join(options);
    // The queue's first attempt belongs to its caller, so it stays in that caller's async context.
    return await this.#open(claim).start(options, this.#store.acquire(claim));
  }

  /**
   * While the key may be free, some calls ask without a place in the queue: one that has no time to
   * wait, one that finds the queue full, and a reader, which takes nothing from earlier readers.
   */
  #asksAlone(claim: Claim, options: WaitOptions): boolean {
    if (performance.now() >= options.deadline || this.#isFull(claim, options)) return true;
    return KINDS[claim.kind].isReadOnly && this.#queueFor(claim) !== undefined;
  }

  #isFull({ key }: Claim, { maxWaiters }: WaitOptions): boolean {
    const queues = [...(this.#queuesOn(key)?.values() ?? [])];
    return queues.reduce((sum, { length }) => sum + length, 0) >= maxWaiters;
  }

  #queueFor(claim: Claim): WaitQueue | undefined {
    return this.#queuesOn(claim.key)?.get(queueNameOf(claim));
  }

  /** A first attempt that is on its way gets its queue here, because its call is not alone. */
  #queuesOn(key: string): Map<string, WaitQueue> | undefined {
    if (this.#firstAttempts.size === 0 && this.#queues.size === 0) return undefined;
    const first = this.#firstAttempts.get(key);
    if (first) void this.#enqueue(first);
    return this.#queues.get(key);
  }

  #open(claim: Claim): WaitQueue {
    const name = queueNameOf(claim);
    const queues = this.#queues.get(claim.key) ?? new Map<string, WaitQueue>();
    const queue = new WaitQueue(this.#store, claim, () => {
      queues.delete(name);
      if (queues.size === 0) this.#queues.delete(claim.key);
    });
    this.#queues.set(claim.key, queues.set(name, queue));
    return queue;
  }
}

/** A waiter with a higher limit must not stand behind one for whom the key is full. */
function queueNameOf({ kind, permits }: Claim): string {
  return `${kind}:${permits}`;
}
