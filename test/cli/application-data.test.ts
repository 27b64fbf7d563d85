import { expect } from 'chai';
import type { Redis } from 'ioredis';
import sinon from 'sinon';
import { createLocker, type Locker } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { storedKeys } from '../support/stored.js';
import { JAVA_OWNER, listed, listedKeys, NAMED_OWNER, reqlock } from './support.js';

const UUID = JAVA_OWNER.split(':')[0]!;
const RECORD = { record: 1, fingerprint: '', status: 200, size: 2, data: '{}' };

/** Hashes that an application may well keep, each with some feature of a lock or a record. */
const hashes: Record<string, Record<string, string | number>> = {
  'stats:today': { 'page:home': 1234 },
  'stats:first-visit': { 'page:home': 1 },
  'cart:7': { 'sku:42': 1 },
  'clients:by-address': { '10.0.0.7:8080': 1 },
  'visits:by-minute': { '12:30': 1 },
  'visits:by-day': { '2026-12-26-10-30:15': 1 },
  'sessions:by-id': { [UUID]: 1 },
  'sessions:by-role': { [`${UUID}:admin`]: 1 },
  'sessions:by-day': { [`${UUID}:2026-12-26`]: 1 },
  'sessions:by-minute': { [`${UUID}:12:30`]: 1 },
  'sessions:by-address': { [`${UUID}:10.0.0.7`]: 1 },
  'sessions:by-email': { [`${UUID}:13800138000@example.com`]: 1 },
  'sessions:by-room': { [`${UUID}:3号楼`]: 1 },
  'sessions:pair': { [`${UUID}:${UUID}`]: 1 },
  'sessions:prefixed': { [`user:${JAVA_OWNER}`]: 1 },
  'sessions:upper-case': { [JAVA_OWNER.toUpperCase()]: 1 },
  'sessions:nameless': { [NAMED_OWNER]: 1 },
  'sessions:writing': { [`${JAVA_OWNER}:write`]: 1 },
  'sessions:zero': { [JAVA_OWNER]: 0 },
  'sessions:fraction': { [JAVA_OWNER]: 1.5 },
  'sessions:named': { [JAVA_OWNER]: 'Ann' },
  'sessions:two': { [JAVA_OWNER]: 1, [`${UUID}:92`]: 1 },
  'sessions:annotated': { [JAVA_OWNER]: 1, note: 'x' },
  'file:mode': { mode: 'read' },
  'file:opened': { mode: 'read', 'user:7': 1 },
  'file:edited': { mode: 'write', 'user:7:write': 1 },
  'file:no-writer': { mode: 'write', [JAVA_OWNER]: 1 },
  'file:writer-reads': { mode: 'read', [`${JAVA_OWNER}:write`]: 1 },
  'file:other-mode': { mode: 'append', [JAVA_OWNER]: 1 },
  'file:annotated': { mode: 'read', [JAVA_OWNER]: 1, size: 7 },
  'parking:empty': { mode: 'permits', 'sweep:due': 1 },
  'parking:zone': { mode: 'permits', 'car:7': 1_900_000_000_000 },
  'game:spell': { cooldown: 30 },
  'game:skill': { cooldown: 1, level: 2 },
  'game:book': { cooldown: 1, mode: 'read' },
  'job:annotated': { ...RECORD, note: 'x' },
  'job:other-version': { ...RECORD, record: 2 },
  'job:worded': { ...RECORD, status: 'done' },
  'job:running': { fingerprint: 'abc', 'worker:7': 1 },
  'job:result': { record: 1, status: 200, size: 2, data: '{}' },
  'job:fingerprint': { fingerprint: 'abc' },
};

/** Hashes that b1dc89a or Redisson writes, and the kind of each. */
const locks: [string, Record<string, string | number>][] = [
  ['plain', { [JAVA_OWNER]: 3 }],
  // Redisson's asynchronous calls take any long as the id of the thread.
  ['plain', { [`${UUID}:-4962768465676381896`]: 1 }],
  ['read', { mode: 'read', [JAVA_OWNER]: 2, [`${UUID}:92`]: 1 }],
  ['write', { mode: 'write', [`${JAVA_OWNER}:write`]: 1 }],
  ['write', { mode: 'write', [`${JAVA_OWNER}:write`]: 2, [JAVA_OWNER]: 1 }],
  ['permits', { mode: 'permits', [JAVA_OWNER]: 9_000_000_000_000 }],
  ['cooldown', { cooldown: 1 }],
  ['cooldown', { mode: 'write', cooldown: 1 }],
];

describeWithRedis("the reqlock command and an application's data", () => {
  let server: RedisServer;
  let redis: Redis;
  let locker: Locker;
  let flags: string[];

  before(async () => {
    server = await RedisServer.start();
    redis = server.client();
    locker = createLocker({ redis, instance: 'web-3', defaults: { namespace: '' } });
    flags = ['--redis', server.url, '--namespace', ''];
    // It leaves its counter behind.
    await locker.withLock('fenced', () => {}, { fencing: true });
    for (const [key, fields] of Object.entries(hashes)) await redis.hset(key, fields);
    await redis.set('text', JAVA_OWNER);
    await redis.rpush('list', JAVA_OWNER);
    await redis.sadd('set', JAVA_OWNER);
    await redis.zadd('sorted', 1, JAVA_OWNER);
    await redis.xadd('stream', '*', JAVA_OWNER, 1);
  });
  after(async () => {
    await locker.close({ drainMs: 0 });
    await server.stop();
  });

  for (const hasTtl of [false, true]) {
    it(`lists none of it and deletes none of it, ${hasTtl ? 'with' : 'without'} a TTL`, async () => {
      const keys = await storedKeys(redis);
      if (hasTtl) await Promise.all(keys.map((key) => redis.pexpire(key, 600_000)));
      const dump = () => Promise.all(keys.map((key) => redis.dumpBuffer(key)));
      const before = await dump();

      expect(await listedKeys(...flags)).to.eql([]);
      for (const key of keys) {
        const { exitCode, note } = await reqlock('release', key, ...flags);
        expect([exitCode, note], key).to.eql([
          1,
          `${key} holds a value that is not a lock. reqlock never deletes one.`,
        ]);
        expect(await reqlock('release', key, '--redis', server.url)).to.include({ exitCode: 1 });
        expect(await locker.inspect(key), key).to.deep.include({ kind: 'foreign', holders: [] });
        expect(await locker.forceUnlock(key), key).to.equal(false);
      }
      expect(await dump()).to.eql(before);
    });
  }

  it('finds every real lock among that data, and releases it', async () => {
    for (const [kind, fields] of locks) {
      await redis.multi().hset('lock', fields).pexpire('lock', 600_000).exec();
      const found = (await listed(...flags)).map((entry) => [entry.key, entry.kind]);
      expect(found, JSON.stringify(fields)).to.eql([['lock', kind]]);
      expect(await reqlock('release', 'lock', ...flags)).to.include({ exitCode: 0 });
      expect(await redis.exists('lock')).to.equal(0);
    }
  });

  it('knows the lock of a named instance whose clock is faked', async () => {
    const faked = createLocker({ redis, instance: 'web-3' });
    const clock = sinon.useFakeTimers({ now: 5, toFake: ['Date'] });
    await faked.lock('early').finally(() => clock.restore());
    expect((await faked.inspect('early'))!.holders[0]).to.include({ instance: 'web-3', since: 5 });
    await faked.on('lost', () => {}).close({ drainMs: 0, force: true });
  });
});
