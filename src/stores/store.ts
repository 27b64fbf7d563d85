import type { Member } from '../support/roster.js';
import type { Kind } from './kinds.js';

/** One attempt to hold one key. */
export interface Claim {
  /** The full name in the store, with every prefix. */
  readonly key: string;
  /** New for every attempt, so that undoing one attempt cannot free another. */
  readonly owner: string;
  readonly kind: Kind;
  readonly leaseMs: number;
  /** Takes the place of `leaseMs` wherever the death of the process would free the key. */
  readonly longLeaseMs?: number | undefined;
  readonly permits: number;
  readonly minReplicas: number;
  /** For a read: the owner of the caller's own write hold, which then does not exclude it. */
  readonly writer?: string;
  /** For a read whose caller reads the key already. Behind a waiting writer it would deadlock. */
  readonly skipsTurn?: boolean;
  /** Whether the caller is willing to wait. If not, it fails at once during a known outage. */
  readonly waits: boolean;
  /** The `performance.now()` at which it gives up. New readers stay behind a writer until then. */
  readonly waitsUntil?: number;
  /** The label of its lock, for an event about this claim. */
  readonly name?: string;
  /** For the kind 'once': a hash of the work that is asked for, or '' if any work matches. */
  readonly fingerprint?: string | undefined;
  /**
   * For the kind 'once'. If the lease ends without a release, the key is not free: for this long, it
   * says that the outcome of its work is unknown.
   */
  readonly unknownMs?: number | undefined;
  /** True if the key must stay taken when its process dies, because its work is not done there. */
  readonly outlivesProcess?: boolean | undefined;
}

export interface Grant {
  readonly granted: true;
  /** The claim to renew and to release. The store may have given it another owner id or lease. */
  readonly claim: Claim;
  /** A `performance.now()` no later than the start of the lease. */
  readonly since: number;
  readonly token: number | undefined;
  /** Set if other processes free the key once they take this one for dead. */
  readonly lifeline?: Lifeline | undefined;
}

/** Shows other processes that this one lives, for as long as it has a lease. */
export interface Lifeline {
  /** Whether the other processes would notice this one's death. */
  readonly isWorking: boolean;
  add(lease: TiedLease): void;
  /** Once for each `add`. */
  remove(lease: TiedLease): void;
}

/** What a lifeline needs of a lease, or of a release that has yet to write something in its place. */
export interface TiedLease extends Member {
  readonly remainingMs: number;
  /** The process is cut off, and may be taken for dead from now on. */
  suspect?(): void;
  /** The process is back, and the lease should find out whether it still has its key. */
  check?(): void;
  /** Asks the lease to remove itself from the lifeline. */
  untie(): void;
}

/** A paused process is 'alive'. Java, earlier versions and any doubt give 'unknown'. */
export type ProcessState = 'alive' | 'dead' | 'unknown';

export interface Refusal {
  readonly granted: false;
  /** The `performance.now()` at which the key may be free with no release; Infinity if never. */
  readonly freeAt: number;
  /** Only a cooldown makes `freeAt` a promise: a holder usually leaves long before. */
  readonly cooling: boolean;
  /** For the kind 'once': the fingerprint of the work that holds the key, or that is recorded. */
  readonly fingerprint?: string | undefined;
  /** For the kind 'once': the `data` of the key's record, if its work is done. */
  readonly recorded?: string | undefined;
  /** For the kind 'once': true if the key's work has begun, and nobody knows how it ended. */
  readonly isUnknown?: boolean | undefined;
  /** True if no retry should follow. A store never sets it. */
  readonly final?: boolean;
  /** Why the call was refused without asking the store. */
  readonly cause?: Error;
}

export type Outcome = Grant | Refusal;

/** The result of finished work, which takes the place of its lock. */
export interface WorkRecord {
  /** The HTTP status, or 0 for work without one. */
  readonly status: number;
  /** The bytes of the result, or -1 if it could not be kept. */
  readonly size: number;
  /** The result, which a store does not read. It is well-formed text, and never empty. */
  readonly data: string;
  /** The `data` that says only that the work is done, for a store with no room for the result. */
  readonly marker: string;
  readonly retentionMs: number;
}

