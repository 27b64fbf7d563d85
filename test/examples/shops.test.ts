import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { createLocker, type Locker } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { until } from '../support/wait.js';
import { Program, send } from './program.js';

const PREFIX = 'shop:RedisLock:';

for (const file of ['examples/express-shop.js', 'examples/koa-shop.js']) {
  describeWithRedis(`two instances of ${file} on one Redis`, () => {
    let server: RedisServer;
    let redis: Redis;
    /** Stands for a third instance, whose locks last as long as a test needs. */
    let locker: Locker;
    let shops: Program[];
    let urls: string[];

    const ask = (method: string, path: string, body?: unknown) =>
      send(method, `${urls[0]}${path}${path.includes('?') ? '&' : '?'}ms=0`, body);
    const statusOf = async (...args: Parameters<typeof ask>) => (await ask(...args)).status;

    before(async () => {
      server = await RedisServer.start();
      redis = server.client();
      locker = createLocker({ redis, sysCode: 'shop' }).on('lost', () => {});
      shops = [1, 2].map(() => new Program(file, { PORT: '0', REDIS_URL: server.url }));
      urls = await Promise.all(shops.map((shop) => shop.url()));
    });
    after(async () => {
      await Promise.all([locker.close({ drainMs: 0 }), ...shops.map((shop) => shop.stop())]);
      await server.stop();
    });

    it('answers 400 to an order without an id', async () => {
      for (const url of urls) {
        const { status, body } = await send('POST', `${url}/orders`, { queryCondition: {} });
        expect([status, body.code]).to.eql([400, 'LOCK_KEY_INVALID']);
      }
    });

    it("runs one of 20 simultaneous orders, under Redisson's hash", async () => {
      const order = { queryCondition: { id: 42 } };
      const answers = Array.from({ length: 20 }, (_, n) =>
        send('POST', `${urls[n % 2]}/orders?ms=1200`, order),
      );
      await Promise.race(answers);
      const hash = await redis.hgetall(`${PREFIX}order:42`);
      expect(Object.values(hash)).to.eql(['1']);
      expect(Object.keys(hash)[0]).to.match(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:\d+$/);

      const results = (await Promise.all(answers)).map(({ status, body }) => [status, body]);
      expect(results.sort()).to.eql([
        [200, { done: 'order', keys: [`${PREFIX}order:42`] }],
        ...Array(19).fill([429, { code: 'LOCK_BUSY', errorMsg: '操作过于频繁，请稍后再试!' }]),
      ]);
      await until(async () => (await countKeys(redis)) === 0);
    });

    it('lets a payment wait for its turn', async () => {
      const lock = await locker.lock('pay:7');
      const answer = ask('POST', '/orders/007/pay');
      await until(async () => (await redis.pubsub('CHANNELS', '*pay:7*')).length);
      await lock.unlock();
      expect((await answer).body).to.eql({ done: 'payment', keys: [`${PREFIX}pay:7`] });
    });

    it('answers from the fallback while a report runs', async () => {
      await locker.lock('report:monday');
      const { status, body } = await ask('GET', '/report?day=monday');
      expect([status, body]).to.eql([202, { queued: true }]);
      expect(await statusOf('GET', '/report?day=friday')).to.equal(200);
    });

    it('needs both accounts of a transfer, and every item of a checkout', async () => {
      await locker.lock(['account:b', 'sku:b']);
      for (const [other, status] of Object.entries({ b: 429, c: 200 })) {
        expect(await statusOf('POST', '/transfers', { from: 'a', to: other })).to.equal(status);
        const items = [{ sku: 'a' }, { sku: other }];
        expect(await statusOf('POST', '/checkout', { items })).to.equal(status);
      }
    });

    it('refuses a second click on the other instance, and says for how long', async () => {
      expect(await statusOf('POST', '/coupons/A')).to.equal(200);
      await until(async () => (await locker.inspect('coupon:A'))?.kind === 'cooldown');
      const { status, headers } = await send('POST', `${urls[1]}/coupons/A`);
      expect(status).to.equal(429);
      expect(Number(headers.get('retry-after'))).to.be.within(2, 5);
    });

    it('gives each stock update a higher token', async () => {
      expect((await ask('PUT', '/stock/a', {})).body.fencingToken).to.equal(1);
      expect((await ask('PUT', '/stock/a', {})).body.fencingToken).to.equal(2);
    });

    it('exports beside a reader, and edits only alone', async () => {
      const reader = await locker.lock('catalog:1', { mode: 'read' });
      expect(await statusOf('GET', '/catalogs/1')).to.equal(200);
      expect(await statusOf('PUT', '/catalogs/1', {})).to.equal(429);
      await reader.unlock();
      expect(await statusOf('PUT', '/catalogs/1', {})).to.equal(200);
    });

    it('runs a third job, but no fourth', async () => {
      const occupy = () => locker.lock('jobs:a', { permits: 3, timeOut: 5000 });
      await Promise.all([occupy(), occupy()]);
      expect(await statusOf('POST', '/jobs', { tenant: 'a' })).to.equal(200);
      await occupy();
      expect(await statusOf('POST', '/jobs', { tenant: 'a' })).to.equal(429);
    });

    it('replays a purchase on the other instance', async () => {
      const buy = (url: string, key: string) => send('POST', `${url}/purchases?ms=0`, {}, key);
      const first = await buy(urls[0]!, 'a');
      const retry = await buy(urls[1]!, 'a');
      expect([first.status, retry.status, retry.body]).to.eql([201, 201, first.body]);
      expect(retry.headers.get('idempotent-replayed')).to.equal('true');
      expect((await buy(urls[1]!, 'b')).body.purchase).not.to.equal(first.body.purchase);
    });

    it('finishes its order on SIGTERM, frees the key and exits', async () => {
      const answer = send('POST', `${urls[0]}/orders`, { queryCondition: { id: 9 } });
      await until(() => locker.inspect('order:9'));
      expect(await shops[0]!.stop('SIGTERM')).to.equal(0);
      expect((await answer).status).to.equal(200);
      expect(await locker.inspect('order:9')).to.equal(null);
      expect(shops[0]!.output).to.match(/^.* keeps its locks in Redis\.\n$/);
    });
  });
}
