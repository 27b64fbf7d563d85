import { redisKeys, type Policy } from '../options/policy.js';
import { KINDS } from '../stores/kinds.js';
import { StoreError, type Claim, type Refusal, type Store } from '../stores/store.js';
import { Clock } from '../support/clock.js';
import { Timer } from '../support/timer.js';
import { Cancellation } from '../waiting/cancellation.js';
import type { QueuedGrant } from '../waiting/hand-off.js';
import type { WaitQueues } from '../waiting/wait-queues.js';
import type { LockEvent } from './events.js';
import { isBroken, type HeldKey, type LockHost, type Scope } from './held-lock.js';
import { Lease } from './lease.js';
import { findOuter, reenter } from './reentry.js';
import type { Visit } from './visit.js';
import { Watchdog } from './watchdog.js';

/** What an acquisition uses of its locker's engine. */
export interface AcquisitionHost extends LockHost {
  readonly store: Store;
  readonly queues: WaitQueues;
  readonly settings: { readonly redisTimeout: number };
  readonly newOwner: () => string;
}

/** For a caller that needs the key only if the store does not have its answer already. */
export interface Question {
  /** Stored beside the owner, and shown in the refusals that other callers get. */
  readonly fingerprint: string;
  /** How long the key says that the outcome is unknown, if its lease ends without a release. */
  readonly unknownMs?: number | undefined;
  readonly isAnswer: (refusal: Refusal) => boolean;
}

export interface AcquisitionPolicy extends Policy {
  /** Gives the owner ids, if they are not the locker's own. */
  readonly newOwner?: () => string;
}

/** Who asks for a lock. */
export interface Caller {
  /** The locks whose keys it may re-enter. */
  readonly scope: Scope;
  /** The locks under which it is known to run, whether or not it may re-enter them. */
  readonly outerLocks: Scope;
  /** Set if it is a guard. */
  readonly visit: Visit | undefined;
  /** Whether it is known to be a request that arrived after the locker began to close. */
  readonly isLate: boolean;
}

/** One call's attempts to get all of its keys, or none. */
export class Acquisition {
  readonly policy: AcquisitionPolicy;
  readonly keys: readonly string[];
  readonly caller: Caller;
  readonly startedAt = performance.now();
  readonly cancellation = new Cancellation();
  /** The key that was last refused. */
  busyKey: string | undefined;
  rosterIndex = 0;
  readonly #host: AcquisitionHost;
  readonly #question: Question | undefined;
  readonly #taken: HeldKey[] = [];
  /** Renews the fixed leases of the earlier keys while the call waits for a later key. */
  readonly #keepAlive: Watchdog | undefined;
  /** Whether any key of the current attempt has been granted or refused. */
  #hasReply = false;
  #retriesLeft = 0;

  constructor(
    host: AcquisitionHost,
    keys: string[],
    policy: AcquisitionPolicy,
    caller: Caller,
    question?: Question,
  ) {
    this.#host = host;
    this.policy = policy;
    this.keys = redisKeys(policy, keys);
    this.caller = caller;
    this.#question = question;
    const waitsWithKeys = keys.length > 1 && policy.waitMs > 0;
    this.#keepAlive = waitsWithKeys && !policy.renewed ? new Watchdog(policy.leaseMs) : undefined;
  }

