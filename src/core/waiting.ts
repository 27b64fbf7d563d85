import { KINDS } from '../stores/store.js';
import type { Claim, Kind, Parting, Refusal, Released, Store } from '../stores/store.js';
import { releaseToQueue } from './hand-off.js';
import { WaitQueue, type Turn, type Wish } from './wait-queue.js';

/** A refusal that retries must not follow. */
export type Denial = Refusal & { readonly final?: boolean; readonly cause?: Error };

/** A store whose callers can wait. */
export class Waiting {
  readonly #store: Store;
  readonly #queues = new Map<string, WaitQueue>();

  constructor(store: Store) {
    this.#store = store;
  }

  async acquire(wish: Wish, maxWaiters: number): Promise<Turn | Denial> {
    const claim = wish.newClaim();
    let refusal = this.#queueFor(claim.kind, claim.key)?.refusal;
    if (!refusal) {
      const outcome = await this.#store.acquire(claim);
      if (outcome.granted || performance.now() >= wish.deadline) return outcome;
      refusal = outcome;
    }
    wish.cancellation.throwIfCancelled();
    if (this.#countWaiters(claim.key) >= maxWaiters) return { ...refusal, final: true };
    return (this.#queueFor(claim.kind, claim.key) ?? this.#open(claim, refusal)).join(wish);
  }

  release(turn: Turn, parting: Parting): Promise<Released> {
    const queue = this.#queueFor(turn.claim.kind, turn.claim.key);
    if (queue) return releaseToQueue(this.#store, queue, turn, parting);
    return this.#store.release(turn.claim, parting);
  }

  #queueFor(kind: Kind, key: string): WaitQueue | undefined {
    return this.#queues.size === 0 ? undefined : this.#queues.get(`${kind} ${key}`);
  }

  #countWaiters(key: string): number {
    return KINDS.reduce((sum, kind) => sum + (this.#queueFor(kind, key)?.length ?? 0), 0);
  }

  #open(claim: Claim, refusal: Refusal): WaitQueue {
    const name = `${claim.kind} ${claim.key}`;
    const queue = new WaitQueue(this.#store, claim, refusal, () => this.#queues.delete(name));
    this.#queues.set(name, queue);
    return queue;
  }
}
