import { inspect } from 'node:util';
import { expect } from 'chai';
import type { RedisOptions } from 'ioredis';
import express from 'express';
import sinon from 'sinon';
import request from 'supertest';
import { idempotent, lockAction } from '../../src/adapters/express/index.js';
import { createLocker } from '../../src/index.js';
import { aRedis } from '../../src/options/redis.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { storedKeys } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';

const PASSWORDS = ['hunter%2', 'hunter%zz', 'hun#ter', 'hun/ter', 'hun?ter', '123/hunter'];

function refusalOf(redis: unknown) {
  try {
    void createLocker({ redis } as never).close();
  } catch (error) {
    expect(error).to.include({ code: 'LOCK_CONFIG_INVALID' });
    return inspect(error, { depth: null, showHidden: true });
  }
  return expect.fail('It was accepted');
}

describe('the redis option refuses', () => {
  it('a URL that does not parse, with the cure and without the password', () => {
    for (const password of PASSWORDS) {
      for (const user of ['', 'app']) {
        const refusal = refusalOf(`redis://${user}:${password}@db.invalid:6380`);
        expect(refusal).to.contain('encodeURIComponent').and.not.contain(password);
      }
    }
    expect(refusalOf('redis://127.0.0.1:port')).to.contain('redis://user:password@host:port/db');
  });

  // The members by which the clients of node-redis and ioredis-mock differ from that of ioredis.
  const others = {
    'node-redis': Object.create({ sendCommand() {}, eval() {} }),
    'ioredis-mock': Object.assign(new (class RedisMock {})(), { eval() {}, port: 6379 }),
  };
  for (const [name, client] of Object.entries(others)) {
    it(`a client of ${name}, with the way forward`, () => {
      expect(refusalOf(client)).to.contain('pass its URL').and.contain("store: 'memory'");
    });
  }

  it("node-redis's options, which would lead ioredis to localhost", () => {
    for (const options of [{ url: 'redis://:hunter2@db' }, { socket: { host: 'db' } }]) {
      expect(refusalOf(options)).to.contain('Pass the URL itself').and.not.contain('hunter2');
    }
  });

  // These ask the rule alone: a locker that took them would connect to the wrong server.
  it('an address that would not reach ioredis, which would then take localhost', () => {
    expect(() => aRedis.accepts(new URL('redis://db:6380'))).to.throw('Pass its `href`');
    expect(aRedis.accepts(Object.create({ host: 'db' }))).to.equal(false);
  });

  it('a password whose start passes for a port and whose rest for a query', () => {
    expect(() => aRedis.accepts('redis://app:123?hunter@db')).to.throw('encodeURIComponent');
    expect(aRedis.accepts('redis://db:6379?password=hun@ter')).to.equal(true);
  });

  it('a URL without a host, or with a path that is no database', () => {
    for (const url of ['redis://', 'redis:///0', 'redis://db/orders', 'redis://db/0/1']) {
      expect(() => aRedis.accepts(url), url).to.throw('is not a valid URL');
    }
    for (const url of ['redis://db', 'redis://db/', 'rediss://db:6380/2/', 'redis://[::1]/2']) {
      expect(aRedis.accepts(url), url).to.equal(true);
    }
  });

  it('sentinels that cannot lead to a master', () => {
    const incomplete = [
      { sentinels: [], name: 'main' },
      { sentinels: 'db:26379', name: 'main' },
      { sentinels: [{ host: 'db', port: 26379 }] },
    ];
    for (const options of incomplete) {
      expect(() => aRedis.accepts(options)).to.throw("the master's `name`");
    }
  });

  it('anything else that names no server', () => {
    for (const value of [{}, { host: undefined }, [{ host: 'db' }], Promise.resolve(), 6379]) {
      expect(refusalOf(value)).to.contain('ioredis options such as { host, port }');
    }
  });
});

