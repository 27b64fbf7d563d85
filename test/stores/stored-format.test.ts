// Old and new instances meet these values during a deploy: none of them may change.
import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { storedKeys, waitedChannels } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { KINDS, startWaiting } from './contract/harness.js';
import { mustNotRun, startWork } from './contract/records.js';
import { begin, RECORD } from './contract/unknown-outcome.js';
import { onRedis } from './on-redis.js';

const KEY = 'shop:RedisLock:order:42';
const OWNER = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:\d+$/;
const JAVA = '8743c9c0-0795-4907-87fd-6c719a6b4586:1';

describeWithRedis('what is stored in Redis', () => {
  const redis = onRedis();

  async function hold(options = {}) {
    const locker = await redis.locker();
    const lock = await locker.lock('order:42', options);
    const { owner } = (await locker.inspect('order:42'))!.holders[0]!;
    expect(owner).to.match(OWNER);
    expect(await redis.admin.pttl(KEY)).to.be.within(1_780_000, 1_800_000);
    return { lock, owner, hash: await redis.admin.hgetall(KEY) };
  }

  it('is a hash of owner to 1 for a plain lock, whose release is announced with 0', async () => {
    const heard = await redis.listen(`redisson_lock__channel:{${KEY}}`);
    const { lock, owner, hash } = await hold();
    expect(hash).to.deep.equal({ [owner]: '1' });
    expect(lock.keys).to.deep.equal([KEY]);
    await lock.unlock();
    expect(await heard()).to.deep.equal(['0']);
    expect(await storedKeys(redis.admin)).to.deep.equal([]);
  });

  it('is that and a permanent counter under fencing', async () => {
    await redis.admin.set(`redisson_lock_token:{${KEY}}`, 41);
    const { lock, owner, hash } = await hold({ fencing: true });
    expect([hash, lock.fencingToken]).to.deep.equal([{ [owner]: '1' }, 42]);
    expect(await redis.admin.pttl(`redisson_lock_token:{${KEY}}`)).to.equal(-1);
  });

  it('has a mode and a hold key for a reader', async () => {
    const heard = await redis.listen(`redisson_rwlock:{${KEY}}`);
    const { lock, owner, hash } = await hold({ mode: 'read' });
    expect(hash).to.deep.equal({ mode: 'read', [owner]: '1' });
    expect(await redis.admin.pttl(`{${KEY}}:${owner}:rwlock_timeout:1`)).to.be.above(1_780_000);
    await lock.unlock();
    expect([await heard(), await storedKeys(redis.admin)]).to.deep.equal([['0'], []]);
  });

  it('has a key beside the unchanged hash for the turn of a waiting writer', async () => {
    const { hash } = await hold({ mode: 'read' });
    await startWaiting(await redis.locker(), 'order:42', { mode: 'write' });
    expect(await redis.admin.hgetall(KEY)).to.deep.equal(hash);
    expect(await redis.admin.pttl(`{${KEY}}:writer:rwlock_timeout:1`)).to.be.within(1, 2000);
  });

  it('has a mode and a suffix for a writer', async () => {
    const heard = await redis.listen(`redisson_rwlock:{${KEY}}`);
    const { lock, owner, hash } = await hold({ mode: 'write' });
    expect(hash).to.deep.equal({ mode: 'write', [`${owner}:write`]: '1' });
    await lock.unlock();
    expect([await heard(), await storedKeys(redis.admin)]).to.deep.equal([['1'], []]);
  });

  it("has each holder's expiry by Redis's clock under permits", async () => {
    const { lock, owner, hash } = await hold({ permits: 3 });
    const [seconds] = await redis.admin.time();
    expect(hash).to.have.all.keys('mode', owner).and.include({ mode: 'permits' });
    expect(hash[owner]).to.match(/^\d{13}$/);
    expect(Number(hash[owner]) / 1000 - Number(seconds)).to.be.within(1780, 1801);
    await lock.unlock();
    expect(await storedKeys(redis.admin)).to.deep.equal([]);
  });

  it('is a hash held by "cooldown" after success', async () => {
    const locker = await redis.locker();
    await locker.withLock('order:42', () => {}, { cooldown: 60_000 });
    expect(await redis.admin.hgetall(KEY)).to.deep.equal({ cooldown: '1' });
    expect(await redis.admin.pttl(KEY)).to.be.within(40_000, 60_000);
  });

  it('is an owner and a fingerprint while work runs, and then a record of version 1', async () => {
    const key = 'shop:Idempotency:once:job';
    const heard = await redis.listen(`redisson_lock__channel:{${key}}`);
    const job = await startWork(await redis.locker());
    const { fingerprint, ...holders } = await redis.admin.hgetall(key);
    expect([fingerprint, ...Object.values(holders)]).to.deep.equal(['', '1']);
    expect(Object.keys(holders)[0]).to.match(OWNER);
    await job.finish({ id: 42 });
    expect(await redis.admin.hgetall(key)).to.deep.equal({
      record: '1',
      fingerprint: '',
      status: '0',
      size: '9',
      data: '{"result":{"id":42}}',
    });
    expect(await redis.admin.pttl(key)).to.be.within(86_380_000, 86_400_000);
    expect([await heard(), await storedKeys(redis.admin)]).to.deep.equal([['0'], [key]]);
  });

  it('outlives its lease by the field "unknown" while an outcome is open', async () => {
    const work = await begin(await redis.locker(), { leaseMs: 60_000, unknownMs: 600_000 });
    const { key, owner } = work.claim;
    const open = { [owner]: '1', fingerprint: 'abc', unknown: '600000' };
    expect(await redis.admin.hgetall(key)).to.deep.equal(open);
    expect(await redis.admin.pttl(key)).to.be.within(640_000, 660_000);
    await work.release({ leavesUnknown: true });
    expect(await redis.admin.hgetall(key)).to.deep.equal(open);
    expect(await redis.admin.pttl(key)).to.be.within(580_000, 600_000);
    await work.release({ record: RECORD });
    const done = { record: '1', fingerprint: 'abc', status: '0', size: '1', data: RECORD.data };
    expect(await redis.admin.hgetall(key)).to.deep.equal(done);
  });

  it('replays a stored record of version 1, and finds one of a later version busy', async () => {
    const locker = await redis.locker();
    const fields = { fingerprint: '', status: 0, size: 1, data: '{"result":7}' };
    await redis.admin.hset('shop:Idempotency:once:known', { ...fields, record: 1 });
    await redis.admin.hset('shop:Idempotency:once:later', { ...fields, record: 2 });
    expect(await locker.runOnce('known', mustNotRun)).to.include({
      outcome: 'replayed',
      result: 7,
    });
    expect(await locker.runOnce('later', mustNotRun)).to.deep.equal({ outcome: 'busy' });
  });

  it('is a hash and a channel, named after the UUID of its owners, for a living process', async () => {
    const { owner } = await hold();
    expect(owner).to.match(/^.{14}8/);
    const sign = `reqlock:process:${owner.slice(0, 36)}`;
    const { server, ...times } = await until(async () => {
      const hash = await redis.admin.hgetall(sign);
      return hash.server ? hash : undefined;
    });
    const info = await redis.admin.info();
    expect(server).to.equal(/run_id:(\w+)/.exec(info)![1]! + /master_replid:(\w+)/.exec(info)![1]);
    expect(times).to.deep.equal({ period: '30000', ttl: '3630000' });
    expect(await redis.admin.pubsub('NUMSUB', sign)).to.deep.equal([sign, 1]);
  });

  it('leaves out the empty parts of a name', async () => {
    await (await redis.locker({ sysCode: '' })).lock('a');
    await (await redis.locker()).lock('b', { namespace: '' });
    await (await redis.locker({ sysCode: undefined })).lock('c', { namespace: '' });
    expect(await storedKeys(redis.admin)).to.have.members(['RedisLock:a', 'shop:b', 'c']);
  });

  it("respects another's hash, and drops its subscription once it has the key", async () => {
    const channel = `redisson_lock__channel:{${KEY}}`;
    await redis.admin.hset(KEY, JAVA, 2);
    const locker = await redis.locker();
    const found = { kind: 'plain', holders: [{ owner: JAVA, count: 2 }], remainingMs: null };
    expect(await locker.inspect('order:42')).to.deep.equal(found);
    const { granted } = await startWaiting(locker, 'order:42');
    await until(async () => (await waitedChannels(redis.admin)).includes(channel));
    await redis.admin.multi().del(KEY).publish(channel, '0').exec();
    await granted;
    await until(async () => !(await waitedChannels(redis.admin)).includes(channel));
  });

  const strangers: [string, ...string[]][] = [
    ['set', 'text'],
    ['rpush', 'item'],
    ['hset', 'visits', '3'],
    ['hset', 'name', 'Ada', 'mode', 'dark'],
  ];
  for (const [command, ...args] of strangers) {
    it(`finds a stranger's value busy, and never touches it: ${command} ${args}`, async () => {
      await redis.admin.call(command, KEY, ...args);
      const before = await redis.admin.dumpBuffer(KEY);
      const locker = await redis.locker();
      for (const [, options] of KINDS) {
        expect(await rejection(locker.lock('order:42', options))).to.include({ code: 'LOCK_BUSY' });
      }
      expect(await locker.inspect('order:42')).to.include({ kind: 'foreign' });
      expect(await locker.forceUnlock('order:42')).to.equal(false);
      expect(await redis.admin.dumpBuffer(KEY)).to.deep.equal(before);
    });
  }
});
