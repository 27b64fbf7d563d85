// Other processes do not follow a test's fake timers, so whatever waits for them uses real ones.
import { performance } from 'node:perf_hooks';
import timers from 'node:timers';
import { detached } from './async-context.js';

const { setImmediate, setTimeout, setInterval, clearTimeout } = timers;

export const realNow = performance.now.bind(performance);

/** A real timer that belongs to no request and keeps no process alive. */
export function later(ms: number, fire: () => void): NodeJS.Timeout {
  return detached(() => setTimeout(fire, ms).unref());
}

/** As `later`, again and again. */
export function every(ms: number, fire: () => void): NodeJS.Timeout {
  return detached(() => setInterval(fire, ms).unref());
}

/** Fires once this turn of the event loop has read its sockets. */
export function afterThisTurn(fire: () => void): void {
  detached(() => setImmediate(fire));
}

export function stopTimer(timer: NodeJS.Timeout | undefined): undefined {
  clearTimeout(timer);
}
