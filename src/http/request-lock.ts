import type { Engine } from '../core/engine.js';
import type { HeldLock, Scope, Unpin } from '../core/held-lock.js';
import { lostError } from '../errors.js';
import type { Lock } from '../lock.js';
import { DEFAULT_LEASE_MS } from '../options/policy.js';
import { Timer } from '../support/timer.js';
import type { Ending, Exchange, ExchangeObserver, HandlerOutcome } from './exchange.js';

const CLIENT_LEFT = 'its client left before the response was done';
const HANDLER_HUNG = 'its client left, and its handler did not finish within abortGrace';
const UPLOAD_CUT_OFF = 'its client cut off the upload, and its handler still waits for the rest';

/**
 * Ties a lock to its request. The lock is released when two things have happened, in either order:
 * the handler has settled, and the response is done. The second of the two calls returns the release.
 */
export class RequestLock implements ExchangeObserver {
  /** For the application. */
  readonly lock: Lock;
  readonly #held: HeldLock;
  readonly #engine: Engine;
  readonly #exchange: Exchange;
  readonly #outerLocks: Scope;
  readonly #abortGrace: number | undefined;
  #unpinHandler: Unpin | undefined;
  #unpinResponse: Unpin | undefined;

  constructor(engine: Engine, held: HeldLock, exchange: Exchange, abortGrace: number | undefined) {
    this.lock = engine.handleFor(held);
    this.#held = held;
    this.#engine = engine;
    this.#exchange = exchange;
    this.#outerLocks = exchange.locks;
    this.#abortGrace = abortGrace;
    this.#unpinHandler = held.pin();
    this.#unpinResponse = held.pin();
    // From here on, the two pins stand for the request's work.
    void held.finish(true);
    exchange.locks = [...exchange.locks, held];
    exchange.observe(this);
  }

  /** Runs the handler, so that under `reentrant` its nested calls can re-enter the lock. */
  run<Result>(handler: () => Result): Result {
    return this.#engine.scopes.runInside(this.#outerLocks, this.#held, handler);
  }

  /** An adapter that cannot see the handler reports 'returned' before it runs the handler. */
  handlerSettled(outcome: HandlerOutcome): Promise<unknown> | undefined {
    const unpin = this.#unpinHandler;
    this.#unpinHandler = undefined;
    const released = unpin?.(outcome !== 'failed');
    this.#exchange.handlerSettled(outcome);
    if (released && this.#exchange.isAnswered) this.#engine.store.flush();
    return released;
  }

  /**
   * The exchange reports this by itself. An adapter can report it sooner, for a response that is
   * ready and that the framework has yet to send, and so wait for the release before it is sent.
   */
  responseDone(succeeded: boolean): Promise<unknown> | undefined {
    const unpin = this.#unpinResponse;
    this.#unpinResponse = undefined;
    if (!unpin || !succeeded || this.#held.policy.cooldownMs === 0) return unpin?.(succeeded);
    // Outer middleware can still turn the response into an error, which earns no cooldown.
    this.#exchange.onFinalStatus((status) => {
      void unpin(status < 400);
      this.#engine.store.flush();
    });
    return undefined;
  }

  /** Releases now, for a handler that will not run or is no longer waited for. */
  cancel(): void {
    void this.#held.unlock();
    // Outer locks on the same key wait for these pins.
    void this.responseDone(false);
    void this.handlerSettled('returned');
  }

  /** For an attempt that a retry replaces. The lock then waits for its handler alone. */
  detach(): void {
    this.#exchange.locks = this.#outerLocks;
    void this.responseDone(false);
  }

  /** For work that may go on after the release, such as the job behind an abandoned response. */
  abortAtRelease(why: string): void {
    this.#held.onOver((held) => {
      if (held.isReleased) held.abort(lostError(why));
    });
  }

  responseEnded(ending: Ending): void {
    if (ending === 'abandoned' && this.#unpinResponse) this.abortAtRelease(CLIENT_LEFT);
    // The release must leave before the response, or the client's next request could overtake it.
    if (this.responseDone(ending === 'complete')) this.#engine.store.flush();
    // The exchange does not report a client that leaves after a complete response.
    if (ending === 'complete') this.#watchUpload();
  }

  clientLeft(): void {
    // A fixed lease ends by itself.
    const graceMs = this.#abortGrace ?? (this.#held.policy.renewed ? DEFAULT_LEASE_MS : undefined);
    if (graceMs !== undefined) this.#after(graceMs, () => this.#giveUp(HANDLER_HUNG));
    if (this.#abortGrace === undefined) this.#watchUpload();
  }

  /** A handler that waits for the rest of an upload that was cut off would wait for ever. */
  #watchUpload(): void {
    if (this.#held.isReleased) return;
    const { requestBody, isClientGone: hadLeft } = this.#exchange;
    if (requestBody === 'none' || requestBody === 'read') return;
    const periodMs = Math.max(this.#engine.settings.watchdogTimeout, this.#abortGrace ?? 0);
    this.#after(periodMs, () => {
      if (hadLeft && this.#exchange.requestBody === 'reading') this.#giveUp(UPLOAD_CUT_OFF);
      else if (this.#held.isHeld) this.#watchUpload();
    });
  }

  #giveUp(why: string): void {
    this.#held.lose(lostError(why));
    this.cancel();
  }

  /** The release cancels the timer. */
  #after(ms: number, fire: () => void): void {
    if (this.#held.isReleased) return;
    const timer = Timer.background(performance.now() + ms, fire);
    this.#held.onOver((held) => held.isReleased && timer.cancel());
  }
}
