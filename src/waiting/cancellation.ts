import { Timer } from '../support/timer.js';

/** Cancels one acquisition. With an AbortController, a lock takes about 20% more CPU on Node 20. */
export class Cancellation {
  isCancelled = false;
  reason: unknown;
  #listeners: Set<(reason: unknown) => void> | undefined;

  cancel(reason: unknown): void {
    if (this.isCancelled) return;
    this.isCancelled = true;
    this.reason = reason;
    this.#listeners?.forEach((listener) => listener(reason));
  }

  throwIfCancelled(): void {
    if (this.isCancelled) throw this.reason;
  }

  /** Returns a function that removes the listener. */
  onCancel(listener: (reason: unknown) => void): () => void {
    const listeners = (this.#listeners ??= new Set()).add(listener);
    return () => listeners.delete(listener);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.throwIfCancelled();
      const timer = Timer.foreground(performance.now() + ms, () => {
        stopListening();
        resolve();
      });
      const stopListening = this.onCancel((reason) => {
        timer.cancel();
        reject(reason);
      });
    });
  }

  /** Rejects as soon as it is cancelled, while `work` carries on to clean up after itself. */
  interrupt<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.onCancel(reject);
      work.then(resolve, reject);
    });
  }
}
