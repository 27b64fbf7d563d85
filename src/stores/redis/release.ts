import { withoutResult } from '../records.js';
import type { Claim, Lifeline, ReleaseOptions, TiedLease, WorkRecord } from '../store.js';
import { FORMATS } from './kinds/formats.js';
import { keysOf, type Messages, type Run } from './script.js';

/** A key that outlives its lease is still worth a release then, for this long at most. */
const LONGEST_RETRY_MS = 3_600_000;

/** A release, until Redis has confirmed it. Its times are `performance.now()`. */
export class Release implements TiedLease {
  readonly claim: Claim;
  readonly giveUpAt: number;
  readonly leavesUnknown: boolean;
  record: WorkRecord | undefined;
  /** True once a later release of the claim has settled the outcome that this one leaves unknown. */
  isOutdated = false;
  rosterIndex = 0;
  readonly #coolsUntil: number;
  #lifeline: Lifeline | undefined;

  constructor(claim: Claim, options: ReleaseOptions) {
    const { cooldownMs, expiresAt, record, leavesUnknown } = options;
    const keptMs = Math.min(record?.retentionMs ?? claim.unknownMs ?? 0, LONGEST_RETRY_MS);
    this.claim = claim;
    // A command that was on its way may have started the lease later than it was sent.
    this.giveUpAt = Math.max(expiresAt + claim.leaseMs, keptMs && performance.now() + keptMs);
    this.leavesUnknown = !!leavesUnknown && !!claim.unknownMs && !record;
    this.record = record;
    this.#coolsUntil = cooldownMs > 0 ? performance.now() + cooldownMs : 0;
    // If the process were taken for dead before these are written, the work would run again.
    this.#lifeline = record || cooldownMs > 0 ? options.lifeline : undefined;
    this.#lifeline?.add(this);
  }

  /** Frees a key that its caller never got. */
  static undoing(claim: Claim): Release {
    return new Release(claim, { cooldownMs: 0, expiresAt: performance.now() });
  }

  /**
   * Runs the script on the claim's server, and changes nothing. It names an owner that holds nothing,
   * because after a Cluster redirect it can run later than an acquire that was sent behind it.
   */
  static ofNothing(claim: Claim): Release {
    return Release.undoing({ ...claim, owner: `${claim.owner}:nobody` });
  }

  get remainingMs(): number {
    return this.giveUpAt - performance.now();
  }

  untie(): void {
    const lifeline = this.#lifeline;
    this.#lifeline = undefined;
    lifeline?.remove(this);
  }

  dropResult(): void {
    this.record &&= withoutResult(this.record);
  }

  toRun(messages: Messages): Run {
    if (this.isOutdated) return Release.ofNothing(this.claim).toRun(messages);
    const { release: script, ownerSuffix } = FORMATS[this.claim.kind];
    const args = [this.claim.owner + ownerSuffix, messages, ...this.#whatStays()];
    return { script, keys: keysOf(script, this.claim), args };
  }

  /** The arguments that say what takes the place of the lock. */
  #whatStays(): string[] {
    const { fingerprint = '', unknownMs } = this.claim;
    if (this.record) {
      const { retentionMs, status, size, data } = this.record;
      return [`${Math.ceil(retentionMs)}`, fingerprint, `${status}`, `${size}`, data];
    }
    if (this.leavesUnknown) return [`${Math.ceil(unknownMs!)}`, fingerprint];
    const cooldownMs = this.#coolsUntil && Math.ceil(this.#coolsUntil - performance.now());
    return cooldownMs > 0 ? [`${cooldownMs}`] : [];
  }
}