describeWithRedis('the redis option takes', () => {
  const password = 'p%#/?@:ss';
  let server: RedisServer;
  before(async () => (server = await RedisServer.start({ config: [`requirepass "${password}"`] })));
  after(() => server.stop());

  it('ioredis options, for a connection that the locker closes', async () => {
    const { host, port } = server;
    const redis: RedisOptions = {
      host,
      port,
      password,
      db: 3,
      keyPrefix: 'app:',
      connectionName: 'ours',
    };
    const admin = server.client({ password, db: 3 });
    for (const lazyConnect of [false, true]) {
      const locker = createLocker({ redis: { ...redis, lazyConnect } });
      const keys = await locker.withLock('k', () => storedKeys(admin));
      expect(keys).to.deep.equal(['app:RedisLock:k']);
      expect(await admin.client('LIST')).to.contain('name=ours');
      await locker.close();
      await until(async () => !String(await admin.client('LIST')).includes('name=ours'));
    }
  });

  it('a URL whose password is encoded', async () => {
    const redis = `redis://:${encodeURIComponent(password)}@${server.host}:${server.port}`;
    const locker = createLocker({ redis });
    expect(await locker.withLock('k', () => 'ran')).to.equal('ran');
    await locker.close();
  });
});

describeWithRedis('the redis option as a function', () => {
  let server: RedisServer;
  before(async () => (server = await RedisServer.start()));
  after(() => server.stop());

  it("is called once, at the first request, and its client's prefix counts", async () => {
    const redis = sinon.spy(() => server.client({ keyPrefix: 'app:' }));
    const locker = createLocker({ redis, sysCode: 'shop' });
    const guards = [idempotent(locker, { scope: 'all' }), lockAction(locker, { key: 'order' })];
    const app = express().post('/', guards, (_req, res) => res.json(res.locals.lock.keys));
    expect(redis.callCount).to.equal(0);
    await request(app).post('/').set('idempotency-key', 'a').expect(['app:shop:RedisLock:order']);
    expect(await locker.withLock('k', ({ keys }) => keys)).to.eql(['app:shop:RedisLock:k']);
    expect(redis.callCount).to.equal(1);
    await locker.close();
  });

  it('may give a URL, whose connection the locker closes', async () => {
    const admin = server.client();
    const locker = createLocker({ redis: () => `${server.url}?connectionName=lazy` });
    expect(await locker.inspect('k')).to.equal(null);
    expect(await admin.client('LIST')).to.contain('name=lazy');
    await locker.close();
    await until(async () => !String(await admin.client('LIST')).includes('name=lazy'));
  });

  it('is never called by a locker that was closed before its first use', async () => {
    const redis = sinon.spy(() => server.url);
    const locker = createLocker({ redis });
    const app = express().post('/', lockAction(locker), (_req, res) => res.end());
    await locker.close();
    await request(app).post('/').expect(503);
    for (const call of [locker.lock('k'), locker.inspect('k'), locker.runOnce('k', () => {})]) {
      expect(await rejection(call)).to.include({ code: 'LOCK_CLOSED' });
    }
    expect(redis.callCount).to.equal(0);
  });

  it('fails each call, before its work, until the function gives a Redis', async () => {
    const mistakes: [() => unknown, RegExp][] = [
      [() => undefined, /Is REDIS_URL set/],
      [() => '', /Is REDIS_URL set/],
      [() => Promise.reject(new Error('no secret yet')), /returned a promise/],
      [() => 'redis://:hun/ter@db.invalid', /encodeURIComponent/],
      [() => () => server.url, /result of the function .* not a function/],
      [() => expect.fail('its own error'), /its own error/],
    ];
    let give: () => unknown;
    const locker = createLocker({ redis: () => give() as string });
    const work = sinon.spy(() => 'ran');
    for (const [mistake, advice] of mistakes) {
      give = mistake;
      expect((await rejection(locker.withLock('k', work))).message).to.match(advice);
    }
    give = () => server.url;
    expect([await locker.withLock('k', work), work.callCount]).to.eql(['ran', 1]);
    await locker.close();
  });
});
