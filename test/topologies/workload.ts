import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import type { Lock, Locker } from '../../src/index.js';
import { KINDS, keysOf, type Kind } from '../faults/kinds.js';
import { until } from '../support/wait.js';

const CALLERS_PER_LOCKER = 2;
/** By default ioredis gives a script with two keys up once a slot has been open for half a second. */
export const PERSISTENT = { maxRedirections: 10_000, retryDelayOnTryAgain: 10 };

/** Readers and writers meet on one key. */
function keysFor(kind: Kind, stem: string) {
  return kind.options.mode ? [`${stem}:document`] : keysOf(kind, stem);
}

function rootOf(error: unknown): unknown {
  return error instanceof Error && error.cause ? rootOf(error.cause) : error;
}

/**
 * Keeps every kind contended, under `stem`, while `disturb` runs. No call may fail, no lock may be
 * lost, exclusion holds and fencing tokens rise. `progress` resolves after a kind's next grant.
 */
export async function expectExclusionWhile(
  lockers: Locker[],
  stem: string,
  disturb: (progress: (kind: string) => Promise<unknown>) => Promise<unknown>,
) {
  const holding = Object.fromEntries(KINDS.map(({ name }) => [name, 0]));
  const grants = { ...holding };
  const problems: unknown[] = [];
  let lastToken = 0;
  let isOver = false;

  async function work({ name, options }: Kind, { fencingToken }: Lock) {
    grants[name]!++;
    const limit = options.mode === 'read' ? Infinity : (options.permits ?? 1);
    if (++holding[name]! > limit) problems.push(`too many holders of ${name}`);
    if (holding.read! > 0 && holding.write! > 0) problems.push('a reader beside a writer');
    if (options.fencing && !(fencingToken! > lastToken)) problems.push(`token ${fencingToken}`);
    lastToken = fencingToken ?? lastToken;
    await pause(2);
    holding[name]!--;
  }

  async function call(locker: Locker, kind: Kind) {
    while (!isOver) {
      const options = { ...kind.options, timeOut: 10_000 };
      await locker
        .withLock(keysFor(kind, stem), (lock) => work(kind, lock), options)
        .catch((error) => problems.push(`${kind.name}: ${rootOf(error)}`));
      // Readers that never paused would starve the writers.
      if (kind.options.mode) await pause(10);
    }
  }

  function progress(kind: string) {
    const before = grants[kind]!;
    return until(() => grants[kind]! > before);
  }

  for (const locker of lockers) {
    for (const event of ['lost', 'unavailable'] as const) {
      locker.on(event, ({ keys, error }) => problems.push(`${event}: ${keys}: ${rootOf(error)}`));
    }
  }
  const callers = lockers.flatMap((locker) =>
    KINDS.flatMap((kind) => Array.from({ length: CALLERS_PER_LOCKER }, () => call(locker, kind))),
  );
  try {
    await Promise.all(KINDS.map(({ name }) => progress(name)));
    await disturb(progress);
    await Promise.all(KINDS.map(({ name }) => progress(name)));
  } finally {
    isOver = true;
    await Promise.all(callers);
  }
  expect(problems).to.deep.equal([]);
}

/** Gives every locker the same new job. It must run once, and its duplicates must get its result. */
export async function expectOneRun(lockers: Locker[], key: string) {
  let runs = 0;
  const answers = await Promise.all(
    lockers.map((locker) => locker.runOnce(key, () => pause(2, ++runs), { timeOut: 10_000 })),
  );
  expect(answers, key).to.have.deep.members(
    lockers.map((_, index) => ({ outcome: index ? 'replayed' : 'ran', result: 1 })),
  );
  expect(await lockers[0]!.forceUnlock(`once:${key}`, { namespace: 'Idempotency' })).to.be.true;
}

/** Repeats each step until `main` has ended. Everything has stopped when it reports a failure. */
export async function repeatWhile(steps: (() => Promise<unknown>)[], main: () => Promise<unknown>) {
  let isOver = false;
  const loops = steps.map(async (step) => {
    while (!isOver) await step();
  });
  const ends = await Promise.allSettled([main().finally(() => (isOver = true)), ...loops]);
  for (const end of ends) if (end.status === 'rejected') throw end.reason;
}
