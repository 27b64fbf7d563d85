/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Fires once, at a `performance.now()` of any distance that may be put off meanwhile. */
export class Timer {
  at: number;
  readonly #fire: () => void;
  readonly #keepsAlive: boolean;
  #handle: NodeJS.Timeout;

  private constructor(at: number, fire: () => void, keepsAlive: boolean) {
    this.at = at;
    this.#fire = fire;
    this.#keepsAlive = keepsAlive;
    this.#handle = this.#arm();
  }

  /** For a deadline that a caller awaits: the process must not exit under that caller. */
  static foreground(at: number, fire: () => void): Timer {
    return new Timer(at, fire, true);
  }

  static background(at: number, fire: () => void): Timer {
    return new Timer(at, fire, false);
  }

  cancel(): void {
    clearTimeout(this.#handle);
  }

  #arm(): NodeJS.Timeout {
    const delay = Math.min(Math.max(Math.ceil(this.at - performance.now()), 1), LONGEST_TIMER_MS);
    const handle = setTimeout(Timer.#ring, delay, this);
    return this.#keepsAlive ? handle : handle.unref();
  }

  static #ring(this: void, timer: Timer): void {
    if (performance.now() >= timer.at) timer.#fire();
    else timer.#handle = timer.#arm();
  }
}

/** A stall of the event loop is counted as this long at most. */
const SLICE_MS = 100;
/** A timer of an idle process is no later than this. */
const PUNCTUAL_MS = 10;

/**
 * Fires once this process has listened for `ms`. A stall of the event loop hardly counts: a reply
 * may have been waiting in the socket all that time, so the stall says nothing about Redis.
 */
export class ListeningTimer {
  readonly #fire: () => void;
  #leftMs: number;
  #slice: Timer;

  constructor(ms: number, fire: () => void) {
    this.#leftMs = ms;
    this.#fire = fire;
    this.#slice = this.#nextSlice();
  }

  cancel(): void {
    this.#slice.cancel();
  }

  #nextSlice(): Timer {
    const startedAt = performance.now();
    const sliceMs = Math.min(this.#leftMs, SLICE_MS);
    return Timer.foreground(startedAt + sliceMs, () => {
      const elapsedMs = performance.now() - startedAt;
      const stalled = elapsedMs > sliceMs + PUNCTUAL_MS;
      // Half, so that a stall never ends the wait, and yet an event loop that is always slow does.
      this.#leftMs -= stalled ? Math.max(sliceMs / 2, 1) : elapsedMs;
      if (this.#leftMs > 0) this.#slice = this.#nextSlice();
      else this.#fire();
    });
  }
}