export interface ReleaseOptions {
  /** Keeps the key taken for this long, if above 0. */
  readonly cooldownMs: number;
  /** When the lease ends by itself at the latest, after which a failed release needs no retry. */
  readonly expiresAt: number;
  /** That of the lease. A record or a cooldown keeps it up until the store has confirmed them. */
  readonly lifeline?: Lifeline | undefined;
  /** For the kind 'once'. It is also written if the lease was lost, provided that the key is free. */
  readonly record?: WorkRecord | undefined;
  /**
   * For a claim with `unknownMs`, and no `record`: ends the lease and leaves the outcome unknown. A
   * later release of the same claim can still write its record, or free the key.
   */
  readonly leavesUnknown?: boolean | undefined;
}

/** 'awaited' is released while another process may be waiting; 'gone' is no longer held. */
export type Released = 'released' | 'awaited' | 'gone';

/** What `locker.inspect` finds at a key. */
export interface LockInfo {
  /**
   * 'unknown-outcome' is idempotent work that began and left no record; `holders` has who began it.
   * 'foreign' is a value that is not a lock. It makes the key busy, and is never deleted.
   */
  kind:
    'plain' | 'read' | 'write' | 'permits' | 'cooldown' | 'record' | 'unknown-outcome' | 'foreign';
  holders: {
    /** `<uuid>:<n>`, followed by `@<instance>` if the holder's locker has an `instance`. */
    owner: string;
    /** Above 1 where Java has re-entered. */
    count: number;
    /** The `instance` of the holder's locker, if it has one. */
    instance?: string;
    /** With `instance`: when the lock was taken, in epoch milliseconds by the holder's clock. */
    since?: number;
  }[];
  /** For the kind 'record': its HTTP status, if any, and its bytes, if the result was kept. */
  record?: { status: number | null; size: number | null };
  /** Null if the key never expires. */
  remainingMs: number | null;
}

/**
 * Where locks are kept. No call waits for a holder, and each settles within the store's timeout.
 * A failed acquire is undone, and a failed release retried, by the store itself.
 */
export interface Store {
  /** What the store's client puts before every key. */
  readonly keyPrefix: string;
  acquire(claim: Claim): Promise<Outcome>;
  /** Makes the remaining lease at least `leaseMs`. Resolves with its `since`, or null if not held. */
  renew(claim: Claim, leaseMs: number): Promise<number | null>;
  release(claim: Claim, options: ReleaseOptions): Promise<Released>;
  /** Releases and acquires one key and kind in one step. Only a refusal wakes other waiters. */
  handOff(from: Claim, options: ReleaseOptions, to: Claim): [Promise<Released>, Promise<Outcome>];
  /** Draws a fencing token for a plain hold, and raises it to `least`. Null if it is not held. */
  drawToken(claim: Claim, least?: number): Promise<number | null>;
  /** Calls `wake` when the key may have become free, until the returned function is called. */
  watch(claim: Claim, wake: () => void): () => void;
  inspect(key: string): Promise<LockInfo | null>;
  forceUnlock(key: string): Promise<boolean>;
  /**
   * Lets releases finish, until `deadline` at most, and closes what the store opened. A later
   * release is still tried, once, and leaves nothing open.
   */
  close(deadline: number): Promise<void>;
}

export class StoreError extends Error {
  override readonly name = 'StoreError';

  constructor(
    /** An outage, a key that this kind cannot use, one that an ACL denies, or any other error. */
    readonly reason: 'unreachable' | 'key' | 'denied' | 'refused',
    message: string,
    cause?: unknown,
    /** Whether it may pass by itself, so that a waiter should keep trying until its deadline. */
    readonly isTransient = reason === 'unreachable',
  ) {
    super(message, { cause });
  }
}
