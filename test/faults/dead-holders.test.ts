import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import sinon from 'sinon';
import type { Lock, Locker } from '../../src/index.js';
import { JAVA_OWNER, listed, plant, reqlock } from '../cli/support.js';
import { startWork } from '../stores/contract/records.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { aborted, gate, until } from '../support/wait.js';
import { useLockers } from '../topologies/shared.js';
import { expectHeldFor, PERIOD_MS, useHolders } from './holder.js';
import { finishAll, holdEveryKind } from './kinds.js';

const PATIENT = { timeOut: 15_000 };

describeWithRedis('dead and living holders', function () {
  this.timeout(60_000);
  const [openLocker, startHolder] = [useLockers(), useHolders()];
  const open = (url: string) => openLocker(url, { watchdogTimeout: PERIOD_MS });
  let server: RedisServer;
  let proxy: FaultProxy;
  let admin: Redis;
  let rival: Locker;
  beforeEach(async () => {
    server = await RedisServer.start();
    proxy = await FaultProxy.start(server.port);
    admin = server.client();
    rival = open(server.url);
  });
  afterEach(() => Promise.all([server.stop(), proxy.stop()]));

  const signs = () => admin.keys('reqlock:process:*');
  const callsOf = async (command: string) =>
    Number(
      new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await admin.info('commandstats'))?.[1] ??
        0,
    );
  const states = async (key: string) =>
    (await listed(key, '--redis', server.url))[0]!.holders.map(({ process }) => process);
  const untilDead = (key: string) => until(async () => (await states(key)).includes('dead'));

  it('a first call that does not wait gets the key of a dead holder', async () => {
    await (await startHolder({ redis: server.url }, 'k')).kill();
    await untilDead('k:plain');
    await finishAll(await holdEveryKind(rival, 'k'));
  });

  it('a process that dies at its very first grant has given its sign of life', async () => {
    await open(proxy.url).lock('order');
    proxy.refuse();
    await rival.lock('order', PATIENT);
  });

  it('a blocked event loop loses nothing', async () => {
    const holder = await startHolder({ redis: server.url }, 'k');
    await Promise.all([
      holder.abortedAfter(`block ${3 * PERIOD_MS}`),
      expectHeldFor(4, rival, 'k'),
    ]);
    expect(await holder.abortedAfter()).to.deep.equal([]);
  });

  it('a short watchdogTimeout and an event loop that keeps stalling fail no call', async () => {
    const holder = openLocker(server.url, { watchdogTimeout: 150 });
    const { signal } = await holder.lock('order');
    for (let stall = 0; stall < 8; stall++) {
      const granted = holder.lock(`k${stall}`);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, stall % 4 ? 200 : 1200);
      expect(await (await granted).unlock()).to.equal(true);
    }
    expect(signal.aborted).to.equal(false);
  });

  it('a grant that arrives under a suspected id is asked for again under a new one', async () => {
    const holder = openLocker(proxy.url, { watchdogTimeout: PERIOD_MS, redisTimeout: 15_000 });
    const old = await holder.lock('old');
    proxy.holdReplies();
    const granted = holder.lock('new');
    await aborted(old.signal);
    proxy.heal();
    expect((await granted).signal.aborted).to.equal(false);
    const ownerOf = async (key: string) => (await holder.inspect(key))!.holders[0]!.owner;
    expect((await ownerOf('new')).slice(0, 36)).not.to.equal((await ownerOf('old')).slice(0, 36));
  });

  it('runOnce has a long lease by default, which is renewed, and a short one under -1', async () => {
    const holder = open(server.url);
    const [long, short] = await Promise.all([
      startWork(holder, {}, 'long'),
      startWork(holder, { expireTime: -1 }, 'short'),
    ]);
    expect(await admin.pttl(long.key)).to.be.above(1_700_000);
    expect(await admin.pttl(short.key)).to.be.within(1, PERIOD_MS);
    await admin.pexpire(long.key, 60_000);
    await until(async () => (await admin.pttl(long.key)) > 1_700_000);
  });

  it('a short cut of every connection loses nothing', async () => {
    const holder = await startHolder({ redis: proxy.url }, 'k');
    for (let cut = 0; cut < 3; cut++) {
      proxy.cut();
      await expectHeldFor(0.6, rival, 'k');
    }
    expect(await holder.abortedAfter()).to.deep.equal([]);
  });

  const outages: Record<string, () => Promise<unknown>> = {
    async 'a pause of Redis'() {
      server.freeze();
      await pause(2 * PERIOD_MS);
      server.thaw();
    },
    async 'a restart of Redis'() {
      await admin.save();
      await server.kill();
      await pause(2 * PERIOD_MS);
      await server.launch();
    },
  };
  for (const [name, outage] of Object.entries(outages)) {
    it(`${name} for longer than watchdogTimeout takes no key`, async () => {
      const holder = open(server.url);
      const lost = sinon.spy();
      const lock = await holder.on('lost', lost).lock('order');
      const waiter = rival.tryLock('order', { timeOut: 4 * PERIOD_MS });
      await outage();
      expect(await waiter).to.equal(null);
      expect([await lock.unlock(), lost.callCount]).to.deep.equal([true, 0]);
    });
  }

  it('the first process back from an outage of the network waits for the others', async () => {
    const otherProxy = await FaultProxy.start(server.port);
    try {
      const lock = await open(otherProxy.url).lock('order');
      const first = open(proxy.url);
      expect(await first.tryLock('order')).to.equal(null);
      for (const each of [proxy, otherProxy]) each.refuse();
      await untilDead('order');
      proxy.heal();
      await until(() => first.inspect('order').catch(() => false));
      expect(await first.tryLock('order')).to.equal(null);
      otherProxy.heal();
      await until(async () => (await states('order')).includes('alive'));
      expect(await lock.unlock()).to.equal(true);
    } finally {
      await otherProxy.stop();
    }
  });

  const cutOffs: Record<string, () => unknown> = {
    refused: () => proxy.refuse(),
    'silent, and closed at the server': async () => {
      proxy.holdRequests();
      proxy.blackhole();
      await admin.client('KILL', 'TYPE', 'PUBSUB');
    },
  };
  for (const [name, cutOff] of Object.entries(cutOffs)) {
    it(`a holder whose connections are ${name} is told first, with its nested locks`, async () => {
      const holder = open(proxy.url);
      const lost = gate();
      const outer = await holder.on('lost', () => lost.open()).lock('order');
      const nested = await holder.lock('order', { owner: outer });
      const signals = [outer.signal, nested.signal];
      await cutOff();
      const next = await rival.lock('order', PATIENT);
      for (const { reason } of signals) expect(reason?.message).to.include('taken for dead');
      proxy.heal();
      proxy.cut();
      await lost.opened;
      await outer.unlock();
      expect(await next.unlock()).to.equal(true);
    });
  }

  it('a process that is back takes new locks under a new id, and keeps both alive', async () => {
    const holder = open(proxy.url);
    const old = await holder.lock('old');
    proxy.refuse();
    await aborted(old.signal);
    proxy.heal();
    const fresh = await holder.lock('new', PATIENT);
    await until(async () => (await admin.pubsub('CHANNELS', 'reqlock:*')).length === 2);
    expect([await states('old'), await states('new')]).to.deep.equal([['alive'], ['alive']]);
    expect([await old.unlock(), fresh.signal.aborted]).to.deep.equal([true, false]);
    await until(async () => (await admin.pubsub('CHANNELS', 'reqlock:*')).length === 1);
  });

  it('a closed locker keeps the keys of unfinished work until its process ends', async () => {
    const holder = await startHolder({ redis: server.url }, 'k');
    await holder.abortedAfter('close');
    await expectHeldFor(2, rival, 'k');
    await holder.kill();
    await finishAll(await holdEveryKind(rival, 'k', PATIENT));
  });

  for (const size of [3, 40]) {
    for (const shared of [{ mode: 'read' }, { permits: size }] as const) {
      it(`only the dead leave ${size} holders of ${JSON.stringify(shared)}`, async () => {
        const [dying, living] = [open(proxy.url), open(server.url)];
        const alive: Lock = await living.lock('k', shared);
        for (let n = 1; n < size; n++) await dying.lock('k', shared);
        proxy.refuse();
        const waiter = rival.lock('k', {
          ...PATIENT,
          ...('mode' in shared ? { mode: 'write' } : { permits: 1 }),
        });
        await until(async () => (await rival.inspect('k'))!.holders.length === 1);
        expect(
          await admin
            .keys('*rwlock_timeout*')
            .then((keys) => keys.filter((key) => /:\d+:rwlock/.test(key))),
        ).to.have.length('mode' in shared ? 1 : 0);
        expect(await alive.unlock()).to.equal(true);
        await waiter;
      });
    }
  }

  it('a dead writer that also reads leaves nothing', async () => {
    const dying = open(proxy.url);
    await dying.lock('k', { mode: 'read', owner: await dying.lock('k', { mode: 'write' }) });
    proxy.refuse();
    await (await rival.lock('k', { ...PATIENT, mode: 'write' })).unlock();
    expect(await admin.keys('*RedisLock*')).to.deep.equal([]);
  });

  it('a removal is announced to the waiters of other processes', async () => {
    await open(proxy.url).lock('order');
    const heard = gate<string>();
    const subscriber = server.client().on('message', (_, message) => heard.open(message));
    await subscriber.subscribe('redisson_lock__channel:{RedisLock:order}');
    proxy.refuse();
    await rival.lock('order', PATIENT);
    expect(await heard.opened).to.equal('0');
  });

  it('an uncontended lock costs two commands, and a flood of refusals one check', async () => {
    const [holder, flood] = [openLocker(server.url), openLocker(server.url)];
    await holder.withLock('first', () => {});
    await admin.config('RESETSTAT');
    const keys = Array.from({ length: 200 }, (_, n) => `order:${n}`);
    const locks = await Promise.all(keys.map((key) => holder.lock(key)));
    await Promise.all(locks.splice(100).map((lock) => lock.unlock()));
    expect(await callsOf('evalsha')).to.equal(300);
    await plant(admin, 'RedisLock:java');
    for (let wave = 0; wave < 5; wave++) {
      const busy = [...keys.slice(0, 100), 'java'];
      expect(await Promise.all(busy.map((key) => flood.tryLock(key)))).to.eql(busy.map(() => null));
    }
    expect(await callsOf('pubsub\\|numsub')).to.equal(1);
  });

  it('the sign of life expires after the longest lease, and goes at a clean close', async () => {
    const holder = open(server.url);
    const lock = await holder.lock('order');
    const [sign] = await signs();
    expect(await admin.pttl(sign!)).to.be.within(1_800_000, 3_700_000);
    await lock.extend(86_400_000);
    await until(async () => (await admin.pttl(sign!)) > 86_000_000);
    await lock.unlock();
    await holder.close();
    await until(async () => (await signs()).length === 0);
    await until(async () => (await admin.pubsub('CHANNELS')).length === 0);
  });

  it('a lock that a closed locker could not release comes free', async () => {
    const holder = openLocker(proxy.url, { watchdogTimeout: PERIOD_MS, redisTimeout: 100 });
    const lock = await holder.lock('order', PATIENT);
    await until(async () => (await signs()).length === 1);
    proxy.refuse();
    await lock.unlock();
    await holder.close();
    await rival.lock('order', PATIENT);
  });

  it('the command says whether a holder is alive, dead or unknown', async () => {
    const holder = await startHolder({ redis: server.url }, 'k');
    await plant(admin, 'RedisLock:java');
    holder.freeze();
    const show = async (...args: string[]) =>
      (await reqlock(...args, '--redis', server.url)).output;
    expect(await show('show', 'k:plain')).to.match(/^process +alive$/m);
    await holder.kill();
    await untilDead('k:plain');
    expect(await show('show', 'k:plain')).to.match(/^process +dead$/m);
    const list = await show('list');
    expect(list).to.match(/^k:plain .* web-3 for \w+ \(dead\)$/m);
    expect(list).to.match(/^k:own-lease .* web-3 for \w+ \(unknown\)$/m);
    expect(list).to.include(`${JAVA_OWNER} (unknown)`);
  });
});
