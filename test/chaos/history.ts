import { createHash } from 'node:crypto';

export type Kind = 'plain' | 'fenced' | 'read' | 'write' | 'permits';

/** Milliseconds on the machine's monotonic clock, which all of its processes share. */
export function now() {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function digestOf(content: unknown) {
  return createHash('sha1').update(JSON.stringify(content)).digest('hex');
}

export interface Span {
  from: number;
  to: number;
}

/** One granted lock. Its holder had every reason to trust it from `from` to `until`. */
export interface Hold {
  /** In its owner id: the `instance` of a Node process, or the UUID of the JVM. */
  client: string;
  keys: string[];
  kind: Kind;
  permits: number;
  leaseMs: number;
  token?: number;
  /** Before the call. */
  askedAt: number;
  /** After the grant. */
  from: number;
  /**
   * In Node, the time just before `lock.signal` was last seen unaborted. So a process that was
   * paused or blocked needs no excuse: if it resumes and is not told, its hold spans the pause.
   * Below `from` if it was told at first sight.
   */
  until: number;
  /** The longest time in which its process was paused or blocked, if there was one. */
  stall?: Span;
  /** Whether `until` includes a cooldown. */
  cooled?: boolean;
  /** Java's unlock found its own field, which proves that nothing had removed it. */
  intact?: boolean;
}

/** One answer of `runOnce` or `idempotent`. */
interface Answer {
  key: string;
  /** Names the call that did the work, and starts with the `instance` of its process. */
  id: string;
  /** Of the whole result or response, as its caller got it. */
  digest: string;
  /** Before the call. */
  askedAt: number;
}

/**
 * What became of the record of `runOnce`. After all but the first, there may be none. The handler of
 * `idempotent` is 'final': once it has started, no ending lets it run again.
 */
export type Ending = 'recorded' | 'lost lease' | 'failed write' | 'delayed write' | 'final';

/** Work of `runOnce` that completed, or a handler that started. A kill loses the last few. */
export interface Run extends Answer {
  /** After the grant. */
  from: number;
  leaseMs: number;
  ending: Ending;
  /** When the ending was known. */
  endedAt: number;
}

export interface Replay extends Answer {
  /** After the answer. */
  at: number;
}

/** A retry that was told that the outcome is unknown. */
export type Unknown = Omit<Replay, 'id' | 'digest'>;

/** State that a fault removed from Redis, at some moment from `from` to `to`. */
export type Wipe = Span &
  (
    | { cause: 'deletion'; key: string; /** Of the hash, as it was deleted. */ fields: string[] }
    | { cause: 'data loss' }
  );

/** A fault closed the subscriptions of the Node process `client`. */
export type Cut = Span & { client: string };

export interface Violation {
  rule: 'overlap' | 'token' | 'orphan' | 'stuck' | 'repeat' | 'replay';
  evidence: unknown;
}

/** Counts by name. */
export class Tally {
  readonly counts: Record<string, number> = {};

  add(name: string, count = 1) {
    this.counts[name] = (this.counts[name] ?? 0) + count;
  }

  addAll(counts: Record<string, number>) {
    for (const [name, count] of Object.entries(counts)) this.add(name, count);
  }
}

/** Where the workers and the faults write. The lists are emptied after each round. */
export class Recorder {
  readonly holds: Hold[] = [];
  readonly runs: Run[] = [];
  readonly replays: Replay[] = [];
  readonly unknowns: Unknown[] = [];
  readonly wipes: Wipe[] = [];
  readonly cuts: Cut[] = [];
  readonly killed: string[] = [];
  /** From each kill to the next grant of a key that its process held. This list is kept. */
  readonly takeoversMs: number[] = [];
  readonly outcomes = new Tally();
  readonly faults = new Tally();
  readonly excused = new Tally();
}
