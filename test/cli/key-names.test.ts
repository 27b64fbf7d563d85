import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { createLocker } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { countKeys, storedKeys } from '../support/stored.js';
import { plant, reqlock } from './support.js';

const FULL = 'shop:RedisLock:order:42';

describeWithRedis('a full Redis key on the command line', () => {
  let server: RedisServer;
  let redis: Redis;
  const command = (...args: string[]) => reqlock('--redis', server.url, ...args);
  const json = async (...args: string[]) => JSON.parse((await command(...args, '--json')).output!);

  before(async () => {
    server = await RedisServer.start();
    redis = server.client();
  });
  afterEach(() => redis.flushall());
  after(() => server.stop());

  for (const keyPrefix of ['', 'app:']) {
    it(`works as the events log it, with or without flags, under the prefix '${keyPrefix}'`, async () => {
      const locker = createLocker({ redis: server.client({ keyPrefix }), sysCode: 'shop' });
      let logged = '';
      locker.on('acquired', ({ keys }) => (logged = keys[0]!)).on('lost', () => {});
      const withPrefix = ['--redis', `${server.url}?keyPrefix=${keyPrefix}`];
      const shop = ['--sys-code', 'shop'];
      for (const flags of [[], shop, withPrefix, [...withPrefix, ...shop]]) {
        await locker.lock('order:42');
        expect(await json('show', logged, ...flags)).to.include({ redisKey: keyPrefix + FULL });
        expect(await json('list', `${logged}*`, ...flags)).to.have.length(1);
        expect(await json('release', logged, ...flags)).to.include({ released: true });
        expect(await countKeys(redis)).to.equal(0);
      }
      await locker.close({ drainMs: 0 });
    });
  }

  it('is named as it was given when it is free', async () => {
    for (const flags of [[], ['--sys-code', 'shop']]) {
      const report = await command('release', FULL, ...flags);
      expect(report).to.include({ exitCode: 1, note: `No lock at ${FULL}.` });
    }
  });

  it("gives way to an application's key that only looks like one", async () => {
    await Promise.all([plant(redis, FULL), plant(redis, `shop:RedisLock:${FULL}`)]);
    await command('release', FULL, '--sys-code', 'shop');
    expect(await storedKeys(redis)).to.eql([FULL]);
  });

  it("is never guessed at the cost of another service's lock", async () => {
    await Promise.all([plant(redis, 'order:42'), plant(redis, 'bank:RedisLock:order:42')]);
    for (const key of ['order:42', 'bank:RedisLock:order:42']) {
      for (const verb of ['show', 'release']) {
        expect(await command(verb, key, '--sys-code', 'shop')).to.include({ exitCode: 1 });
      }
    }
    expect(await command('release', 'order:42')).to.include({ exitCode: 1 });
    expect(await countKeys(redis)).to.equal(2);
  });

  it('is shown under any namespace, and released once the namespace is named', async () => {
    for (const namespace of ['Billing', '']) {
      await plant(redis, 'shop:Billing:7');
      expect(await json('show', 'shop:Billing:7')).to.include({ redisKey: 'shop:Billing:7' });
      expect((await command('release', 'shop:Billing:7')).note).to.include("add --namespace ''");
      const report = await command('release', 'shop:Billing:7', '--namespace', namespace);
      expect(report).to.eql({ exitCode: 0, output: 'Released shop:Billing:7.' });
    }
  });

  it("works for a user whom the ACL keeps to the application's keys", async () => {
    await redis.acl('SETUSER', 'ops', 'on', '>secret', '~shop:*', '&*', '+@all');
    const asOps = ['--redis', server.url.replace('//', '//ops:secret@')];
    await plant(redis, FULL);
    expect(await command('release', FULL, ...asOps)).to.include({ exitCode: 0 });
    expect(await command('show', FULL, ...asOps)).to.include({ exitCode: 1 });
    expect((await command('show', 'bank:RedisLock:1', ...asOps)).note).to.include('NOPERM');
  });
});
