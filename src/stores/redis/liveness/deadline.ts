import { Clock } from '../../../support/clock.js';
import { later, realNow, stopTimer } from '../../../support/real-time.js';
import { LONGEST_TIMER_MS } from '../../../support/timer.js';

/**
 * Tells a process, a little ahead, that others may take it for dead: its last beat is a period old,
 * and its subscription has ended or Redis is silent. After a stall of the event loop the beat is
 * old too, but the subscription has protected the process, so a new beat gets time to arrive.
 */
export class Deadline {
  readonly #trustedMs: number;
  readonly #isSubscribed: () => boolean;
  readonly #onMissed: () => void;
  #at = Infinity;
  #timer: NodeJS.Timeout | undefined;
  /** Runs during the second half of the time. */
  #clock: Clock | undefined;

  constructor(periodMs: number, isSubscribed: () => boolean, onMissed: () => void) {
    this.#trustedMs = periodMs - Math.min(periodMs / 4, 100 + periodMs / 30);
    this.#isSubscribed = isSubscribed;
    this.#onMissed = onMissed;
  }

  get isSet(): boolean {
    return this.#at < Infinity;
  }

  get hasPassed(): boolean {
    return realNow() >= this.#at;
  }

  /** `beatAt` is a `realNow()` no later than the beat's run in Redis. */
  set(beatAt: number): void {
    this.clear();
    this.#at = beatAt + this.#trustedMs;
    const half = this.#trustedMs / 2;
    const untilHalfMs = Math.min(Math.max(this.#at - half - realNow(), 0), LONGEST_TIMER_MS);
    this.#timer = later(untilHalfMs, () => {
      const clock = new Clock(half, () => this.check(clock.now() >= half));
      (this.#clock = clock).now();
      this.check();
    });
  }

  check(isCutOff = false): void {
    if (!this.hasPassed || (this.#isSubscribed() && !isCutOff)) return;
    this.clear();
    this.#onMissed();
  }

  clear(): void {
    this.#at = Infinity;
    this.#timer = stopTimer(this.#timer);
    this.#clock?.stop();
  }
}
