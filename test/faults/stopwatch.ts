import { setInterval } from 'node:timers';
import { expect } from 'chai';

const TICK_MS = 5;
/** A tick that is no later than this shows an idle machine. */
const PUNCTUAL_MS = TICK_MS + 2;

let stalledMs = 0;
let lastTick = performance.now();
const stallSinceTick = () => Math.max(performance.now() - lastTick - PUNCTUAL_MS, 0);
setInterval(() => {
  stalledMs += stallSinceTick();
  lastTick = performance.now();
}, TICK_MS).unref();

/** Checks a promised time, less the time for which this process could not run. */
export class Stopwatch {
  readonly #startedAt = performance.now();
  readonly #stalledBefore = stalledMs + stallSinceTick();

  get elapsedMs() {
    return performance.now() - this.#startedAt;
  }

  expectWithin(promisedMs: number) {
    const lagMs = stalledMs + stallSinceTick() - this.#stalledBefore;
    expect(this.elapsedMs, `ms, with ${Math.round(lagMs)} of lag`).to.be.at.most(
      promisedMs + lagMs,
    );
  }
}

/** Settles as `work` does, provided that it does so in time. */
export function within<Result>(promisedMs: number, work: () => Promise<Result>) {
  const stopwatch = new Stopwatch();
  return work().finally(() => stopwatch.expectWithin(promisedMs));
}
