import { expect } from 'chai';
import express from 'express';
import request from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { describeWithRedis } from '../support/redis-server.js';
import { aborted, rejection } from '../support/wait.js';
import { blockEveryKind, everyKind, finishAll, hold, holdEveryKind, lockKeys } from './kinds.js';
import { BOUND, expectNone, itSurvives, type Rig } from './rig.js';

function stall(ms: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

describeWithRedis("the application's client is inside MULTI", () => {
  itSurvives('QUEUED is no grant, and what runs at EXEC leaves nothing', async (rig) => {
    if (!rig.client) return;
    const unblock = await blockEveryKind(rig.rival, 'busy');
    await rig.client.multi({ pipeline: false });
    for (const stem of ['busy', 'free']) {
      for (const { cause } of await rig.expectRefusals('LOCK_UNAVAILABLE', stem)) {
        expect(cause.reason).to.equal('refused');
        expect(cause.message).to.contain('inside MULTI');
      }
    }
    await rig.client.exec();
    expect(await lockKeys(rig.admin, '*free*')).to.deep.equal([]);
    expect(await unblock()).to.not.include(false);
  });

  itSurvives('QUEUED is no renewal and no release, which is made up for', async (rig) => {
    if (!rig.client) return;
    const holders = await holdEveryKind(rig.locker, 'held');
    await rig.client.multi({ pipeline: false });
    for (const { lock } of holders) {
      expect(await rejection(lock.extend(3_600_000))).to.include({ code: 'LOCK_UNAVAILABLE' });
      expect(await lock.unlock()).to.equal(false);
    }
    expect(await rejection(rig.locker.inspect('any'))).to.include({ code: 'LOCK_UNAVAILABLE' });
    await rig.client.discard();
    await finishAll(holders);
    await expectNone('orphans', () => lockKeys(rig.admin));
  });
});

describeWithRedis("the application's client has subscribed", () => {
  itSurvives(
    'calls are refused with the reason, and Redis does not count as unreachable',
    async (rig) => {
      if (!rig.client) return;
      await rig.client.subscribe('news');
      for (const { cause } of await rig.expectRefusals('LOCK_UNAVAILABLE', 'any')) {
        expect(cause.reason).to.equal('refused');
        expect(cause.message).to.contain('has subscribed');
      }
      await rig.client.unsubscribe();
    },
    { client: { protocol: 2 } },
  );
});

describeWithRedis('the event loop stalls for longer than redisTimeout', () => {
  // Not through the proxy, which this thread runs: the replies have to arrive during the stall.
  const setup = { direct: true, alone: true, client: { commandTimeout: 200 } };

  itSurvives(
    'calls on their way get the true answer, whether they wait or not',
    async (rig) => {
      const unblock = await blockEveryKind(rig.rival, 'busy');
      const [leaving, staying] = [
        await holdEveryKind(rig.locker, 'leaving'),
        await holdEveryKind(rig.locker, 'staying'),
      ];
      const refused = [{}, { timeOut: 50 }].map((options) =>
        everyKind((kind) => rejection(hold(rig.locker, kind, 'busy', options))),
      );
      const granted = holdEveryKind(rig.locker, 'free');
      const renewed = Promise.all(staying.map(({ lock }) => lock.extend(3_600_000)));
      const released = Promise.all(leaving.map(({ lock }) => lock.unlock()));
      const failures: unknown[] = [];
      rig.locker.on('unavailable', ({ error }) => failures.push(error));
      stall(BOUND + 100);
      for (const { code } of (await Promise.all(refused)).flat())
        expect(code).to.equal('LOCK_BUSY');
      expect(await released).to.not.include(false);
      await renewed;
      await finishAll([...leaving, ...staying, ...(await granted)]);
      expect(failures).to.deep.equal([]);
      await unblock();
    },
    setup,
  );

  itSurvives(
    "onUnavailable 'proceed' runs no handler on a held key, alone or among several",
    async ({ locker, rival }) => {
      const held = await rival.lock('b');
      for (const key of [['b'], ['a', 'b']]) {
        const app = express().post(
          '/',
          (_req, _res, next) => (next(), setImmediate(stall, BOUND + 100)),
          lockAction(locker, { key, onUnavailable: 'proceed' }),
          (_req, res) => void res.send('ran'),
        );
        await request(app).post('/').expect(429);
      }
      await held.unlock();
    },
    setup,
  );

  itSurvives(
    'a locker that is still connecting does not take Redis for unreachable',
    async ({ locker }: Rig) => {
      const granted = holdEveryKind(locker, 'first');
      stall(BOUND + 100);
      await finishAll(await granted);
    },
    { direct: true, alone: true, atStart: async () => {} },
  );
});

describeWithRedis('a held key is overwritten with another type', () => {
  for (const command of ['set', 'rpush', 'sadd']) {
    itSurvives(`${command}: it is a loss at the renewal, and the value stays`, async (rig) => {
      const holders = await holdEveryKind(rig.locker, 'held');
      const keys = await lockKeys(rig.admin);
      for (const key of keys) await rig.admin.multi().del(key).call(command, key, 'data').exec();
      for (const { lock } of holders) {
        expect(await rejection(lock.extend(1))).to.include({ code: 'LOCK_LOST' });
        expect((await aborted(lock.signal)).message).to.contain('deleted or taken over');
      }
      rig.expectLosses();
      await finishAll(holders);
      expect(await rig.admin.info('errorstats')).to.not.contain('WRONGTYPE');
      const own = keys.filter((key) => !key.includes('rwlock_timeout'));
      for (const key of own) expect(await rig.admin.pttl(key), key).to.equal(-1);
      await rig.admin.del(keys);
    });
  }
});
