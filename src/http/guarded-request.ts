import type { Engine } from '../core/engine.js';
import type { Scope } from '../core/held-lock.js';
import { NO_LOCKS } from '../core/scope.js';
import type { Visit } from '../core/visit.js';
import { later, stopTimer } from '../support/real-time.js';
import type { RequestWork } from './request-work.js';

/** A registered symbol, so that the ESM and CommonJS builds share a request's locks. */
const GUARDED = Symbol.for('reqlock.request');

type Owner = object & { [GUARDED]?: GuardedRequest };

/** What the guards of one request have decided, and what the application does under their locks. */
export class GuardedRequest {
  /** The locks that the request has taken, outermost first. */
  locks: Scope = NO_LOCKS;
  /** One for each guard that has let the request pass, outermost first. */
  readonly works: RequestWork[] = [];
  /** True while a guard keeps the request from its handler, and after a guard has refused it. */
  isHeldBack = false;
  /** True if a guard's fallback answers in the handler's place. */
  hasFallenBack = false;
  /** 'maybe' is for a function that counts as the handler, unless a guard in it refuses. */
  handlerStarted: 'no' | 'maybe' | 'yes' = 'no';
  /** How many such functions have started. One may only lead to another, as a router does. */
  handlerCount = 0;
  /** What the handler of an idempotent request knows of its key. */
  idempotency: object | undefined;
  /** Whether the latest function has shown that it is done. One that takes a callback never does. */
  hasSettled = false;
  #hasFailed = false;
  #started = 0;
  readonly #visits: [Engine, Visit][] = [];
  #whenHandlerStarts: (() => void)[] | undefined;

  /** `owner` is an object that all middleware of the request gets. */
  static of(owner: Owner): GuardedRequest {
    return (owner[GUARDED] ??= new GuardedRequest());
  }

  /** Undefined if no guard has met the request. */
  static find(owner: Owner): GuardedRequest | undefined {
    return owner[GUARDED];
  }

  /**
   * False if the lock has ended before the handler has started, as after a timeout in middleware
   * that takes a callback. A handler that started now would run unlocked.
   */
  get mayGoOn(): boolean {
    return this.handlerStarted !== 'no' || !this.works.some((work) => work.hasLostItsLock);
  }

  visitTo(engine: Engine): Visit {
    let visit = this.#visits.find(([each]) => each === engine)?.[1];
    if (!visit) this.#visits.push([engine, (visit = engine.newVisit())]);
    return visit;
  }

  /** Returns a function that takes out the work that starts from now on, when a retry replaces it. */
  startAttempt(): () => void {
    const count = this.works.length;
    return () => {
      for (const work of this.works.splice(count).reverse()) work.detach();
    };
  }

  /** Tells the lockers that the request has ended, if all of its work has. */
  workEnded(): void {
    if (this.works.some(({ isOver }) => !isOver)) return;
    for (const [, visit] of this.#visits) visit.end();
  }

  onHandlerStart(listener: () => void): void {
    (this.#whenHandlerStarts ??= []).push(listener);
  }

  /**
   * Makes the locks wait for a handler that a timeout has left behind, and that has no promise to show.
   * The wait lasts for one silence, or until the function that this returns is called.
   */
  awaitUnseenHandler(): () => void {
    const ms = Math.max(0, ...this.works.map(({ patience }) => patience.silenceMs));
    let ended!: () => void;
    const unseen = new Promise<void>((resolve) => {
      const timer = later(ms, resolve);
      ended = () => resolve(stopTimer(timer));
    });
    void this.track(() => unseen);
    return ended;
  }

  /** As `track`, for the function that does the request's real work. */
  trackHandler<Result>(handler: () => Result, isCertain = false): Result {
    this.handlerCount++;
    if (this.handlerStarted !== 'yes') this.handlerStarted = isCertain ? 'yes' : 'maybe';
    for (const listener of this.#whenHandlerStarts?.splice(0) ?? []) listener();
    return this.track(handler);
  }

  /** Calls a function of the application. The locks that the request has now wait for its promise. */
  track<Result>(call: () => Result): Result {
    if (this.works.length === 0) return call();
    const works = this.works.slice();
    const turn = ++this.#started;
    this.hasSettled = this.#hasFailed;
    for (const work of works) work.callStarted();

    const returned = (): void => works.forEach((work) => work.callEnded());
    const resolved = (): void => {
      if (turn === this.#started) this.hasSettled = true;
      returned();
    };
    const failed = (): void => {
      this.hasSettled = this.#hasFailed = true;
      for (const work of works) work.callFailed();
    };
    try {
      const result = call();
      if (!isThenable(result)) return (returned(), result);
      // Some query builders run once for each call of `then`, so the caller gets this promise.
      const promise = Promise.resolve(result);
      promise.then(resolved, failed);
      return promise as Result;
    } catch (error) {
      failed();
      throw error;
    }
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}
