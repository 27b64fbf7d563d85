import { expect } from 'chai';
import express from 'express';
import sinon from 'sinon';
import { lockAction } from '../../src/adapters/express/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { runBlock } from './page.js';
import { recipe, useApps } from './support.js';

// The block makes its own assertions. The block for Jest runs in test/package.
describe('the recipes for tests', () => {
  it('find a route busy', async () => {
    const createApp = (locker: Locker) =>
      express().post('/orders/:id', lockAction(locker, { key: 'order:<params.id>' }), (_req, res) =>
        res.end(),
      );
    await runBlock(recipe('Testing a busy route'), { createApp });
  });

  it("end a lease with sinon's clock", async () => {
    const clock = sinon.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    try {
      const locker = createLocker({ store: 'memory' }).on('lost', () => {});
      const lock = await locker.lock('order:42', { expireTime: 60_000 });
      await clock.tickAsync(60_000);
      expect([lock.signal.aborted, await locker.inspect('order:42')]).to.eql([true, null]);
    } finally {
      clock.restore();
    }
  });
});

describeWithRedis('a faked clock on real Redis', () => {
  const { newLocker } = useApps();
  let server: RedisServer;

  before(async () => (server = await RedisServer.start()));
  after(() => server.stop());

  it('frees no key, as the recipe warns', async () => {
    const locker = newLocker({ redis: server.url });
    const clock = sinon.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    try {
      await locker.lock('order:42', { expireTime: 60_000 });
      await clock.tickAsync(61_000);
      expect(await locker.tryLock('order:42')).to.equal(null);
    } finally {
      clock.restore();
    }
  });
});
