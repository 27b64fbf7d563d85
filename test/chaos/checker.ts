import { Tally, type Cut, type Hold, type Violation, type Wipe } from './history.js';

/** How long a process needs to subscribe again after a cut, or to notice one after a stall. */
const REACTION_MS = 250;

interface Verdict {
  violations: Violation[];
  excused: Tally;
  /** How often a key went from one process to another: a history without that proves little. */
  changesOfProcess: number;
}

/**
 * Checks that holders who were not told of a loss never overlap, and that fencing tokens rise.
 *
 * One excuse is a wipe, of which no holder can know at once. It covers only a holder that
 * asked before it, only from then on, and only if that holder stopped within one lease of it.
 * A deletion covers one holder per field that it removed, in that field's process. A data loss
 * covers one set of holders that could have had the key together. The other excuse is a holder that
 * stalled while its subscription was cut, and so looked dead. Neither of those alone excuses it.
 */
export function check(holds: Hold[], wipes: Wipe[], cuts: Cut[] = []) {
  const verdict: Verdict = { violations: [], excused: new Tally(), changesOfProcess: 0 };
  const stalls = deathLikeStalls(holds, cuts);
  for (const [key, ofKey] of byKey(holds)) {
    const wipesOfKey = wipes.filter((wipe) => wipe.cause === 'data loss' || wipe.key === key);
    checkOverlaps(key, ofKey, wipesOfKey, stalls, verdict);
    checkTokens(key, ofKey, wipesOfKey, verdict);
  }
  return verdict;
}

/** The holds that were ever trusted, in the order of their start. */
function byKey(holds: Hold[]) {
  const keys = new Map<string, Hold[]>();
  const trusted = holds.filter(({ from, until }) => until >= from);
  for (const hold of trusted.sort((a, b) => a.from - b.from)) {
    for (const key of hold.keys) (keys.get(key) ?? keys.set(key, []).get(key)!).push(hold);
  }
  return keys;
}

function checkOverlaps(key: string, holds: Hold[], wipes: Wipe[], stalls: Cut[], verdict: Verdict) {
  let present: Hold[] = [];
  for (const [index, hold] of holds.entries()) {
    if (index > 0 && holds[index - 1]!.client !== hold.client) verdict.changesOfProcess++;
    present = [...present.filter(({ until }) => until > hold.from), hold];
    if (fitTogether(present)) continue;

    let rest = present.filter((each) => !lookedDead(each, stalls, hold.from));
    if (fitTogether(rest)) {
      verdict.excused.add('overlap after a stall with a cut');
      continue;
    }
    const excuse = wipes.find((wipe) => {
      const victims = victimsOf(wipe, rest, hold.from);
      rest = rest.filter((each) => !victims.includes(each));
      return fitTogether(rest);
    });
    if (excuse) verdict.excused.add(`overlap after ${excuse.cause}`);
    else verdict.violations.push({ rule: 'overlap', evidence: { key, holds: present, wipes } });
  }
}

/** The stalls in which, or just before which, the process had its subscription cut. */
function deathLikeStalls(holds: Hold[], cuts: Cut[]): Cut[] {
  return holds.flatMap(({ client, stall }) => {
    const cut = cuts.find(
      (each) =>
        each.client === client &&
        stall &&
        each.from <= stall.to &&
        each.to >= stall.from - REACTION_MS,
    );
    return cut ? [{ client, from: Math.max(cut.from, stall!.from), to: stall!.to }] : [];
  });
}

/** It covers a holder that asked before its process woke, and that stopped soon after. */
function lookedDead({ client, askedAt, until }: Hold, stalls: Cut[], at: number) {
  return stalls.some(
    ({ from, to, client: stalled }) =>
      stalled === client && from <= at && askedAt < to && until <= to + REACTION_MS,
  );
}

function checkTokens(key: string, holds: Hold[], wipes: Wipe[], verdict: Verdict) {
  const [first, ...fenced] = holds.filter(({ kind }) => kind === 'fenced');
  let previous = first!;
  for (const hold of fenced) {
    const isBetween = ({ from, to }: Wipe) => previous.askedAt <= to && from <= hold.from;
    if (hold.token! > previous.token!) {
      previous = hold;
    } else if (wipes.some((wipe) => wipe.cause === 'data loss' && isBetween(wipe))) {
      verdict.excused.add('token counter reset by data loss');
      previous = hold;
    } else if (
      hold.token! < previous.token! &&
      wipes.some((wipe) => victimsOf(wipe, [hold], previous.from).length > 0)
    ) {
      // Its grant was still on its way when the key went. This is what a token is for.
      verdict.excused.add('stale token after deletion');
    } else {
      verdict.violations.push({ rule: 'token', evidence: { key, holds: [previous, hold], wipes } });
    }
  }
}

function isShared({ kind }: Hold) {
  return kind === 'read' || kind === 'permits';
}

function fitTogether(holds: Hold[]) {
  return (
    holds.length <= 1 ||
    holds.every(({ kind }) => kind === 'read') ||
    holds.every(({ kind, permits }) => kind === 'permits' && holds.length <= permits)
  );
}

/** Those of `holds` that the wipe may have dispossessed by the time `at`. */
function victimsOf(wipe: Wipe, holds: Hold[], at: number) {
  const victims: Hold[] = [];
  if (at < wipe.from) return victims;
  const fields = wipe.cause === 'deletion' ? new Set(wipe.fields) : undefined;
  // Where the history cannot say which holder it was, an exclusive one explains the most.
  for (const hold of holds.toSorted((a, b) => Number(isShared(a)) - Number(isShared(b)))) {
    if (hold.intact || hold.askedAt > wipe.to || hold.until > wipe.to + hold.leaseMs) continue;
    if (!fitTogether([...victims, hold])) continue;
    if (fields && !takeField(fields, hold)) continue;
    victims.push(hold);
  }
  return victims;
}

function takeField(fields: Set<string>, { client, cooled }: Hold) {
  const own = [...fields].find(
    (field) => field.startsWith(`${client}:`) || field.includes(`@${client}`),
  );
  return own ? fields.delete(own) : cooled && fields.delete('cooldown');
}
