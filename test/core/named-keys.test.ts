import { inspect } from 'node:util';
import { expect } from 'chai';
import express from 'express';
import request from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { onRedis } from '../stores/on-redis.js';
import { describeWithRedis } from '../support/redis-server.js';
import { rejection } from '../support/wait.js';
import { memoryLocker } from './in-memory.js';

describe('the key that was busy', () => {
  for (const options of [{}, { timeOut: 5 }, { retryTimes: 1, sleepMills: 1 }]) {
    it(`is on the error and the event, with ${JSON.stringify(options)}`, async () => {
      const locker = memoryLocker();
      const heard: unknown[] = [];
      await locker.on('busy', ({ busyKey }) => heard.push(busyKey)).lock('b');
      const error = await rejection(locker.lock(['c', 'b', 'a'], options));
      expect([error.busyKey, ...heard]).to.eql(['RedisLock:b', 'RedisLock:b']);
      expect(JSON.stringify(error) + inspect(error)).not.to.include('RedisLock');
    });
  }

  it("reaches the application's error handler under its own message, and not the client", async () => {
    const locker = memoryLocker();
    await locker.lock('secret');
    const options = { key: ['open', 'secret'], errorMsg: () => 'Taken.' };
    const app = express()
      .post('/plain', lockAction(locker, options))
      .post('/forwarded', lockAction(locker, { ...options, forwardErrors: true }))
      .use((error, _req, res, next) => (error.busyKey ? res.send(error.busyKey) : next(error)));
    await request(app).post('/forwarded').expect('RedisLock:secret');
    const { text, headers } = await request(app).post('/plain').expect(429);
    expect(text + JSON.stringify(headers)).not.to.include('secret');
  });
});

describeWithRedis('a full Redis key in inspect and forceUnlock', () => {
  const redis = onRedis();

  it('finds a lock of the longest key, one in its namespace, and a record', async () => {
    const locker = await redis.locker({ redis: redis.server.client({ keyPrefix: 'app:' }) });
    const cases = [
      [(await locker.lock('k'.repeat(1024))).keys[0]!],
      [(await locker.lock('k', { namespace: 'Jobs' })).keys[0]!, { namespace: 'Jobs' }],
      [(await locker.lock('k', { namespace: 'Billing' })).keys[0]!],
      [(await locker.runOnce('k', ({ keys }) => keys[0]!)).result!],
    ] as const;
    for (const [key, options] of cases) {
      expect(await locker.inspect(key, options), key).not.to.equal(null);
      expect([await locker.forceUnlock(key, options), await redis.admin.exists(key)]).to.eql([
        true,
        0,
      ]);
    }
  });

  it("leaves another service's lock alone", async () => {
    const [locker, other] = [await redis.locker(), await redis.locker({ sysCode: '' })];
    for (const namespace of ['', 'RedisLock', 'bank:RedisLock']) {
      const [key] = (await other.lock('order:42', { namespace })).keys;
      expect([await locker.inspect(key!), await locker.forceUnlock(key!)]).to.eql([null, false]);
    }
  });

  it('prefers a key that the application wrote in that form', async () => {
    const locker = await redis.locker();
    await Promise.all([locker.lock('k'), locker.lock('shop:RedisLock:k')]);
    await locker.forceUnlock('shop:RedisLock:k');
    expect(await redis.admin.keys('shop:*')).to.eql(['shop:RedisLock:k']);
  });
});
