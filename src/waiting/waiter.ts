import type { Claim, Refusal } from '../stores/store.js';
import { Timer } from '../support/timer.js';
import type { Cancellation } from './cancellation.js';
import type { QueuedGrant } from './hand-off.js';

/** What one call waits for, and for how long. */
export interface WaitOptions {
  /** Called for each attempt. */
  newClaim(): Claim;
  /** The `performance.now()` at which the wait is over. */
  readonly deadline: number;
  readonly cancellation: Cancellation;
  /** The call is refused at once if its key has this many waiters already. */
  readonly maxWaiters: number;
  /** Whether a refusal already tells the caller what it wanted to know, which ends its wait. */
  readonly isAnswer?: ((refusal: Refusal) => boolean) | undefined;
}

/** One call's place in a queue. */
export class Waiter {
  readonly options: WaitOptions;
  readonly outcome: Promise<QueuedGrant | Refusal>;
  /** Its deadline has passed while the store was being asked, so the next reply decides. */
  isOverdue = false;
  readonly #cleanUp: () => void;
  #resolve!: (outcome: QueuedGrant | Refusal) => void;
  #reject!: (error: unknown) => void;

  constructor(options: WaitOptions, onDeadline: () => void, onEnd: () => void) {
    this.options = options;
    this.outcome = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    const timer = Timer.foreground(options.deadline, onDeadline);
    const stopListening = options.cancellation.onCancel((reason) => this.reject(reason));
    this.#cleanUp = () => {
      timer.cancel();
      stopListening();
      onEnd();
    };
  }

  resolve(outcome: QueuedGrant | Refusal): void {
    this.#cleanUp();
    this.#resolve(outcome);
  }

  reject(error: unknown): void {
    this.#cleanUp();
    this.#reject(error);
  }
}
