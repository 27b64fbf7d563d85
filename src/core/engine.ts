import { addAbortListener } from 'node:events';
import { busyError, closedError, configError, fromStoreError } from '../errors.js';
import { isLockError, labelError, lostError, type LockError } from '../errors.js';
import type { Lock } from '../lock.js';
import type { Policy, Settings } from '../options/policy.js';
import { Roster } from '../support/roster.js';
import type { Refusal, Store } from '../stores/store.js';
import { Timer } from '../support/timer.js';
import { WaitQueues } from '../waiting/wait-queues.js';
import { Acquisition, type AcquisitionHost, type Question } from './acquisition.js';
import type { Events } from './events.js';
import { HeldLock, isBroken, type HeldKey, type Scope } from './held-lock.js';
import { LockHandle } from './lock-handle.js';
import { ScopeStorage } from './scope.js';
import { Watchdog } from './watchdog.js';

/** A registered symbol, so that an adapter from the CommonJS build can use an ESM locker. */
export const ENGINE = Symbol.for('reqlock.engine');

export function engineOf(locker: unknown, where: string): Engine {
  const engine = (locker as { [ENGINE]?: Engine } | null | undefined)?.[ENGINE];
  if (engine) return engine;
  throw configError(`${where} needs a locker from createLocker() as its first argument.`);
}

/** The inside of a locker. It grants locks, and knows which ones are held or waited for. */
export class Engine implements AcquisitionHost {
  readonly store: Store;
  readonly settings: Settings;
  readonly events: Events;
  readonly newOwner: () => string;
  readonly queues: WaitQueues;
  readonly watchdog: Watchdog;
  readonly scopes: ScopeStorage<HeldLock>;
  state: 'open' | 'draining' | 'closed' = 'open';

  readonly #acquisitions = new Roster<Acquisition>();
  readonly #locks = new Roster<HeldLock>();
  /** What `close` checks each time that a lock or an acquisition ends. */
  readonly #closeChecks = new Set<() => void>();
  #shutdown: Promise<void> | undefined;

  constructor(store: Store, settings: Settings, events: Events, newOwner: () => string) {
    this.store = store;
    this.settings = settings;
    this.events = events;
    this.newOwner = newOwner;
    this.queues = new WaitQueues(store);
    this.watchdog = new Watchdog(settings.watchdogTimeout);
    this.scopes = new ScopeStorage(settings.reentrant);
  }

