import { fromStoreError, labelError, lostError, type LockError } from '../errors.js';
import type { Policy } from '../options/policy.js';
import { KINDS } from '../stores/kinds.js';
import type { Claim, Released, WorkRecord } from '../stores/store.js';
import type { Events, LockEvent } from './events.js';
import type { Lease } from './lease.js';
import type { ScopeStorage } from './scope.js';
import type { Watchdog } from './watchdog.js';

/** The locks that a caller already has, outermost first. */
export type Scope = readonly HeldLock[];

/** Ends one piece of a lock's work. After the last piece, it returns the release. */
export type Unpin = (succeeded: boolean) => Promise<unknown> | undefined;

/** How a lock has one of its keys. */
export interface HeldKey {
  readonly lease: Lease;
  /** The outer lock whose lease it is, unless it is the lock's own. */
  readonly lender?: HeldLock;
  /** Set if an outer lock has the key too. `exit` lets in the next call nested in that lock. */
  readonly nesting?: { readonly outer: HeldLock; exit(): void };
}

export function isBroken({ lease, lender }: HeldKey): boolean {
  return lender ? !lender.isHeld : lease.loss !== undefined;
}

/** What a lock uses of its locker's engine. */
export interface LockHost {
  readonly events: Events;
  readonly watchdog: Watchdog;
  readonly scopes: ScopeStorage<HeldLock>;
}

/** A lock from its grant to its release. It is released when all of its work has ended. */
export class HeldLock {
  readonly host: LockHost;
  readonly policy: Policy;
  readonly keys: readonly string[];
  readonly fencingToken: number | undefined;
  rosterIndex = 0;
  /** While this is true, a release without a record leaves the outcome of the work unknown. */
  isOutcomeOpen = false;
  /** Once set, this alone decides whether the work earns a cooldown, whatever its pieces report. */
  hasSucceeded: boolean | undefined;
  readonly #heldKeys: readonly HeldKey[];
  readonly #grantedAt = performance.now();
  readonly #waitedMs: number;
  readonly #whenOver: ((lock: HeldLock) => void)[] = [];
  #borrowers: Set<HeldLock> | undefined;
  #controller: AbortController | undefined;
  #abortReason: LockError | undefined;
  #loss: LockError | undefined;
  #released: Promise<boolean> | undefined;
  #pins = 0;
  #isFinished = false;
  #hasFailed = false;

