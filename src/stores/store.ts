export type Kind = 'plain' | 'fenced' | 'read' | 'write' | 'permits';

/** One attempt to hold one key. */
export interface Claim {
  /** The full name in the store, with every prefix. */
  readonly key: string;
  /** New for every attempt, so that undoing one attempt cannot free another. */
  readonly owner: string;
  readonly kind: Kind;
  readonly leaseMs: number;
  readonly permits: number;
  readonly minReplicas: number;
  /** For a read: the owner of the caller's own write hold, which then does not exclude it. */
  readonly writer?: string;
}

export interface Grant {
  readonly granted: true;
  readonly claim: Claim;
  /** A `performance.now()` no later than the start of the lease. */
  readonly since: number;
  readonly token: number | undefined;
}

export interface Refusal {
  readonly granted: false;
  /** The `performance.now()` at which the lease in the way ends; Infinity if it has no end. */
  readonly freeAt: number;
  /** Only a cooldown makes `freeAt` a promise: a holder usually leaves long before. */
  readonly cooling: boolean;
}

export type Outcome = Grant | Refusal;

export interface Parting {
  /** Keeps the key taken for this long, if above 0. */
  readonly cooldownMs: number;
  /** When the lease ends by itself, after which a failed release needs no retry. */
  readonly expiresAt: number;
}

/** 'awaited' is released while another process may be waiting; 'gone' is no longer held. */
export type Released = 'released' | 'awaited' | 'gone';

/** What `locker.inspect` finds at a key. */
export interface LockInfo {
  /** 'foreign' is a value that is not a lock. It makes the key busy, and is never deleted. */
  kind: 'plain' | 'read' | 'write' | 'permits' | 'cooldown' | 'foreign';
  /** Owner ids, `<uuid>:<n>`. The count is above 1 where Java has re-entered. */
  holders: { owner: string; count: number }[];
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
  release(claim: Claim, parting: Parting): Promise<Released>;
  /** Releases and acquires in one step, waking nobody. Both claims are of one key and kind. */
  handOff(from: Claim, parting: Parting, to: Claim): [Promise<Released>, Promise<Outcome>];
  /** Draws a fencing token for a plain hold; null if it is not held. */
  drawToken(claim: Claim): Promise<number | null>;
  /** Calls `wake` when the key may have become free, until the returned function is called. */
  watch(claim: Claim, wake: () => void): () => void;
  /** Sends, before it returns, whatever was waiting to be batched. */
  flush(): void;
  inspect(key: string): Promise<LockInfo | null>;
  forceUnlock(key: string): Promise<boolean>;
  /** Lets releases finish, until `deadline` at most, and closes what the store opened. */
  close(deadline: number): Promise<void>;
}

export class StoreError extends Error {
  override readonly name = 'StoreError';

  constructor(
    /** No answer, an answer that is an error, or a key that this kind cannot use. */
    readonly reason: 'unreachable' | 'refused' | 'key',
    message: string,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}
