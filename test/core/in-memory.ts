import sinon from 'sinon';
import { createLocker, type LockerOptions } from '../../src/index.js';

export function memoryLocker(options: LockerOptions = {}) {
  return createLocker({ store: 'memory', ...options }).on('lost', () => {});
}

/** Gives a suite a clock that its tests move by hand. */
export function withFakeClock() {
  let clock: sinon.SinonFakeTimers;
  beforeEach(() => {
    const toFake = [
      'setTimeout',
      'clearTimeout',
      'setInterval',
      'clearInterval',
      'performance',
    ] as const;
    clock = sinon.useFakeTimers({ toFake: [...toFake] });
  });
  afterEach(() => clock.restore());
  return {
    pass: (ms: number) => clock.tickAsync(ms),

    timers: () => clock.countTimers(),
  };
}

/** What a promise has come to so far: 'pending', 'granted', or the code or reason of its rejection. */
export function track(promise: Promise<unknown>) {
  const tracked = { state: 'pending' as unknown };
  promise.then(
    () => (tracked.state = 'granted'),
    (error) => (tracked.state = error.code ?? error),
  );
  return tracked;
}
