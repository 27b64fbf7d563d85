import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect } from 'chai';
import request from 'supertest';
import { createLocker } from '../../src/index.js';
import type { CommitKey } from '../../src/postgres/index.js';
import { RedisServer } from '../support/redis-server.js';
import { gate, until } from '../support/wait.js';
import { apps } from './support/apps.js';
import { charge } from './support/charges.js';
import { describeShop, mustNotRun } from './support/shop.js';

describeShop(
  'commitOnce under idempotent',
  (shop) => {
    let redis: RedisServer;
    const closers: (() => unknown)[] = [];
    before(async () => (redis = await RedisServer.start()));
    beforeEach(() => redis.client().flushall());
    afterEach(() => Promise.all(closers.splice(0).map((close) => close())));
    after(() => redis?.stop());

    const order = (idempotency?: CommitKey) => shop.once(idempotency, (tx) => charge(tx, 'a'));

    for (const [name, build] of Object.entries(apps)) {
      /** Starts an instance, and resolves with a function that sends it the order. */
      async function start(store: string, handler = order, options = {}) {
        const locker = createLocker(store === 'Redis' ? { redis: redis.url } : { store: 'memory' });
        const all = { scope: 'shop', remember: 'success', ...options };
        const server = createServer(await build(locker, all, handler)).listen(0, '127.0.0.1');
        await once(server, 'listening');
        closers.push(() => (server.close().closeAllConnections(), locker.close()));
        return async (path = '/') => await request(server).post(path).set('Idempotency-Key', 'a');
      }

      async function expectTheOnlyRow(answer: Promise<request.Response>) {
        const { status, body } = await answer;
        expect(status).to.equal(201);
        expect([body]).to.eql(await shop.charges());
      }

      describe(`on ${name}`, () => {
        for (const store of ['Redis', 'memory']) {
          it(`gives the row to the retry of a failure after the COMMIT, with ${store}`, async () => {
            let calls = 0;
            const send = await start(store, (key) => order(key).then(calls++ ? null : mustNotRun));
            expect((await send()).status).to.equal(500);
            await expectTheOnlyRow(send());
            await expectTheOnlyRow((await start(store))());
          });
        }

        it('answers 409 and then the row, on two instances with memory lockers', async () => {
          const finishing = gate();
          let isRunning = false;
          const slowly = (key?: CommitKey) =>
            shop.once(key, (tx) =>
              charge(tx, 'a').finally(() => ((isRunning = true), finishing.opened)),
            );
          const [first, second] = [await start('memory', slowly), await start('memory')];
          const running = first();
          await until(() => isRunning);
          expect((await second().finally(finishing.open)).status).to.equal(409);
          await expectTheOnlyRow(running);
          await expectTheOnlyRow(second());
        });

        it('answers 422 to another request that only the table knows of', async () => {
          await expectTheOnlyRow((await start('memory'))());
          expect((await (await start('memory'))('/?other')).status).to.equal(422);
        });

        it('keeps the rows of two namespaces apart', async () => {
          for (const namespace of ['A', 'B']) await (await start('memory', order, { namespace }))();
          expect(await shop.charges()).to.have.length(2);
        });

        it('refuses a route that keeps a 500 or a 409, also under a copy of the key', async () => {
          const messages: string[] = [];
          const noting = (key?: CommitKey) =>
            order({ ...key, key: `${key!.key}:step` }).catch((error) => {
              messages.push(error.message);
              throw error;
            });
          for (const remember of [undefined, (status: number) => status < 500]) {
            expect((await (await start('memory', noting, { remember }))()).status).to.equal(500);
            expect(messages.pop()).to.include("remember: 'success'");
          }
          expect(await shop.charges()).to.eql([]);
        });
      });
    }
  },
  'redis-server',
);