  /** Rejects with a LockError, or with the signal's reason. */
  acquire(keys: string[], policy: Policy, scope: Scope, signal?: AbortSignal): Promise<HeldLock>;
  /** The same, but it resolves with a refusal that answers the question. */
  acquire(
    keys: string[],
    policy: Policy,
    scope: Scope,
    signal: AbortSignal | undefined,
    question: Question,
  ): Promise<HeldLock | Refusal>;
  async acquire(
    keys: string[],
    policy: Policy,
    scope: Scope,
    signal?: AbortSignal,
    question?: Question,
  ): Promise<HeldLock | Refusal> {
    signal?.throwIfAborted();
    const acquisition = new Acquisition(this, keys, policy, scope, question);
    const { cancellation } = acquisition;
    const listener = signal && addAbortListener(signal, () => cancellation.cancel(signal.reason));
    let result: HeldKey[] | Refusal;
    try {
      this.#throwIfClosing(acquisition);
      this.#acquisitions.add(acquisition);
      const attempts = acquisition.run(this.#forgetAcquisition);
      // A signal, or the time limit for several keys, ends the call without waiting for a reply.
      result = await (signal || keys.length > 1 ? cancellation.interrupt(attempts) : attempts);
      cancellation.throwIfCancelled();
      this.#throwIfClosing(acquisition);
    } catch (error) {
      // The acquisition may have had all of its keys by the time that it was cancelled.
      void acquisition.giveBack();
      throw this.#failure(acquisition, error);
    } finally {
      listener?.[Symbol.dispose]();
    }
    if (Array.isArray(result)) return this.#grant(acquisition, result);
    if (question?.isAnswer(result)) return result;
    throw this.#busy(acquisition, result);
  }

  /** The result of `work` stands even if the lock was lost, or its caller would repeat the work. */
  async runAndRelease<Result>(
    scope: Scope,
    lock: HeldLock,
    work: () => Result | PromiseLike<Result>,
  ): Promise<Result> {
    let succeeded = false;
    try {
      const result = await this.scopes.runInside(scope, lock, work);
      succeeded = true;
      return result;
    } finally {
      await lock.finish(succeeded);
    }
  }

  /** The engine makes it, so that the locker can unwrap it whichever build an adapter is from. */
  handleFor(lock: HeldLock): Lock {
    return new LockHandle(lock);
  }

  /** The name of each lock that is held, and of each call that is waiting for one. */
  census(): { held: string[]; waiting: string[] } {
    return {
      held: this.#locks.snapshot().map(({ policy }) => policy.name),
      waiting: this.#acquisitions.snapshot().map(({ policy }) => policy.name),
    };
  }

  /** A second call can cut the first one's drain short. */
  async close(drainMs: number, force: boolean): Promise<void> {
    if (this.state === 'open') this.state = 'draining';
    for (const acquisition of this.#acquisitions.snapshot()) {
      if (!acquisition.isReentry) acquisition.cancellation.cancel(closedError());
    }
    await this.#until(() => this.#locks.size === 0, performance.now() + drainMs);
    await (this.#shutdown ??= this.#shutDown(force));
  }

  async #shutDown(force: boolean): Promise<void> {
    for (const lock of this.#locks.snapshot()) {
      lock.lose(lostError('the locker was closed'));
      if (force) void lock.unlock();
    }
    for (const { cancellation } of this.#acquisitions.snapshot()) {
      cancellation.cancel(closedError());
    }
    // An acquire that is still on its way has to be undone before the connection closes.
    const deadline = performance.now() + this.settings.redisTimeout;
    await this.#until(() => this.#acquisitions.size === 0, deadline);
    await this.store.close(deadline);
    this.state = 'closed';
  }

  #until(isDone: () => boolean, deadline: number): Promise<void> {
    // A timer would hang a test that closes an idle locker under fake timers.
    if (isDone() || performance.now() >= deadline) return Promise.resolve();
    return new Promise((resolve) => {
      const check = (): void => void (isDone() && stop());
      const stop = (): void => {
        timer.cancel();
        this.#closeChecks.delete(check);
        resolve();
      };
      const timer = Timer.foreground(deadline, stop);
      this.#closeChecks.add(check);
    });
  }

  /** A holder that is being drained may need its nested calls in order to finish. */
  #throwIfClosing(acquisition: Acquisition): void {
    if (this.state !== 'open' && !acquisition.isReentry) throw closedError();
  }

  readonly #forgetAcquisition = (acquisition: Acquisition): void => {
    this.#acquisitions.delete(acquisition);
    if (this.state !== 'open') this.#closeChecks.forEach((check) => check());
  };

  readonly #forgetLock = (lock: HeldLock): void => {
    this.#locks.delete(lock);
    if (this.state !== 'open') this.#closeChecks.forEach((check) => check());
  };

  #grant(acquisition: Acquisition, heldKeys: HeldKey[]): HeldLock {
    const lock = new HeldLock(this, acquisition.policy, heldKeys, acquisition.startedAt);
    this.#locks.add(lock);
    lock.onOver(this.#forgetLock);
    this.events.emit('acquired', acquisition.describe());
    // An outer lock can end in the few microtasks since the acquisition last checked it.
    if (heldKeys.some(isBroken)) lock.lose(lostError('it ended as it was granted'));
    return lock;
  }

  #busy(acquisition: Acquisition, { cooling, freeAt, cause }: Refusal): LockError {
    const { errorMsg, status, name } = acquisition.policy;
    const seconds = cooling && freeAt < Infinity ? (freeAt - performance.now()) / 1000 : 1;
    const retryAfter = Math.max(Math.ceil(seconds), 1);
    const error = busyError(errorMsg, { status, retryAfter, cause });
    this.events.emit('busy', acquisition.describe(labelError(error, name, acquisition.keys)));
    return error;
  }

  #failure(acquisition: Acquisition, thrown: unknown): unknown {
    let error = fromStoreError(thrown);
    const isOutage = error !== thrown && isLockError(error) && error.code === 'LOCK_UNAVAILABLE';
    // `onUnavailable: 'proceed'` must not run a handler unlocked while the locker closes.
    if (isOutage && this.state !== 'open') error = closedError();
    labelError(error, acquisition.policy.name, acquisition.keys);
    if (isOutage && this.state === 'open') {
      this.events.emit('unavailable', acquisition.describe(error));
    }
    return error;
  }
}
