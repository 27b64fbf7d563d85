import type { HeldLock, Scope, Unpin } from '../core/held-lock.js';
import { lostError } from '../errors.js';
import { afterThisTurn } from '../support/real-time.js';
import type { RunLocked } from './admission.js';
import { isTimeout, type Ending, type Exchange } from './exchange.js';
import type { GuardedRequest } from './guarded-request.js';
import { RequestWork, type Patience } from './request-work.js';

const CLIENT_LEFT = 'its client left before the response was done';

/** A request's work under a lock. The lock is released when the work is over. */
export class RequestLock extends RequestWork {
  readonly #held: HeldLock;
  readonly #request: GuardedRequest;
  readonly #outerLocks: Scope;
  readonly #unpin: Unpin;
  readonly #beforeRelease: (() => void) | undefined;

  constructor(
    { held, beforeRelease }: RunLocked,
    request: GuardedRequest,
    exchange: Exchange,
    patience: Patience,
    onOver: () => void,
  ) {
    super(request, exchange, patience, onOver);
    this.#held = held;
    this.#request = request;
    this.#outerLocks = request.locks;
    this.#beforeRelease = beforeRelease;
    // From here on, the pin stands for the request's work. It also keeps a lock that this one re-enters.
    this.#unpin = held.pin();
    void held.finish(true);
    request.locks = [...request.locks, held];
    held.onOver(() => this.isOver && this.stopTimers());
  }

  override get hasLostItsLock(): boolean {
    const status = this.wholeStatus;
    return this.isOver && (status === undefined || status >= 500 || isTimeout(status));
  }

  /** Runs the handler, so that under `reentrant` its nested calls can re-enter the lock. */
  run<Result>(handler: () => Result): Result {
    return this.#held.host.scopes.runInside(this.#outerLocks, this.#held, handler);
  }

  /**
   * The last bytes wait until Redis has confirmed the release, or the client's next request could
   * overtake it. A handler that ends with its answer has settled within this turn of the event loop.
   * The response of one that works on does not wait.
   */
  override responseEnded(ending: Ending, status: number): Promise<unknown> {
    const held = this.#held;
    // Work that nobody can see may go on after the release.
    if (ending === 'abandoned')
      held.onOver(() => held.isReleased && held.abort(lostError(CLIENT_LEFT)));
    void super.responseEnded(ending, status);
    return new Promise((resolve) => afterThisTurn(() => resolve(this.#release)));
  }

  /** A job that has the lock's signal can stop now. One that is awaited is left to finish. */
  bodyCutOff(): void {
    const isAwaited = this.pendingCalls > 0 || this.#held.pinCount > 1;
    if (!isAwaited) this.#held.abort(lostError(CLIENT_LEFT));
  }

  override detach(): void {
    this.#request.locks = this.#outerLocks;
    super.detach();
  }

  protected override end(): void {
    const held = this.#held;
    const { givenUpFor, wholeStatus, isOver: wasOver } = this;
    if (givenUpFor) held.lose(lostError(givenUpFor));
    if (!wasOver) {
      this.#beforeRelease?.();
      held.hasSucceeded = !givenUpFor && wholeStatus !== undefined && wholeStatus < 400;
      void this.#unpin(held.hasSucceeded);
    }
    // `waitUntil` is not waited for any longer either.
    if (givenUpFor) void held.unlock();
    super.end();
  }

  protected override get isStillHeld(): boolean {
    return this.#held.isHeld;
  }

  /** The release, if it has been sent. It settles within `redisTimeout`. */
  get #release(): Promise<unknown> | undefined {
    return this.#held.isReleased ? this.#held.finish(false) : undefined;
  }
}
