import { setTimeout as pause } from 'node:timers/promises';

/** Resolves with the first truthy result. For state that announces no change, such as a key's. */
export async function until<T>(probe: () => T | Promise<T>, timeoutMs = 10_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await probe();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Still not true: ${probe}`);
    await pause(5);
  }
}

/** A promise that the test settles, to hold a handler at a known point. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return { open, opened };
}

/** Resolves with the signal's reason. */
export function aborted(signal: AbortSignal) {
  return until(() => signal.aborted).then(() => signal.reason);
}

/** Resolves with what the promise rejects with, and fails if it does not. */
export function rejection(promise: Promise<unknown>) {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, got ${String(value)}`)),
    (error) => error,
  );
}
