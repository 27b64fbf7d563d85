import { once } from 'node:events';
import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { startChild } from './child.js';
import { blockEveryKind, finishAll, holdEveryKind, lockKeys, type Holder } from './kinds.js';
import { BOUND, itSurvives, type Rig } from './rig.js';
import { Stopwatch, within } from './stopwatch.js';

const LEASE_MS = 1200;
const renewed = { locker: { watchdogTimeout: LEASE_MS } };

async function told({ lock: { signal } }: Holder) {
  if (!signal.aborted) await once(signal, 'abort');
  expect(signal.reason.code).to.equal('LOCK_LOST');
}

const LONG_OUTAGES: Record<string, (rig: Rig) => Promise<() => unknown>> = {
  killed: async ({ server }) => (await server.kill(), () => server.launch()),
  frozen: async ({ server }) => (server.freeze(), () => server.thaw()),
};

describeWithRedis('losing a lock', () => {
  for (const [state, start] of Object.entries(LONG_OUTAGES)) {
    itSurvives(
      `Redis is ${state} for longer than the lease: holders are told by its end`,
      async (rig) => {
        const sinceAsked = new Stopwatch();
        const holders = await holdEveryKind(rig.locker, 'held', { expireTime: -1 });
        const end = await start(rig);
        const sinceConfirmed = new Stopwatch();
        await Promise.all([
          rig.expectRefusals('LOCK_UNAVAILABLE', 'new'),
          ...holders.map(async (holder) => {
            await told(holder);
            sinceConfirmed.expectWithin(LEASE_MS);
          }),
          until(() => rig.losses.length > 0).then(() =>
            expect(sinceAsked.elapsedMs).to.be.above(LEASE_MS * 0.97),
          ),
          until(() => rig.losses.length === holders.length),
        ]);
        rig.expectLosses();
        await end();
        await within(BOUND, () => finishAll(holders));
      },
      renewed,
    );
  }

  itSurvives(
    'Redis restarts empty: holders are told by their next renewal, and waiters get the keys',
    async (rig) => {
      const unblock = await blockEveryKind(rig.rival, 'busy');
      const waiters = await rig.startWaiters('busy');
      const holders = await holdEveryKind(rig.locker, 'held', { expireTime: -1 });
      await rig.server.kill();
      await rig.server.launch();
      await within(LEASE_MS, () => Promise.all(holders.map(told)));
      await until(() => rig.losses.length === holders.length);
      rig.expectLosses();
      expect(await lockKeys(rig.admin, '*held*'), 'revived keys').to.deep.equal([]);
      await finishAll([...holders, ...(await waiters.granted)]);
      await unblock();
    },
    renewed,
  );

  itSurvives(
    "the key is deleted and taken over: the holder is told, and spares the new holder's lock",
    async (rig) => {
      const holders = await holdEveryKind(rig.locker, 'held', { expireTime: -1 });
      await rig.admin.del(holders.map(({ lock }) => lock.keys[0]!));
      await within(LEASE_MS / 3 + BOUND, () => Promise.all(holders.map(told)));
      rig.expectLosses();
      await rig.admin.del(await lockKeys(rig.admin));
      const unblock = await blockEveryKind(rig.rival, 'held');
      await finishAll(holders);
      expect(await unblock()).to.not.include(false);
    },
    renewed,
  );

  itSurvives('the key of a fixed lease is deleted: the release reports it', async (rig) => {
    const holders = await holdEveryKind(rig.locker, 'held');
    await rig.admin.del(holders.map(({ lock }) => lock.keys[0]!));
    await finishAll(holders);
    await Promise.all(holders.map(told));
    rig.expectLosses();
  });

  itSurvives(
    'the event loop is blocked past the lease: the signal says so before any timer has run',
    async (rig) => {
      const doomed = await holdEveryKind(rig.locker, 'doomed', { expireTime: -1 });
      const safe = await holdEveryKind(rig.locker, 'safe');
      const inFlight = rig.locker.lock('in-flight');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BOUND + 100);
      for (const { lock } of doomed) expect(lock.signal.aborted).to.be.true;
      rig.expectLosses();
      await finishAll([...doomed, ...safe]);
      expect(await (await inFlight).unlock()).to.be.true;
    },
    // Not through the proxy, which this thread runs: the reply has to arrive during the block.
    { locker: { watchdogTimeout: BOUND }, direct: true, alone: true },
  );

  itSurvives("the holder is killed: waiters get the keys at its lease's end", async (rig) => {
    const child = await startChild('block', rig.server.url, LEASE_MS);
    try {
      const waiters = await rig.startWaiters('child');
      child.kill('SIGKILL');
      await finishAll(await within(LEASE_MS + BOUND, () => waiters.granted));
    } finally {
      child.kill('SIGKILL');
    }
  });
});
