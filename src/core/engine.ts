import { addAbortListener } from 'node:events';
import { busyError, closedError, configError, fromStoreError } from '../errors.js';
import { isLockError, labelError, lostError, type LockError } from '../errors.js';
import type { Lock } from '../lock.js';
import type { Settings } from '../options/policy.js';
import type { Refusal, Store } from '../stores/store.js';
import { WaitQueues } from '../waiting/wait-queues.js';
import {
  Acquisition,
  type AcquisitionHost,
  type AcquisitionPolicy,
  type Question,
} from './acquisition.js';
import type { Events } from './events.js';
import { HeldLock, isBroken, type HeldKey, type Scope } from './held-lock.js';
import { LockHandle } from './lock-handle.js';
import { ScopeStorage } from './scope.js';
import { Visit } from './visit.js';
import { Watchdog } from './watchdog.js';
import { Workload } from './workload.js';

/** A registered symbol, so that an adapter from the CommonJS build can use an ESM locker. */
export const ENGINE = Symbol.for('reqlock.engine');

export function engineOf(locker: unknown, where: string): Engine {
  const engine = (locker as { [ENGINE]?: Engine } | null | undefined)?.[ENGINE];
  if (engine) return engine;
  throw configError(`${where} needs a locker from createLocker() as its first argument.`);
}

/** The inside of a locker. It grants locks, and closes its store once they have ended. */
export class Engine implements AcquisitionHost {
  readonly settings: Settings;
  readonly events: Events;
  readonly newOwner: () => string;
  readonly watchdog: Watchdog;
  readonly scopes: ScopeStorage<HeldLock>;
  state: 'open' | 'closing' | 'closed' = 'open';

  readonly #workload = new Workload();
  readonly #openStore: () => Store;
  #store: Store | undefined;
  #queues: WaitQueues | undefined;
  #shutdown: Promise<void> | undefined;

  /** A store that is given as a function is opened at first use. */
  constructor(
    store: Store | (() => Store),
    settings: Omit<Settings, 'keyPrefix'>,
    events: Events,
    newOwner: () => string,
  ) {
    this.#openStore = typeof store === 'function' ? store : () => store;
    this.#store = typeof store === 'function' ? undefined : store;
    // A call after the drain is refused, and naming its keys must not open the store.
    const keyPrefix = (): string =>
      (this.#workload.isStopped ? this.#store : this.store)?.keyPrefix ?? '';
    this.settings = { ...settings, keyPrefix };
    this.events = events;
    this.newOwner = newOwner;
    this.watchdog = new Watchdog(settings.watchdogTimeout);
    this.scopes = new ScopeStorage(settings.reentrant);
  }

  get store(): Store {
    if (this.#store) return this.#store;
    if (this.#workload.isStopped) throw closedError();
    return (this.#store = this.#openStore());
  }

  get queues(): WaitQueues {
    return (this.#queues ??= new WaitQueues(this.store));
  }

  newVisit(): Visit {
    return new Visit(this.#workload);
  }

  /**
   * A guard passes its request's visit, and any other caller may pass a signal. Either can cancel
   * the call. It rejects with a LockError, or with the reason for the cancellation.
   */
  acquire(
    keys: string[],
    policy: AcquisitionPolicy,
    scope: Scope,
    origin?: Visit | AbortSignal,
  ): Promise<HeldLock>;
  /** The same, but it resolves with a refusal that answers the question. */
  acquire(
    keys: string[],
    policy: AcquisitionPolicy,
    scope: Scope,
    origin: Visit | AbortSignal | undefined,
    question: Question,
  ): Promise<HeldLock | Refusal>;
  async acquire(
    keys: string[],
    policy: AcquisitionPolicy,
    scope: Scope,
    origin?: Visit | AbortSignal,
    question?: Question,
  ): Promise<HeldLock | Refusal> {
    const visit = origin instanceof Visit ? origin : undefined;
    const signal = origin instanceof Visit ? undefined : origin;
    signal?.throwIfAborted();
    const outerLocks = visit || scope.length > 0 ? scope : this.scopes.current;
    const caller = { scope, outerLocks, visit, isLate: this.#workload.isCallerLate };
    const acquisition = new Acquisition(this, keys, policy, caller, question);
    const { cancellation } = acquisition;
    if (visit) visit.cancellation = cancellation;
    const listener = signal && addAbortListener(signal, () => cancellation.cancel(signal.reason));
    let result: HeldKey[] | Refusal;
    try {
      if (!this.#workload.serves(acquisition)) throw closedError();
      this.#workload.addAcquisition(acquisition);
      const attempts = acquisition.run(this.#workload.removeAcquisition);
      // A signal, or the time limit for several keys, ends the call without waiting for a reply.
      result = await (signal || keys.length > 1 ? cancellation.interrupt(attempts) : attempts);
      cancellation.throwIfCancelled();
      if (!this.#workload.serves(acquisition)) throw closedError();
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

  census(): ReturnType<Workload['census']> {
    return this.#workload.census();
  }

  /** A second call can cut the first one's drain short. */
  async close(drainMs: number, force: boolean): Promise<void> {
    if (this.state === 'open') this.state = 'closing';
    await this.#workload.drain(performance.now() + drainMs);
    await (this.#shutdown ??= this.#shutDown(force));
  }

  async #shutDown(force: boolean): Promise<void> {
    // An acquire that is still on its way has to be undone before the connection closes.
    const deadline = performance.now() + this.settings.redisTimeout;
    await this.#workload.stop(force, deadline);
    await this.#store?.close(deadline);
    this.state = 'closed';
  }

  #grant(acquisition: Acquisition, heldKeys: HeldKey[]): HeldLock {
    const lock = new HeldLock(this, acquisition.policy, heldKeys, acquisition.startedAt);
    this.#workload.addLock(lock, acquisition.caller.visit);
    this.events.emit('acquired', acquisition.describe());
    // An outer lock can end in the few microtasks since the acquisition last checked it.
    if (heldKeys.some(isBroken)) lock.lose(lostError('it ended as it was granted'));
    return lock;
  }

  #busy(acquisition: Acquisition, { cooling, freeAt, cause }: Refusal): LockError {
    const { errorMsg, status, name } = acquisition.policy;
    const seconds = cooling && freeAt < Infinity ? (freeAt - performance.now()) / 1000 : 1;
    const retryAfter = Math.max(Math.ceil(seconds), 1);
    const { keys, busyKey } = acquisition;
    const error = labelError(
      busyError(errorMsg, { status, retryAfter, cause, busyKey }),
      name,
      keys,
    );
    const event = { ...acquisition.describe(error), busyKey };
    this.events.emit('busy', event);
    return error;
  }

  #failure(acquisition: Acquisition, thrown: unknown): unknown {
    let error = fromStoreError(thrown);
    const isOutage = error !== thrown && isLockError(error) && error.code === 'LOCK_UNAVAILABLE';
    // `onUnavailable: 'proceed'` must not run a handler unlocked while the locker closes.
    const isServed = this.#workload.serves(acquisition);
    if (isOutage && !isServed) error = closedError();
    labelError(error, acquisition.policy.name, acquisition.keys);
    if (isOutage && isServed) this.events.emit('unavailable', acquisition.describe(error));
    return error;
  }
}
