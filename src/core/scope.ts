import { AsyncLocalStorage } from 'node:async_hooks';
import type { HeldLock } from './held-lock.js';

/** The locks that a caller already has, outermost first. */
export type Scope = readonly HeldLock[];
export const NO_LOCKS: Scope = [];

/** Carries a scope into nested calls under `reentrant`, and otherwise costs nothing. */
export class ScopeContext {
  readonly #storage: AsyncLocalStorage<Scope> | undefined;

  constructor(reentrant: boolean) {
    this.#storage = reentrant ? new AsyncLocalStorage() : undefined;
  }

  get current(): Scope {
    return this.#storage?.getStore() ?? NO_LOCKS;
  }

  /** Runs `work` so that the calls inside it can re-enter `lock` as well as `outer`. */
  enter<Result>(outer: Scope, lock: HeldLock, work: () => Result): Result {
    if (!this.#storage) return work();
    return this.#storage.run([...outer.filter(({ isHeld }) => isHeld), lock], work);
  }

  /** Runs `work` so that the calls inside it re-enter nothing. */
  leave(work: () => void): void {
    if (this.#storage) this.#storage.run(NO_LOCKS, work);
    else work();
  }
}