  constructor(host: LockHost, policy: Policy, heldKeys: HeldKey[], startedAt: number) {
    this.host = host;
    this.policy = policy;
    this.keys = heldKeys.map(({ lease }) => lease.claim.key);
    this.fencingToken = KINDS[policy.kind].hasToken
      ? Math.max(...heldKeys.map(({ lease }) => lease.token!))
      : undefined;
    this.#heldKeys = heldKeys;
    this.#waitedMs = this.#grantedAt - startedAt;
    for (const { lease, lender } of heldKeys) {
      if (lender) (lender.#borrowers ??= new Set()).add(this);
      else lease.lock = this;
      if (lease.doubt) this.abort(lease.doubt);
    }
  }

  get isHeld(): boolean {
    return !this.#loss && !this.#released;
  }

  get isReleased(): boolean {
    return this.#released !== undefined;
  }

  /** How many pieces of work the release waits for, beside the holder's own. */
  get pinCount(): number {
    return this.#pins;
  }

  /** Made on first use. Most holders never read it, and it would add about 15% to a lock's CPU. */
  get signal(): AbortSignal {
    this.#checkExpiry();
    this.#controller ??= new AbortController();
    if (this.#abortReason) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  async extend(ms: number): Promise<void> {
    this.#assertHeld();
    try {
      await Promise.all(this.#heldKeys.map(({ lease }) => lease.renew(ms)));
    } catch (error) {
      throw this.#loss ?? this.#label(fromStoreError(error));
    }
    this.#assertHeld();
  }

  /** Adds a piece of work that the release waits for. Its outer locks wait for that work too. */
  pin(): Unpin {
    this.#pins++;
    const unpinOuters = this.#heldKeys.map(({ nesting }) => nesting?.outer.pin());
    return (succeeded) => {
      this.#pins--;
      const released = this.#workEnded(succeeded);
      for (const unpin of unpinOuters) void unpin?.(succeeded);
      return released;
    };
  }

  /** Says that the holder's own work has ended. Returns the release, unless the lock is pinned. */
  finish(succeeded: boolean): Promise<unknown> | undefined {
    if (this.#isFinished) return this.#released;
    this.#isFinished = true;
    return this.#workEnded(succeeded);
  }

  /** Releases now, with no cooldown. */
  unlock(): Promise<boolean> {
    return this.#released ? Promise.resolve(false) : this.#release(false);
  }

  /** Releases now, and leaves `record` in the key's place, or nothing. It never rejects. */
  replaceWith(record: WorkRecord | undefined): Promise<unknown> {
    this.isOutcomeOpen = false;
    if (!this.#released) return this.#release(false, record);
    // The work has finished after an early release. The store keeps its record if the key is free.
    const own = this.#heldKeys.filter(({ lender }) => !lender);
    return Promise.allSettled(own.map(({ lease }) => lease.release(0, record)));
  }

  /** Ends the lock for this process, and leaves its keys taken. Undefined if it has ended already. */
  disown(): Claim[] | undefined {
    this.#checkExpiry();
    if (!this.isHeld) return undefined;
    this.#released = Promise.resolve(false);
    this.#end();
    return this.#heldKeys.map(({ lease }) => lease.claim);
  }

  /** Tells the holder. Its remaining keys stay taken until it finishes or they expire. */
  lose(error: LockError): void {
    if (!this.isHeld) return;
    this.#loss = error;
    this.#end(error);
    this.#reportLoss(error);
  }

  /** Tells the holder to stop, without counting the lock as lost. */
  abort(reason: LockError): void {
    this.#abortReason ??= this.#label(reason);
    // This can run in the async context of another holder, whose locks a listener must not get.
    this.host.scopes.runOutside(() => this.#controller?.abort(this.#abortReason));
    for (const nested of this.#borrowers ?? []) nested.abort(reason);
  }

  /** Calls `listener` when the lock is released or lost. */
  onOver(listener: (lock: HeldLock) => void): void {
    this.#whenOver.push(listener);
  }

  /** The lease on `key` that a nested call may re-enter. */
  lend(key: string): Lease | undefined {
    this.#checkExpiry();
    if (!this.isHeld) return undefined;
    return this.#heldKeys.find(({ lease }) => lease.claim.key === key)?.lease;
  }

  #workEnded(succeeded: boolean): Promise<unknown> | undefined {
    this.#hasFailed ||= !succeeded;
    if (this.#released || !this.#isFinished || this.#pins > 0) return this.#released;
    return this.#release(true);
  }

  #assertHeld(): void {
    this.#checkExpiry();
    if (!this.isHeld) throw this.#loss ?? this.#label(lostError('it has been released'));
  }

  #checkExpiry(): void {
    if (this.isHeld) for (const { lease } of this.#heldKeys) lease.checkExpiry();
  }

  #release(mayCool: boolean, record?: WorkRecord): Promise<boolean> {
    this.#checkExpiry();
    // That check can report a loss, and a listener for it can unlock.
    if (this.#released) return this.#released;
    const earnedMs =
      mayCool && (this.hasSucceeded ?? !this.#hasFailed) ? this.policy.cooldownMs : 0;
    const releases: Promise<Released>[] = [];
    for (const { lease, lender, nesting } of this.#heldKeys) {
      lease.cooldownMs = Math.max(lease.cooldownMs, earnedMs);
      nesting?.exit();
      if (lender) continue;
      releases.push(lease.release(mayCool ? lease.cooldownMs : 0, record, this.isOutcomeOpen));
    }
    this.#released = (releases.length === 1 ? releases[0]! : allReleased(releases)).then(
      (result) => this.#reportRelease(result),
      (error: unknown) => this.#reportRelease(this.#label(fromStoreError(error) as LockError)),
    );
    if (!this.#loss) this.#end();
    return this.#released;
  }

  #end(loss?: LockError): void {
    for (const { lease, lender } of this.#heldKeys) {
      if (this.policy.renewed) this.host.watchdog.remove(lease);
      if (lender) lender.#borrowers?.delete(this);
      else lease.stopTimer();
    }
    for (const listener of this.#whenOver) listener(this);
    for (const nested of this.#borrowers ?? []) {
      nested.lose(loss ?? lostError('the outer lock that it re-entered has ended'));
    }
  }

  #reportRelease(result: Released | LockError): boolean {
    const { events } = this.host;
    const error = typeof result === 'string' ? undefined : result;
    if (this.#loss) return false;
    if (result === 'gone') {
      this.#reportLoss((this.#loss = lostError('its key was gone at the release')));
      return false;
    }
    if (error) events.emit('unavailable', this.#describe(error));
    events.emit('released', this.#describe(error));
    return !error;
  }

  #reportLoss(loss: LockError): void {
    this.abort(this.#label(loss));
    this.host.scopes.runOutside(() => this.host.events.emit('lost', this.#describe(loss)));
  }

  #label<Thrown>(error: Thrown): Thrown {
    return labelError(error, this.policy.name, this.keys);
  }

  #describe(error: unknown): LockEvent {
    const heldMs = performance.now() - this.#grantedAt;
    return { keys: this.keys, name: this.policy.name, waitedMs: this.#waitedMs, heldMs, error };
  }
}

async function allReleased(releases: Promise<Released>[]): Promise<Released> {
  return (await Promise.all(releases)).includes('gone') ? 'gone' : 'released';
}
