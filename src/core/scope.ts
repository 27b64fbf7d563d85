import { AsyncLocalStorage } from 'node:async_hooks';
import { KINDS, type Kind } from '../stores/kinds.js';

export const NO_LOCKS: readonly never[] = [];

interface ScopedLock {
  readonly isHeld: boolean;
  readonly keys: readonly string[];
  readonly policy: { readonly kind: Kind };
}

/**
 * Carries a caller's locks into its nested calls: all of them under `reentrant`, and otherwise only
 * read locks. The storage is made at first use, because on Node 20 it slows every promise.
 */
export class ScopeStorage<Lock extends ScopedLock> {
  readonly #isReentrant: boolean;
  #storage: AsyncLocalStorage<readonly Lock[]> | undefined;

  constructor(reentrant: boolean) {
    this.#isReentrant = reentrant;
  }

  /** The locks that the running code may re-enter. */
  get current(): readonly Lock[] {
    return this.#isReentrant ? this.#carried : NO_LOCKS;
  }

  /** Whether the running code is known to be inside a read lock on `key`. */
  isReading(key: string): boolean {
    return this.#carried.some((lock) => lock.isHeld && isRead(lock) && lock.keys.includes(key));
  }

  /** Runs `work` so that the calls inside it know of `lock` as well as `outer`. */
  runInside<Result>(outer: readonly Lock[], lock: Lock, work: () => Result): Result {
    if (!this.#isReentrant && !isRead(lock)) return work();
    const around = this.#isReentrant ? outer : this.#carried;
    this.#storage ??= new AsyncLocalStorage();
    return this.#storage.run([...around.filter(({ isHeld }) => isHeld), lock], work);
  }

  /** Runs `work` so that the calls inside it re-enter nothing. */
  runOutside(work: () => void): void {
    if (this.#storage) this.#storage.run(NO_LOCKS, work);
    else work();
  }

  get #carried(): readonly Lock[] {
    return this.#storage?.getStore() ?? NO_LOCKS;
  }
}

function isRead({ policy }: ScopedLock): boolean {
  return KINDS[policy.kind].isReadOnly;
}
