import { once } from 'node:events';
import type { Server } from 'node:http';
import { expect } from 'chai';
import express, { type RequestHandler } from 'express';
import request from 'supertest';
import { idempotent, lockAction } from '../../src/adapters/express/index.js';
import { engineOf } from '../../src/core/engine.js';
import { LockAction, type Locker } from '../../src/index.js';
import { gate, rejection, until } from '../support/wait.js';
import { memoryLocker, track } from './in-memory.js';

const LONG_DRAIN = { drainMs: 600_000 };

describe('a request that was admitted before close', () => {
  let locker: Locker;
  let server: Server;
  let entered: ReturnType<typeof gate<void>>;
  let resumed: ReturnType<typeof gate<void>>;
  beforeEach(() => {
    [locker, entered, resumed] = [memoryLocker(), gate(), gate()];
  });
  afterEach(() => {
    server.close().closeAllConnections();
    return locker.close({ drainMs: 0 });
  });

  const pause = () => (entered.open(), resumed.opened);
  const probe = () => locker.withLock('ready', () => {});
  const statusOf = async (path: string) => (await request(server).get(path)).status;

  /** Sends a request through `chain`, and resolves once that has reached `pause`. */
  async function begin(...chain: RequestHandler[]) {
    const app = express()
      .post('/', ...chain)
      .get('/ready', (_req, res) => probe().then(() => res.end()))
      .get('/locked', lockAction(locker, { key: 'other' }), (_req, res) => res.end())
      .get('/skipped', lockAction(locker, { skip: () => true }), (_req, res) =>
        probe().then(() => res.end()),
      )
      .set('env', 'test');
    await once((server = app.listen(0, '127.0.0.1')), 'listening');
    const response = request(server).post('/').set('idempotency-key', 'a').then();
    await entered.opened;
    return { response };
  }

  const guards = {
    'under a lock': () => lockAction(locker, { key: 'order' }),
    'under idempotent': () => idempotent(locker, { scope: 'all' }),
    unlocked: () => lockAction(locker, { skip: () => true }),
  };
  const calls: Record<string, () => Promise<unknown>> = {
    withLock: () => locker.withLock('stock', () => 'done'),
    lock: async () => (await (await locker.lock('stock', { timeOut: 100 })).unlock()) && 'done',
    runOnce: async () => (await locker.runOnce('mail', () => 'done')).result,
    hold: async () => (await locker.hold('seat', { expireTime: 1000 })) && 'done',
    'a decorated method': () => {
      const descriptor = { value: async () => 'done' };
      return LockAction(locker)({}, 'reserve', descriptor).value!();
    },
  };

  for (const [how, guard] of Object.entries(guards)) {
    for (const [name, call] of Object.entries(calls)) {
      it(`runs ${how}, and is served by ${name} while new requests are refused`, async () => {
        const { response } = await begin(guard(), async (_req, res) => {
          await pause();
          res.send(await call());
        });
        expect(await statusOf('/ready')).to.equal(200);
        const closing = locker.close(LONG_DRAIN);
        const closed = track(closing);
        for (const path of ['/ready', '/locked', '/skipped']) {
          expect(await statusOf(path), path).to.equal(503);
        }
        expect(closed.state).to.equal('pending');
        resumed.open();
        expect(await response).to.include({ status: 200, text: 'done' });
        await closing;
      });
    }

    it(`runs ${how}, and gets a later lock on the same request`, async () => {
      const { response } = await begin(
        guard(),
        (_req, _res, next) => void pause().then(next),
        lockAction(locker, { key: 'stock' }),
        (_req, res) => res.send('done'),
      );
      const closing = locker.close(LONG_DRAIN);
      resumed.open();
      expect(await response).to.include({ status: 200, text: 'done' });
      await closing;
    });
  }

  it('is served in a callback too', async () => {
    const { response } = await begin(guards['under a lock'](), (_req, res, next) => {
      void pause().then(() =>
        setTimeout(() => calls.withLock!().then((text) => res.send(text), next)),
      );
    });
    const closing = locker.close(LONG_DRAIN);
    expect(await statusOf('/ready')).to.equal(503);
    resumed.open();
    expect(await response).to.include({ status: 200, text: 'done' });
    await closing;
  });

  it('keeps its place in a queue, while a request that waits at its guard is turned away', async () => {
    const stock = await locker.lock('stock');
    const guard = lockAction(locker, { key: 'order', timeOut: 15_000 });
    const { response } = await begin(guard, async (_req, res) => {
      entered.open();
      res.send(await locker.withLock('stock', () => 'done', { timeOut: 15_000 }));
    });
    const second = request(server).post('/').then();
    await until(() => engineOf(locker, 'test').census().waiting.length === 2);
    const closing = locker.close(LONG_DRAIN);
    expect((await second).status).to.equal(503);
    await stock.unlock();
    expect(await response).to.include({ status: 200, text: 'done' });
    await closing;
  });

  it('is the last reason to serve a call: the drain of other holders serves none', async () => {
    const leader = await locker.lock('leader');
    const { response } = await begin(guards['under a lock'](), async (_req, res) => {
      res.send(await pause());
    });
    const waiter = rejection(locker.lock('leader', { timeOut: 15_000 }));
    const closing = locker.close(LONG_DRAIN);
    resumed.open();
    await response;
    expect(await waiter).to.include({ code: 'LOCK_CLOSED' });
    expect(await rejection(probe())).to.include({ code: 'LOCK_CLOSED' });
    expect(await locker.withLock('stock', () => 'done', { owner: leader })).to.equal('done');
    await leader.unlock();
    await closing;
  });

  it('is refused once the drain has run out', async () => {
    const { response } = await begin(guards.unlocked(), async (_req, res) => {
      await pause();
      res.send(await calls.withLock!());
    });
    await locker.close({ drainMs: 0 });
    resumed.open();
    expect((await response).status).to.equal(503);
  });
});
