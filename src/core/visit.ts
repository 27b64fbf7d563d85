import type { Cancellation } from '../waiting/cancellation.js';

/** What a visit uses of its locker's workload. */
export interface VisitHost {
  readonly isOpen: boolean;
  requestStarted(): void;
  requestEnded(): void;
}

/** One request's dealings with one locker. All guards of the request share it. */
export class Visit {
  /** Whether a guard let the request run before the locker began to close. */
  isAdmitted = false;
  /** That of the request's latest acquisition. */
  cancellation: Cancellation | undefined;
  readonly #host: VisitHost;
  #isRunning = false;

  constructor(host: VisitHost) {
    this.#host = host;
  }

  /** Says that the request runs, with or without a lock. A drain then waits until `end`. */
  admit(): void {
    this.isAdmitted ||= this.#host.isOpen;
    if (!this.isAdmitted || this.#isRunning) return;
    this.#isRunning = true;
    this.#host.requestStarted();
  }

  end(): void {
    if (!this.#isRunning) return;
    this.#isRunning = false;
    this.#host.requestEnded();
  }

  /** Makes the request's pending acquisition, if it has one, reject with `reason`. */
  stopWaiting(reason: unknown): void {
    this.cancellation?.cancel(reason);
  }
}
