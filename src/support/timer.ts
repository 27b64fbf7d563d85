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
