import { afterThisTurn } from '../support/real-time.js';
import { Timer } from '../support/timer.js';
import type { Ending, Exchange, ExchangeObserver } from './exchange.js';

const HANDLER_HUNG = 'its client left, and its handler did not finish within abortGrace';
const UPLOAD_CUT_OFF = 'its client cut off the upload, and its handler still waits for the rest';

/** How long to wait for work whose client has left. */
export interface Patience {
  /** For work that shows no sign of itself. */
  readonly silenceMs: number;
  /** For any work. Undefined if a fixed lease sets the limit. */
  readonly graceMs: number | undefined;
}

/**
 * The work of a request from one guard on. It is over when two things have happened, in either order:
 * every function that started after the guard has settled, and the response is done.
 */
export class RequestWork implements ExchangeObserver {
  readonly patience: Patience;
  isOver = false;
  /** The status of the response, if that has ended whole. */
  protected wholeStatus: number | undefined;
  /** Why work that is not done is no longer waited for. */
  protected givenUpFor: string | undefined;
  protected pendingCalls = 0;
  readonly #request: { readonly hasSettled: boolean };
  readonly #exchange: Exchange;
  readonly #onOver: () => void;
  #timers: Timer[] | undefined;
  #isResponseDone = false;
  #endedCalls = 0;

  constructor(
    request: { readonly hasSettled: boolean },
    exchange: Exchange,
    patience: Patience,
    onOver: () => void,
  ) {
    this.#request = request;
    this.#exchange = exchange;
    this.patience = patience;
    this.#onOver = onOver;
    exchange.observe(this);
  }

  /** Work without a lock has none to lose. */
  get hasLostItsLock(): boolean {
    return false;
  }

  callStarted(): void {
    this.pendingCalls++;
  }

  callEnded(): void {
    this.pendingCalls--;
    this.#endedCalls++;
    this.#endIfDone();
  }

  /** An error handler answers for the call, unless the response has begun. */
  callFailed(): void {
    if (this.#exchange.hasBegun) this.#exchange.expectNoEnd();
    this.callEnded();
  }

  responseEnded(ending: Ending, status: number): Promise<unknown> | void {
    if (this.#isResponseDone) return;
    this.#isResponseDone = true;
    // The code that has answered may start more work in its next line, as `res.json(); next()` does.
    void Promise.resolve().then(() => this.#endIfDone());
    if (ending !== 'complete') return;
    this.wholeStatus = status;
    // The exchange does not report a client that leaves after a complete response.
    this.#watchUpload();
  }

  clientLeft(): void {
    const { graceMs } = this.patience;
    if (graceMs !== undefined) this.#after(graceMs, () => this.#giveUp(HANDLER_HUNG));
    this.#watchSilence();
    this.#watchUpload();
  }

  /** For an attempt that a retry replaces. It then waits for its own calls alone. */
  detach(): void {
    this.#isResponseDone = true;
    this.#endIfDone();
  }

  protected end(): void {
    if (this.isOver) return;
    this.isOver = true;
    if (!this.isStillHeld) this.stopTimers();
    this.#onOver();
  }

  /** Whether something outlasts the work, for which the limits after a client's leaving hold too. */
  protected get isStillHeld(): boolean {
    return false;
  }

  protected stopTimers(): void {
    for (const timer of this.#timers?.splice(0) ?? []) timer.cancel();
  }

  #giveUp(why: string): void {
    this.givenUpFor = why;
    this.end();
  }

  #endIfDone(): void {
    if (this.#isResponseDone && this.pendingCalls === 0) this.end();
  }

  /**
   * A handler may never end a response whose client has left. It counts as done after a silence, unless
   * it has a promise that is pending, or takes a callback and has not begun to answer.
   */
  #watchSilence(quietHalves = 0): void {
    const signs = (): number => this.#endedCalls + this.#exchange.writes;
    const before = signs();
    const check = (): void => {
      if (this.#isResponseDone) return;
      const hasShownItself = this.#request.hasSettled || this.#exchange.hasBegun;
      const isQuiet = this.pendingCalls === 0 && hasShownItself && signs() === before;
      if (isQuiet && quietHalves === 1) this.#exchange.abandon();
      else this.#watchSilence(isQuiet ? 1 : 0);
    };
    // Two timers and no clock, so that a stall of the event loop cannot pass for a silence.
    this.#after(this.patience.silenceMs / 2, () => afterThisTurn(check));
  }

  /** A handler that waits for the rest of an upload that was cut off would wait for ever. */
  #watchUpload(): void {
    const { requestBody, isClientGone: hadLeft } = this.#exchange;
    if (requestBody === 'none' || requestBody === 'read') return;
    this.#after(this.patience.silenceMs, () => {
      if (hadLeft && this.#exchange.requestBody === 'reading') this.#giveUp(UPLOAD_CUT_OFF);
      else this.#watchUpload();
    });
  }

  #after(ms: number, fire: () => void): void {
    if (this.isOver && !this.isStillHeld) return;
    const timer = Timer.background(performance.now() + ms, () => {
      this.#timers = this.#timers!.filter((each) => each !== timer);
      fire();
    });
    (this.#timers ??= []).push(timer);
  }
}
