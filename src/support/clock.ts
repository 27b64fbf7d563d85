import { every, realNow, stopTimer } from './real-time.js';

/** A timeout is noticed this late at most. */
const TICK_MS = 20;

/**
 * Counts the time for which this process has listened to Redis. A stall of the event loop counts as
 * a tenth of the timeout at most: a reply may have been waiting in the socket all that time.
 */
export class Clock {
  readonly timeoutMs: number;
  readonly #longestStallMs: number;
  readonly #onTick: () => void;
  #timer: NodeJS.Timeout | undefined;
  #tickedAt = 0;
  #timeAtTick = 0;

  constructor(timeoutMs: number, onTick: () => void) {
    this.timeoutMs = timeoutMs;
    this.#longestStallMs = Math.max(timeoutMs / 10, TICK_MS);
    this.#onTick = onTick;
  }

  /** Calls `fire` after `ms`, unless the clock is stopped first. It keeps the process alive. */
  static countDown(ms: number, fire: () => void): Clock {
    const clock = new Clock(ms, () => {
      if (clock.now() < ms) return;
      clock.stop();
      fire();
    });
    clock.now();
    clock.keepProcessAlive(true);
    return clock;
  }

  /** Reading the clock starts it. It then ticks until `stop`. */
  now(): number {
    if (!this.#timer) {
      this.#tickedAt = realNow();
      this.#timer = every(TICK_MS, () => this.#tick());
    }
    return this.#timeAtTick + Math.min(realNow() - this.#tickedAt, this.#longestStallMs);
  }

  keepProcessAlive(isNeeded: boolean): void {
    if (isNeeded) this.#timer?.ref();
    else this.#timer?.unref();
  }

  stop(): void {
    this.#timer = stopTimer(this.#timer);
  }

  #tick(): void {
    this.#timeAtTick = this.now();
    this.#tickedAt = realNow();
    this.#onTick();
  }
}
