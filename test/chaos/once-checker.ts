import {
  Tally,
  type Replay,
  type Run,
  type Unknown,
  type Violation,
  type Wipe,
} from './history.js';

export interface OnceHistory {
  runs: Run[];
  replays: Replay[];
  unknowns: Unknown[];
  wipes: Wipe[];
  /** The processes that were killed, and took their last runs with them. */
  killed: string[];
  /** Whether a holder that is cut off can be taken for dead, which ends its lease early. */
  mayReclaim: boolean;
}

interface Verdict {
  violations: Violation[];
  excused: Tally;
}

/**
 * Checks that no key's work completes twice, and that every replay equals its first response.
 *
 * A wipe of the key between two calls excuses anything between them. Otherwise no handler of
 * `idempotent` starts again. The work of `runOnce` may run again only if no record of it is known,
 * and only if the earlier run's lease can have ended.
 */
export function checkOnce({ runs, replays, unknowns, wipes, ...rest }: OnceHistory) {
  const verdict: Verdict = { violations: [], excused: new Tally() };
  const [runsByKey, replaysByKey, unknownsByKey] = [byKey(runs), byKey(replays), byKey(unknowns)];
  for (const key of new Set([...runsByKey.keys(), ...replaysByKey.keys()])) {
    const ofKey = {
      runs: runsByKey.get(key) ?? [],
      replays: (replaysByKey.get(key) ?? []).sort((a, b) => a.at - b.at),
      unknowns: unknownsByKey.get(key) ?? [],
      wipes: wipes.filter((wipe) => wipe.cause === 'data loss' || wipe.key === key),
      ...rest,
    };
    checkRepeats(ofKey, verdict);
    checkReplays(ofKey, verdict);
    checkUnknowns(ofKey, verdict);
  }
  return verdict;
}

function byKey<Entry extends { key: string }>(entries: Entry[]) {
  const keys = new Map<string, Entry[]>();
  for (const entry of entries) {
    (keys.get(entry.key) ?? keys.set(entry.key, []).get(entry.key)!).push(entry);
  }
  return keys;
}

function checkRepeats({ runs, replays, wipes, mayReclaim }: OnceHistory, verdict: Verdict) {
  for (const [index, run] of runs.entries()) {
    for (const other of runs.slice(0, index)) {
      // The times do not tell which of the two Redis granted first.
      const excuse =
        wipeBetween(run, other, wipes)?.cause ??
        lapseOf(run, other, mayReclaim) ??
        lapseOf(other, run, mayReclaim);
      if (excuse) verdict.excused.add(`repeat after ${excuse}`);
      else verdict.violations.push({ rule: 'repeat', evidence: { runs: [other, run], wipes } });
    }
    // A replay proves that there was a record, whatever its writer believed.
    const replay = replays.findLast(({ at }) => at < run.askedAt);
    if (replay && !wipeBetween(replay, run, wipes)) {
      verdict.violations.push({ rule: 'repeat', evidence: { replay, run, wipes } });
    }
  }
}

/** Why the key may have been free for `second`, although `first` completed. */
function lapseOf({ ending, ...first }: Run, second: Run, mayReclaim: boolean) {
  if (ending === 'recorded' || ending === 'final') return undefined;
  if (ending === 'delayed write' && second.askedAt > first.endedAt) return undefined;
  // Redis counts whole milliseconds.
  const isAfterLease = second.from >= first.askedAt + first.leaseMs - 1;
  return isAfterLease || mayReclaim ? ending : undefined;
}

function checkReplays({ runs, replays, wipes, killed }: OnceHistory, verdict: Verdict) {
  for (const [index, replay] of replays.entries()) {
    const first = runs.find(({ id }) => id === replay.id);
    const previous = replays[index - 1];
    const diedUnreported = !first && killed.some((client) => replay.id.startsWith(`${client}:`));
    const isFaithful = diedUnreported || first?.digest === replay.digest;
    const isSteady =
      !previous || previous.digest === replay.digest || wipeBetween(previous, replay, wipes);
    if (!isFaithful || !isSteady) {
      verdict.violations.push({ rule: 'replay', evidence: { first, previous, replay, wipes } });
    } else if (diedUnreported) {
      verdict.excused.add('replay whose first response died with its process');
    }
  }
}

/** A response can take the place of an unknown outcome, but never the other way round. */
function checkUnknowns({ unknowns, replays, wipes }: OnceHistory, verdict: Verdict) {
  for (const unknown of unknowns) {
    const replay = replays.findLast(({ at }) => at < unknown.askedAt);
    if (replay && !wipeBetween(replay, unknown, wipes)) {
      verdict.violations.push({ rule: 'replay', evidence: { replay, unknown, wipes } });
    }
  }
}

/** A wipe that may have struck after Redis answered one call, and before it answered the other. */
function wipeBetween(a: Run | Unknown, b: Run | Unknown, wipes: Wipe[]) {
  const answeredAt = (call: Run | Unknown) => ('at' in call ? call.at : call.from);
  const [start, end] = [Math.min(a.askedAt, b.askedAt), Math.max(answeredAt(a), answeredAt(b))];
  return wipes.find(({ from, to }) => start <= to && from <= end);
}
