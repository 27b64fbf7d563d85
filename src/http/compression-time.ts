// Compression works on another thread, and is stopped when its client leaves. It gets about a second
// to finish, so that the retry can have the whole response.
import { every, stopTimer } from '../support/real-time.js';

const TICK_MS = 10;
const TICKS = 100;

/**
 * Calls `fire` when that time is up. Each 16 KiB of output needs a turn of the event loop, so this
 * counts ticks and reads no clock: a busy process gets as many turns as an idle one.
 */
export function afterCompressionTime(fire: () => void): NodeJS.Timeout {
  let ticks = 0;
  const timer = every(TICK_MS, () => {
    if (++ticks < TICKS) return;
    stopTimer(timer);
    fire();
  });
  return timer;
}

/** Resolves when `work` has settled, or when that time is up. */
export function withinCompressionTime(work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = afterCompressionTime(resolve);
    const done = (): void => resolve(stopTimer(timer));
    work.then(done, done);
  });
}
