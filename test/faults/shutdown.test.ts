import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { blockEveryKind, finishAll, holdEveryKind, KINDS, lockKeys } from './kinds.js';
import { BOUND, itSurvives, type Rig } from './rig.js';
import { within } from './stopwatch.js';

const DRAIN_MS = 100;

function itCloses(title: string, body: (rig: Rig) => Promise<unknown>) {
  itSurvives(title, body, { closes: true });
}

describeWithRedis('shutdown with holders and waiters', () => {
  itCloses('waiters end at once, and holders finish and release', async (rig) => {
    const unblock = await blockEveryKind(rig.rival, 'busy');
    const holders = await holdEveryKind(rig.locker, 'held', { expireTime: -1 });
    const waiters = rig.expectRefusals('LOCK_CLOSED', 'busy', { timeOut: 15_000 });
    await rig.listening('busy');
    const closed = rig.locker.close();
    await within(50, () => waiters);
    await rig.expectRefusals('LOCK_CLOSED', 'new');
    await finishAll(holders);
    await within(BOUND, () => closed);
    await unblock();
  });

  itCloses('force releases the locks of holders that outlast the drain', async (rig) => {
    const holders = await holdEveryKind(rig.locker, 'held');
    await within(DRAIN_MS + BOUND, () => rig.locker.close({ drainMs: DRAIN_MS, force: true }));
    rig.expectLosses();
    expect(await lockKeys(rig.admin)).to.deep.equal([]);
    await finishAll(holders);
  });

  itCloses('acquires on their way are undone before the connection closes', async (rig) => {
    rig.proxy.holdReplies();
    const refused = rig.expectRefusals('LOCK_CLOSED', 'late');
    await until(async () => (await lockKeys(rig.admin, 'RedisLock:*')).length === KINDS.length);
    const closed = rig.locker.close();
    rig.proxy.heal();
    await Promise.all([refused, closed]);
  });

  itCloses('it ends in time with Redis frozen, and its releases run at the thaw', async (rig) => {
    const unblock = await blockEveryKind(rig.rival, 'busy');
    const holders = await holdEveryKind(rig.locker, 'held');
    const waiters = rig.expectRefusals('LOCK_CLOSED', 'busy', { timeOut: 15_000 });
    await rig.listening('busy');
    rig.server.freeze();
    await within(DRAIN_MS + BOUND, () => rig.locker.close({ drainMs: DRAIN_MS, force: true }));
    rig.expectLosses();
    rig.server.thaw();
    await Promise.all([waiters, unblock(), finishAll(holders)]);
  });
});
