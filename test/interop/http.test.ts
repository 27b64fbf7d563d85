import { expect } from 'chai';
import express from 'express';
import request from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { gate } from '../support/wait.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { describeEachVersion } from './support/world.js';

/** What Java's `@LockAction` locks for the value `order:42` in the system `shop`. */
const ANNOTATION_KEY = 'shop:RedisLock:order:42';

describeEachVersion('an Express route', (world) => {
  function postOrder(handle: () => unknown, timeOut = -1) {
    const locker = world.newLocker({ sysCode: 'shop', defaults: {} });
    const guard = lockAction(locker, { key: 'order:<body.queryCondition.id>', timeOut });
    const app = express().post('/orders', express.json(), guard, async (_, res) => {
      await handle();
      res.sendStatus(201);
    });
    return Promise.resolve(
      request(app)
        .post('/orders')
        .send({ queryCondition: { id: 42 } }),
    );
  }

  it("answers 429 while Java holds the annotation's key", async () => {
    await world.java.tryLock(ANNOTATION_KEY);
    let runs = 0;
    const { status, body } = await postOrder(() => runs++);
    expect([status, body.code, runs]).to.deep.equal([429, 'LOCK_BUSY', 0]);
  });

  it('that waits is run when Java releases', async () => {
    const held = await world.java.tryLock(ANNOTATION_KEY);
    const waiter = await asleep(world.redis, () => postOrder(() => {}, WAIT_MS));
    expect((await woken(waiter, () => held!.unlock())).status).to.equal(201);
  });

  it('keeps Java out while its handler runs, and wakes it with the response', async () => {
    const [entered, finish] = [gate(), gate()];
    const response = postOrder(() => (entered.open(), finish.opened));
    await entered.opened;
    expect(await world.java.tryLock(ANNOTATION_KEY)).to.equal(null);
    const wait = () => world.java.tryLock(ANNOTATION_KEY, { waitMs: WAIT_MS });
    await woken(await asleep(world.redis, wait), finish.open);
    expect((await response).status).to.equal(201);
  });
});
