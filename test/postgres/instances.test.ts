import { expect } from 'chai';
import { RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { retryUntilCreated, startInstance, type Instance } from './support/instances.js';
import { describeShop } from './support/shop.js';

describeShop(
  'two instances with Redis and commitOnce',
  (shop) => {
    let redis: RedisServer;
    let first: Instance, second: Instance;
    beforeEach(async () => (redis = await RedisServer.start()));
    afterEach(() => Promise.all([first.kill(), second.kill(), redis.stop()]));

    async function start(idleTimeoutMs?: number) {
      const settings = { databaseUrl: shop.server.url(shop.database), redisUrl: redis.url };
      // Under this lease a frozen instance loses its key in Redis, so that PostgreSQL alone decides.
      const freezable = { ...settings, idleTimeoutMs, expireTime: -1 };
      const starting = [startInstance(freezable), startInstance(settings)];
      [first, second] = await Promise.all(starting);
    }

    /** Resolves when the first instance has written its row, and has stopped itself. */
    async function freezeInWork() {
      const answer = first.post('a', { 'x-freeze': 'yes' });
      await until(async () => (await shop.pool.query('SELECT * FROM drawn')).rows[0].id > 0);
      return { answer };
    }

    // A sequence shows an insert that has not committed.
    before(() =>
      shop.pool.query(
        'CREATE VIEW drawn AS SELECT last_value * is_called::int AS id FROM charges_id_seq',
      ),
    );
    beforeEach(() => shop.pool.query('ALTER SEQUENCE charges_id_seq RESTART'));

    it('replays from the table when Redis has lost its data', async () => {
      await start();
      const row = await retryUntilCreated(() => first, 'a');
      await redis.kill();
      await redis.launch();
      expect(await redis.client().dbsize()).to.equal(0);
      expect(await retryUntilCreated(() => second, 'a')).to.eql(row);
      expect(await shop.charges()).to.eql([row]);
    });

    it('answers 409 for a frozen instance whose lease has ended, and keeps no 409', async () => {
      await start();
      const { answer } = await freezeInWork();
      const client = redis.client();
      await until(async () => (await client.keys('*Idempotency*')).length === 0);
      expect((await second.post('a')).status).to.equal(409);
      first.thaw();
      const row = await retryUntilCreated(() => second, 'a');
      expect(await shop.charges()).to.eql([row]);
      expect(await answer).to.eql({ status: 201, body: JSON.stringify(row) });
    });

    it("lets a retry run when PostgreSQL has ended a frozen instance's transaction", async () => {
      await start(2000);
      const { answer } = await freezeInWork();
      const row = await retryUntilCreated(() => second, 'a');
      first.thaw();
      expect((await answer).status).to.equal(500);
      expect(await retryUntilCreated(() => first, 'a')).to.eql(row);
      expect(await shop.charges()).to.eql([row]);
    });

    it('gives a retry its row after PostgreSQL has been away', async () => {
      await start();
      await shop.server.crash();
      const refused = await first.post('a');
      await shop.server.launch();
      expect(refused.status).to.equal(500);
      expect([await retryUntilCreated(() => first, 'a')]).to.eql(await shop.charges());
    });
  },
  'redis-server',
);
