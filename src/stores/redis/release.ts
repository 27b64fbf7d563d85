import { withoutResult } from '../records.js';
import type { Claim, ReleaseOptions, WorkRecord } from '../store.js';
import { FORMATS } from './kinds/formats.js';
import { keysOf, type Messages, type Run } from './script.js';

/** A key that outlives its lease is still worth a release then, for this long at most. */
const LONGEST_RETRY_MS = 3_600_000;

/** A release, until Redis has confirmed it. Its times are `performance.now()`. */
export class Release {
  readonly claim: Claim;
  readonly giveUpAt: number;
  readonly leavesUnknown: boolean;
  record: WorkRecord | undefined;
  readonly #coolsUntil: number;

  constructor(claim: Claim, options: ReleaseOptions) {
    const { cooldownMs, expiresAt, record, leavesUnknown } = options;
    const keptMs = Math.min(record?.retentionMs ?? claim.unknownMs ?? 0, LONGEST_RETRY_MS);
    this.claim = claim;
    // An unanswered renewal may have lengthened the lease.
    this.giveUpAt = Math.max(expiresAt + claim.leaseMs, keptMs && performance.now() + keptMs);
    this.leavesUnknown = !!leavesUnknown && !!claim.unknownMs && !record;
    this.record = record;
    this.#coolsUntil = cooldownMs > 0 ? performance.now() + cooldownMs : 0;
  }

  /** Frees a key that its caller never got. */
  static undoing(claim: Claim): Release {
    return new Release(claim, { cooldownMs: 0, expiresAt: performance.now() });
  }

  /**
   * Only loads the script on the claim's server. It names an owner that holds nothing, because after a
   * Cluster redirect it can run later than the acquire that was sent behind it.
   */
  static ofNothing(claim: Claim): Release {
    return Release.undoing({ ...claim, owner: `${claim.owner}:nobody` });
  }

  dropResult(): void {
    this.record &&= withoutResult(this.record);
  }

  toRun(messages: Messages): Run {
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