  /** `onEnd` is called once none of its claims is on its way to the store. */
  async run(onEnd: (acquisition: Acquisition) => void): Promise<HeldKey[] | Refusal> {
    try {
      for (this.#retriesLeft = this.policy.retryTimes; ; this.#retriesLeft--) {
        const refusal = await this.#attempt();
        if (!refusal) return this.#taken;
        if (refusal.final || this.#retriesLeft === 0) return refusal;
        await this.cancellation.sleep(this.policy.sleepMills);
      }
    } catch (error) {
      void this.giveBack();
      throw error;
    } finally {
      onEnd(this);
    }
  }

  describe(error?: unknown): LockEvent {
    const waitedMs = performance.now() - this.startedAt;
    return { keys: this.keys, name: this.policy.name, waitedMs, error };
  }

  /** Releases the keys taken so far. It never rejects: the store retries a release that fails. */
  giveBack(): Promise<unknown> {
    const releases = this.#taken.splice(0).map(async ({ lease, lender, nesting }) => {
      if (this.policy.renewed) this.#host.watchdog.remove(lease);
      this.#keepAlive?.remove(lease);
      nesting?.exit();
      if (!lender) await lease.release(0);
    });
    return Promise.allSettled(releases);
  }

  async #attempt(): Promise<Refusal | undefined> {
    const deadline = performance.now() + this.policy.waitMs;
    this.#hasReply = false;
    const stopLimit = this.keys.length > 1 ? this.#limitTime(deadline) : undefined;
    try {
      for (;;) {
        for (const key of this.keys) {
          const refusal = this.#keep(await this.#take(key, deadline));
          this.cancellation.throwIfCancelled();
          if (!refusal) continue;
          this.busyKey = key;
          if (this.#taken.length > 0) await this.giveBack();
          return refusal;
        }
        if (this.keys.length > 1 && this.policy.waitMs > 0) await this.#restartLeases();
        if (this.keys.length > 1 && KINDS[this.policy.kind].hasToken) await this.#levelTokens();
        for (const { lease } of this.#taken) lease.checkExpiry();
        const broken = this.#taken.find(isBroken);
        if (!broken) return undefined;
        // A key whose outer lock has just ended is taken anew, even after the deadline.
        if (!broken.lender && performance.now() > deadline) {
          throw new StoreError('refused', 'The lease ended before the lock was complete');
        }
        await this.giveBack();
        this.cancellation.throwIfCancelled();
      }
    } finally {
      stopLimit?.();
    }
  }

  #take(key: string, deadline: number): Promise<QueuedGrant | HeldKey | Refusal> {
    const { policy, cancellation } = this;
    const { store, queues } = this.#host;
    const outer = findOuter(this.#host, this.caller.scope, key);
    // A waiting writer keeps new readers out, but it waits for this one's outer read to end.
    if (!outer && KINDS[policy.kind].isReadOnly && this.#host.scopes.isReading(key)) {
      return store.acquire({ ...this.#newClaim(key, deadline), skipsTurn: true });
    }
    if (!outer && policy.waitMs === 0) return store.acquire(this.#newClaim(key, deadline));
    const wait = {
      newClaim: () => this.#newClaim(key, deadline),
      deadline,
      cancellation,
      maxWaiters: policy.maxWaiters,
      isAnswer: this.#question?.isAnswer,
    };
    if (!outer) return queues.acquire(wait);
    return reenter(outer, policy, wait, async (claim) => {
      const outcome = await store.acquire(claim);
      return outcome.granted ? this.#own(outcome) : outcome;
    });
  }

  #newClaim(key: string, deadline: number): Claim {
    const { name, kind, leaseMs, permits, minReplicas, waitMs, outlivesProcess } = this.policy;
    return {
      key,
      owner: (this.policy.newOwner ?? this.#host.newOwner)(),
      kind,
      leaseMs,
      permits,
      minReplicas,
      outlivesProcess,
      waits: waitMs > 0,
      waitsUntil: deadline + this.#retriesLeft * (waitMs + this.policy.sleepMills),
      longLeaseMs: this.policy.longLeaseMs,
      name,
      fingerprint: this.#question?.fingerprint,
      unknownMs: this.#question?.unknownMs,
    };
  }

  #own(grant: QueuedGrant): HeldKey {
    return { lease: new Lease(this.#host.store, this.#host.queues, grant) };
  }

  /** Adds a key to those taken, or returns its refusal. */
  #keep(outcome: QueuedGrant | HeldKey | Refusal): Refusal | undefined {
    this.#hasReply = true;
    if ('granted' in outcome && !outcome.granted) return outcome;
    const held = 'granted' in outcome ? this.#own(outcome) : outcome;
    this.#taken.push(held);
    if (this.policy.renewed) this.#host.watchdog.add(held.lease);
    if (!held.lender) this.#keepAlive?.add(held.lease);
    return undefined;
  }

  /** A lock's lease starts when it has all of its keys, so the earlier keys get theirs again. */
  async #restartLeases(): Promise<void> {
    for (const { lease } of this.#taken) this.#keepAlive?.remove(lease);
    const earlier = this.#taken.slice(0, -1).filter(({ lender }) => !lender);
    await Promise.all(earlier.map(({ lease }) => lease.renew(this.policy.leaseMs)));
    this.cancellation.throwIfCancelled();
  }

  /** A fenced lock has several keys if a UUID has several spellings. They must share one token. */
  async #levelTokens(): Promise<void> {
    const highest = Math.max(...this.#taken.map(({ lease }) => lease.token ?? 0));
    await Promise.all(this.#taken.map(({ lease }) => lease.raiseToken(highest)));
    this.cancellation.throwIfCancelled();
  }

  /**
   * The store answers each command within redisTimeout. This holds the commands for all keys
   * together to that time too, counted from `deadline`. Returns a function that ends the limit.
   */
  #limitTime(deadline: number): () => void {
    const { redisTimeout } = this.#host.settings;
    const giveUp = (): void => {
      const message = `Redis did not answer for every key within ${redisTimeout} ms`;
      // A Redis that has answered for a key is reachable. Report an error reply then, because
      // `onUnavailable: 'proceed'` would otherwise run the handler unlocked.
      const reason = this.#hasReply ? 'refused' : 'unreachable';
      this.cancellation.cancel(new StoreError(reason, message));
    };
    let clock: Clock | undefined;
    const timer = Timer.foreground(deadline, () => (clock = Clock.countDown(redisTimeout, giveUp)));
    return () => {
      timer.cancel();
      clock?.stop();
    };
  }
}
