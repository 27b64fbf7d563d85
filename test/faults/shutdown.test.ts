import { expect } from 'chai';
import express from 'express';
import request from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { describeWithRedis } from '../support/redis-server.js';
import { gate, until } from '../support/wait.js';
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

  itCloses('holders that outlast the drain release when their work ends', async (rig) => {
    const holders = await holdEveryKind(rig.locker, 'held');
    await rig.locker.close({ drainMs: DRAIN_MS });
    rig.expectLosses();
    // One connection stays until the work has ended, as the sign that the holders are alive.
    await until(() => rig.proxy.connections === (rig.client ? 2 : 1));
    for (const { lock, finish } of holders) {
      expect(await rig.admin.exists(...lock.keys)).to.equal(lock.keys.length);
      await finish();
      const left = await rig.rival.inspect(lock.keys[0]!, { namespace: '' });
      expect(left?.holders ?? []).to.deep.equal([]);
    }
  });

  itCloses('a request that outlasts the drain frees its key with its response', async (rig) => {
    const [entered, work] = [gate(), gate()];
    const app = express().post('/', lockAction(rig.locker, { key: 'order' }), async (_req, res) => {
      entered.open();
      res.send(await work.opened.then(() => 'done'));
    });
    const response = request(app).post('/').expect(200, 'done').then();
    await entered.opened;
    await rig.locker.close({ drainMs: 0 });
    expect([rig.losses.splice(0).length, (await lockKeys(rig.admin)).length]).to.deep.equal([1, 1]);
    work.open();
    await response;
  });

  itCloses('such a release ends in time if Redis is gone by then', async (rig) => {
    const holders = await holdEveryKind(rig.locker, 'held');
    await rig.locker.close({ drainMs: 0 });
    rig.expectLosses();
    rig.proxy.refuse();
    await within(BOUND, () => finishAll(holders));
    rig.proxy.heal();
    await rig.client?.ping();
    await rig.admin.flushall();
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
