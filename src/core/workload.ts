import { closedError, lostError } from '../errors.js';
import { Roster } from '../support/roster.js';
import { Timer } from '../support/timer.js';
import type { Acquisition } from './acquisition.js';
import type { HeldLock } from './held-lock.js';
import { LateRequests } from './late-requests.js';
import type { Visit, VisitHost } from './visit.js';

/** The acquisitions, locks and requests that one locker has in progress, and how they are ended. */
export class Workload implements VisitHost {
  #state: 'open' | 'draining' | 'stopped' = 'open';
  readonly #acquisitions = new Roster<Acquisition>();
  readonly #locks = new Roster<HeldLock>();
  /** Counts each admitted request that is running, and each lock that a guard took for one. */
  #requests = 0;
  #lateRequests: LateRequests | undefined;
  /** What a drain checks each time that a piece of work ends. */
  readonly #checks = new Set<() => void>();

  get isOpen(): boolean {
    return this.#state === 'open';
  }

  get isStopped(): boolean {
    return this.#state === 'stopped';
  }

  /** The name of each lock that is held, and of each call that is waiting for one. */
  census(): { held: string[]; waiting: string[] } {
    return {
      held: this.#locks.snapshot().map(({ policy }) => policy.name),
      waiting: this.#acquisitions.snapshot().map(({ policy }) => policy.name),
    };
  }

  /** A drain serves only the calls that the work it waits for may need in order to finish. */
  serves({ caller }: Acquisition): boolean {
    if (this.#state !== 'draining') return this.isOpen;
    if (caller.outerLocks.some(({ isHeld }) => isHeld)) return true;
    // A call from the application's code does not show which request it is for.
    return caller.visit ? caller.visit.isAdmitted : this.#requests > 0 && !caller.isLate;
  }

  /** Whether the code that is running belongs to a request that arrived during the drain. */
  get isCallerLate(): boolean {
    return this.#lateRequests?.isCaller ?? false;
  }

  addAcquisition(acquisition: Acquisition): void {
    this.#acquisitions.add(acquisition);
  }

  readonly removeAcquisition = (acquisition: Acquisition): void => {
    this.#acquisitions.delete(acquisition);
    this.#check();
  };

  addLock(lock: HeldLock, visit: Visit | undefined): void {
    this.#locks.add(lock);
    lock.onOver(visit ? this.#removeRequestLock : this.#removeLock);
    if (!visit) return;
    visit.isAdmitted = true;
    this.requestStarted();
  }

  requestStarted(): void {
    this.#requests++;
  }

  requestEnded(): void {
    if (--this.#requests === 0 && !this.isOpen) this.#cancelUnserved();
    this.#check();
  }

  /** Resolves when all locks and admitted requests have ended, or at `deadline`. */
  drain(deadline: number): Promise<void> {
    if (this.isOpen) {
      this.#state = 'draining';
      if (this.#requests > 0) this.#lateRequests = new LateRequests();
      this.#cancelUnserved();
    }
    return this.#until(() => this.#locks.size === 0 && this.#requests === 0, deadline);
  }

  /** Ends what the drain has left. Resolves when no claim is on its way, or at `deadline`. */
  stop(releasesLocks: boolean, deadline: number): Promise<void> {
    this.#state = 'stopped';
    this.#lateRequests?.stop();
    for (const lock of this.#locks.snapshot()) {
      lock.lose(lostError('the locker was closed'));
      if (releasesLocks) void lock.unlock();
    }
    this.#cancelUnserved();
    return this.#until(() => this.#acquisitions.size === 0, deadline);
  }

  readonly #removeLock = (lock: HeldLock): void => {
    this.#locks.delete(lock);
    this.#check();
  };

  readonly #removeRequestLock = (lock: HeldLock): void => {
    this.#locks.delete(lock);
    this.requestEnded();
  };

  #cancelUnserved(): void {
    for (const acquisition of this.#acquisitions.snapshot()) {
      if (!this.serves(acquisition)) acquisition.cancellation.cancel(closedError());
    }
  }

  #check(): void {
    if (!this.isOpen) this.#checks.forEach((check) => check());
  }

  #until(isDone: () => boolean, deadline: number): Promise<void> {
    // A timer would hang a test that closes an idle locker under fake timers.
    if (isDone() || performance.now() >= deadline) return Promise.resolve();
    return new Promise((resolve) => {
      const check = (): void => void (isDone() && stop());
      const stop = (): void => {
        timer.cancel();
        this.#checks.delete(check);
        resolve();
      };
      const timer = Timer.foreground(deadline, stop);
      this.#checks.add(check);
    });
  }
}
