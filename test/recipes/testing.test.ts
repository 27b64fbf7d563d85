import { expect } from 'chai';
import express from 'express';
import sinon from 'sinon';
import { lockAction } from '../../src/adapters/express/index.js';
import type { Locker } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { blocksUnder, runBlock } from './page.js';
import { useApps } from './support.js';

const PAGE = 'docs/testing.md';

// These blocks make their own assertions. The block for Jest runs in test/package.
describe('the tests in docs/testing.md', () => {
  it('find a route busy', async () => {
    const createApp = (locker: Locker) =>
      express().post('/orders/:id', lockAction(locker, { key: 'order:<params.id>' }), (_req, res) =>
        res.end(),
      );
    await runBlock(blocksUnder(PAGE, 'A busy route')[0]!, { createApp });
  });

  it("end a lease with sinon's clock", () => runBlock(blocksUnder(PAGE, 'Fake timers')[1]!));
});

describeWithRedis('a faked clock on real Redis', () => {
  const { newLocker } = useApps();
  let server: RedisServer;

  before(async () => (server = await RedisServer.start()));
  after(() => server.stop());

  it('frees no key, as docs/testing.md warns', async () => {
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
