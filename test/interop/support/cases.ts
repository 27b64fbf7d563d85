import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import type { Locker } from '../../../src/index.js';
import { until } from '../../support/wait.js';
import type { Terms } from './jvm.js';
import type { Side } from './sides.js';
import { asleep, WAIT_MS, woken } from './waking.js';

/** `redis` is the server that has the key. */
export async function expectExclusionAndWake(
  redis: Redis,
  [holder, other]: [Side, Side],
  name: string,
  terms: Terms = {},
) {
  const held = await holder.tryLock(name, terms);
  expect(await other.tryLock(name, terms)).to.equal(null);
  const waiter = await asleep(redis, () => other.tryLock(name, { ...terms, waitMs: WAIT_MS }));
  const next = await woken(waiter, () => held!.unlock());
  expect(await next.unlock()).to.equal(true);
}

/** Node always has callers queued for the key, so it could pass it among them for ever. */
export async function expectTurnsOnHotKey(locker: Locker, java: Side, name: string) {
  let isHot = true;
  let nodeTurns = 0;
  const work = () => pause(1).then(() => nodeTurns++);
  const callers = Array.from({ length: 16 }, async () => {
    while (isHot) await locker.withLock(name, work, { timeOut: 60_000 });
  });
  try {
    for (let turn = 0; turn < 5; turn++) {
      const before = nodeTurns;
      await until(() => nodeTurns > before + 20);
      const held = await java.tryLock(name, { waitMs: WAIT_MS });
      expect(held, `Java's turn ${turn}`).to.not.equal(null);
      await held!.unlock();
    }
  } finally {
    isHot = false;
    await Promise.all(callers);
  }
}
