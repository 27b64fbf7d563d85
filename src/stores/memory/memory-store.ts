import { KINDS } from '../kinds.js';
import { StoreError } from '../store.js';
import type { Claim, LockInfo, Outcome, Released, ReleaseOptions, Store } from '../store.js';
import { turnMsOf } from '../writers-turn.js';
import { Holders, type Holder } from './holders.js';
import { Records } from './records.js';

const COOLDOWN = 'cooldown';
const FIRST_SWEEP_AT = 1000;
const FULL = 'The memory store has no room for another record. Use Redis, or a shorter retention';

/** Locks that live in this process. It has no timer: a lease ends when its key is next used. */
export class MemoryStore implements Store {
  readonly keyPrefix = '';
  readonly #holders = new Map<string, Holders>();
  readonly #records = new Records();
  /** Until when a waiting writer keeps new readers from a key. */
  readonly #turns = new Map<string, number>();
  readonly #watchers = new Map<string, Set<() => void>>();
  readonly #tokens = new Map<string, number>();
  #sweepAt = FIRST_SWEEP_AT;

  acquire(asked: Claim): Promise<Outcome> {
    // These locks end with their process.
    const claim = asked.longLeaseMs ? { ...asked, leaseMs: asked.longLeaseMs } : asked;
    const { key, kind, owner, fingerprint } = claim;
    const since = performance.now();
    const refusal = this.#refusalOf(claim) ?? this.#refusalForWriter(claim);
    if (kind === 'write' && turnMsOf(claim) > 0) this.#noteTurn(claim, !refusal);
    if (refusal) return Promise.resolve(refusal);
    if (kind === 'once' && this.#records.isFull)
      return Promise.reject(new StoreError('refused', FULL));
    this.#add(key, { kind, owner, fingerprint, expiresAt: since + claim.leaseMs });
    this.#keepUnknown(claim, since + claim.leaseMs);
    const token = KINDS[kind].hasToken ? this.#nextToken(key) : undefined;
    return Promise.resolve({ granted: true, claim, since, token });
  }

  renew(claim: Claim, leaseMs: number): Promise<number | null> {
    const since = performance.now();
    const holder = this.#holder(claim);
    if (!holder) return Promise.resolve(null);
    holder.expiresAt = Math.max(holder.expiresAt, since + leaseMs);
    this.#keepUnknown(claim, holder.expiresAt);
    return Promise.resolve(since);
  }

  release(claim: Claim, options: ReleaseOptions): Promise<Released> {
    const { key, kind, owner, fingerprint } = claim;
    const { cooldownMs, record, leavesUnknown } = options;
    const released = this.#remove(claim);
    const isOwn = this.#records.get(key)?.owner === owner;
    if (isOwn && (record || !leavesUnknown || released !== 'gone')) this.#records.delete(key);
    const isFree = !this.#live(key) && !this.#records.get(key);
    if (isFree && record) {
      const expiresAt = performance.now() + record.retentionMs;
      this.#records.set(key, { fingerprint, record, expiresAt });
    } else if (isFree && leavesUnknown) {
      this.#keepUnknown(claim, performance.now());
    }
    if (isFree && cooldownMs > 0 && released !== 'gone') {
      this.#add(key, { kind: 'plain', owner: COOLDOWN, expiresAt: performance.now() + cooldownMs });
    }
    if (released !== 'gone' || kind === 'once') this.#wake(key);
    return Promise.resolve(released);
  }

  handOff(from: Claim, _options: ReleaseOptions, to: Claim): [Promise<Released>, Promise<Outcome>] {
    const released = this.#remove(from);
    const acquired = this.acquire(to);
    // If the waiter does not get the key, the release may have let somebody else in.
    if (!this.#holder(to)) this.#wake(to.key);
    return [Promise.resolve(released), acquired];
  }

  drawToken(claim: Claim, least?: number): Promise<number | null> {
    return Promise.resolve(this.#holder(claim) ? this.#nextToken(claim.key, least) : null);
  }

  watch({ key }: Claim, wake: () => void): () => void {
    const watchers = this.#watchers.get(key) ?? new Set();
    this.#watchers.set(key, watchers.add(wake));
    // The key may have been released between the refusal and this call.
    soon(wake);
    return () => {
      watchers.delete(wake);
      if (watchers.size === 0) this.#watchers.delete(key);
    };
  }

  inspect(key: string): Promise<LockInfo | null> {
    return Promise.resolve(this.#describeLock(key) ?? this.#describeRecord(key));
  }

  forceUnlock(key: string): Promise<boolean> {
    const wasTaken = !!(this.#live(key) ?? this.#records.get(key));
    this.#holders.delete(key);
    this.#records.delete(key);
    this.#wake(key);
    return Promise.resolve(wasTaken);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  #refusalOf(claim: Claim): Outcome | undefined {
    const holders = this.#live(claim.key);
    const work = holders ? undefined : this.#records.get(claim.key);
    if (work) {
      const { expiresAt: freeAt, fingerprint, record } = work;
      const outcome = { recorded: record?.data, isUnknown: !record };
      return { granted: false, freeAt, cooling: false, fingerprint, ...outcome };
    }
    if (!holders || holders.admits(claim)) return undefined;
    const { owner, fingerprint } = holders.first!;
    const cooling = owner === COOLDOWN;
    return { granted: false, freeAt: holders.firstExpiry, cooling, fingerprint };
  }

  #refusalForWriter({ key, kind, skipsTurn }: Claim): Outcome | undefined {
    const freeAt = kind === 'read' && !skipsTurn ? this.#turns.get(key) : undefined;
    // A writer that holds the key has let in its own read.
    if (!freeAt || freeAt <= performance.now() || this.#live(key)?.first?.kind === 'write')
      return undefined;
    return { granted: false, freeAt, cooling: false };
  }

  #noteTurn(claim: Claim, isGranted: boolean): void {
    const { key } = claim;
    if (isGranted) return void this.#turns.delete(key);
    if (this.#live(key)?.first?.kind !== 'read') return;
    const endsAt = Math.max(performance.now() + turnMsOf(claim), this.#turns.get(key) ?? 0);
    if (this.#turns.set(key, endsAt).size >= this.#sweepAt) this.#sweep();
  }

  /** Notes what the key says after `leaseEndsAt`, unless a release has decided it by then. */
  #keepUnknown({ key, owner, fingerprint, unknownMs }: Claim, leaseEndsAt: number): void {
    if (unknownMs)
      this.#records.set(key, { owner, fingerprint, expiresAt: leaseEndsAt + unknownMs });
  }

  #describeRecord(key: string): LockInfo | null {
    const work = this.#records.get(key);
    if (!work) return null;
    const remainingMs = timeUntil(work.expiresAt);
    if (!work.record) {
      return { kind: 'unknown-outcome', holders: [{ owner: work.owner!, count: 1 }], remainingMs };
    }
    const { status, size } = work.record;
    const record = { status: status || null, size: size < 0 ? null : size };
    return { kind: 'record', holders: [], record, remainingMs };
  }

  #describeLock(key: string): LockInfo | null {
    const holders = [...(this.#live(key)?.byOwner.values() ?? [])];
    const [first] = holders;
    if (!first) return null;
    const remainingMs = timeUntil(
      holders.reduce((last, each) => Math.max(last, each.expiresAt), 0),
    );
    if (first.owner === COOLDOWN) return { kind: 'cooldown', holders: [], remainingMs };
    return {
      kind: KINDS[first.kind].shownAs,
      holders: holders.map(({ owner }) => ({ owner, count: 1 })),
      remainingMs,
    };
  }

  /** The key's holders, if it has any whose lease has not ended. */
  #live(key: string): Holders | undefined {
    const holders = this.#holders.get(key);
    holders?.dropExpired(performance.now());
    if (holders?.byOwner.size !== 0) return holders;
    this.#holders.delete(key);
    return undefined;
  }

  #holder({ key, owner }: Claim): Holder | undefined {
    return this.#live(key)?.byOwner.get(owner);
  }

  #add(key: string, holder: Holder): void {
    const holders = this.#holders.get(key) ?? new Holders();
    holders.add(holder);
    if (this.#holders.set(key, holders).size >= this.#sweepAt) this.#sweep();
  }

  #remove({ key, owner }: Claim): Released {
    return this.#live(key)?.byOwner.delete(owner) ? 'released' : 'gone';
  }

  #wake(key: string): void {
    for (const wake of this.#watchers.get(key) ?? []) soon(wake);
  }

  #nextToken(key: string, least = 0): number {
    const token = Math.max((this.#tokens.get(key) ?? 0) + 1, least);
    this.#tokens.set(key, token);
    return token;
  }

  /** Drops the expired keys that nobody has used again. It runs each time the map has doubled. */
  #sweep(): void {
    for (const key of this.#holders.keys()) this.#live(key);
    for (const [key, endsAt] of this.#turns)
      if (endsAt <= performance.now()) this.#turns.delete(key);
    this.#sweepAt = Math.max(FIRST_SWEEP_AT, this.#holders.size * 2, this.#turns.size * 2);
  }
}

/** Not `queueMicrotask`, which Jest's fake timers replace. */
function soon(work: () => void): void {
  void Promise.resolve().then(work);
}

function timeUntil(expiresAt: number): number {
  return Math.floor(expiresAt - performance.now());
}
