import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { useEveryKind } from '../faults/kinds.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { BASIC, denials, grant, manualsUserWorks, SHOP, urlOfUser, USER } from './acl.js';
import { exerciseEveryKind, IOREDIS, untilNoLocks, useLockers } from './shared.js';

describeWithRedis('a password', () => {
  const open = useLockers();
  const password = 'p@ss/word';
  let server: RedisServer;
  before(async () => (server = await RedisServer.start({ config: [`requirepass ${password}`] })));
  after(() => server.stop());

  for (const { version, Client } of IOREDIS) {
    it(`is used on every connection, from a client of ${version} and from a URL`, async () => {
      const client = open(server.client({ password }, Client));
      const url = open(`redis://:${encodeURIComponent(password)}@${server.host}:${server.port}`);
      await exerciseEveryKind(client, url, [server.client({ password })]);
      await exerciseEveryKind(url, client, [server.client({ password })]);
    });

    it(`that is missing is an error reply, on ${version}`, async () => {
      const { code, cause } = await rejection(open(server.client({}, Client)).lock('order'));
      expect([code, cause.reason]).to.deep.equal(['LOCK_UNAVAILABLE', 'refused']);
      expect(cause.cause.message).to.match(/^NOAUTH/);
    });
  }
});

describeWithRedis("the manual's ACL user", () => manualsUserWorks('redis-server'));

describeWithRedis('an ACL user that lacks something', () => {
  const open = useLockers();
  let server: RedisServer;
  let admin: Redis;
  beforeEach(async () => {
    server = await RedisServer.start();
    admin = server.client();
    await grant(admin, BASIC);
  });
  afterEach(() => server.stop());

  for (const { version, Client } of IOREDIS) {
    it(`fails one forbidden key alone, not the calls beside it, on ${version}`, async () => {
      const locker = open(server.client(USER, Client), SHOP);
      await useEveryKind(locker, 'load-scripts');
      const attempts = Array.from({ length: 10 }, (_, n) =>
        locker.lock(`order:${n}`, n === 5 ? { namespace: 'Other' } : {}).catch((error) => error),
      );
      const results = await Promise.all(attempts);
      const [{ code, cause }] = results.splice(5, 1);
      expect([code, cause.reason]).to.deep.equal(['LOCK_UNAVAILABLE', 'denied']);
      expect(cause.cause.message).to.match(/^NOPERM/);
      for (const lock of results) expect(await lock.unlock()).to.be.true;
    });
  }

  it("without SELECT is refused, and takes no lock in database 0 in its URL's stead", async () => {
    const locker = open(`${urlOfUser(server)}/3`, SHOP);
    for (let attempt = 0; attempt < 3; attempt++) {
      expect((await rejection(locker.lock('order'))).cause).to.include({ reason: 'refused' });
    }
    await admin.acl('SETUSER', USER.username, '+select');
    await until(() => locker.lock('order').catch(() => false));
    expect(await countKeys(admin)).to.equal(0);
    expect(await countKeys(server.client({ db: 3 }))).to.equal(1);
  });

  it('without its channels still releases, and waits by the clock', async () => {
    await admin.acl('SETUSER', USER.username, 'resetchannels');
    const [locker, rival] = [open(server.client(USER), SHOP), open(server.client(USER), SHOP)];
    const held = await rival.lock('order');
    const waiter = locker.lock('order', { timeOut: 10_000 });
    await until(async () => (await denials([admin])).length > 0);
    expect(await held.unlock()).to.be.true;
    expect(await (await waiter).unlock()).to.be.true;
  });

  it('without a command reports the error, not a loss, and releases once it has it', async () => {
    const lock = await open(server.client(USER), SHOP).lock('order');
    await admin.acl('SETUSER', USER.username, '-hexists', '-hdel');
    expect((await rejection(lock.extend(1000))).code).to.equal('LOCK_UNAVAILABLE');
    expect(await lock.unlock()).to.be.false;
    expect(lock.signal.aborted).to.be.false;
    await grant(admin, BASIC);
    await untilNoLocks([admin]);
  });
});
