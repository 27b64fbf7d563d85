// Commands that may have run, or that run in another order than they were sent in.
import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import type { Command, Redis } from 'ioredis';
import type { Locker } from '../../src/index.js';
import { RedisStore } from '../../src/stores/redis/redis-store.js';
import type { Grant } from '../../src/stores/store.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { gate, rejection, until } from '../support/wait.js';
import { untilListening, untilNoLocks, useLockers } from '../topologies/shared.js';
import { running } from './scripts.js';

const PERIOD_MS = 900;
const redisTimeout = 500;

/** Keeps back the next matching command, as a Cluster client does with one that is redirected. */
function redirectNext(client: Redis, pattern: RegExp) {
  const send = client.sendCommand.bind(client);
  const redirected = gate<Command>();
  client.sendCommand = (command) => {
    if (!pattern.test(String(command.args[0]))) return send(command);
    client.sendCommand = send;
    return redirected.open(command);
  };
  return redirected.opened;
}

describeWithRedis('an unconfirmed command', () => {
  const open = useLockers();
  let server: RedisServer;
  let proxy: FaultProxy;
  let admin: Redis;
  let rival: Locker;
  beforeEach(async () => {
    server = await RedisServer.start();
    proxy = await FaultProxy.start(server.port);
    admin = server.client();
    rival = open(admin, { watchdogTimeout: PERIOD_MS });
  });
  afterEach(() => Promise.all([server.stop(), proxy.stop()]));

  const loadScripts = (locker: Locker) => locker.withLock('load', (lock) => lock.extend(1));
  const untilLeaseEnds = async (expireTime: number) => {
    await admin.set('lease', '', 'PX', expireTime);
    await until(async () => !(await admin.exists('lease')));
  };

  const ONLY_ONCE = {
    record: (locker: Locker, work: () => unknown, timeOut = 0) =>
      locker.runOnce('job', work, { timeOut }),
    cooldown: (locker: Locker, work: () => unknown, timeOut = 0) =>
      locker.withLock('job', work, { cooldown: 60_000, timeOut }).catch(() => {}),
  };
  for (const [name, run] of Object.entries(ONLY_ONCE)) {
    it(`a living process is not taken for dead while its ${name} cannot be written`, async () => {
      const client = server.client();
      const locker = open(client, { redisTimeout, watchdogTimeout: PERIOD_MS });
      let runs = 0;
      // The client's connection goes dead, and that of the subscription stays.
      await run(locker, () => (runs++, void (client.stream.write = () => true)));
      await run(rival, () => runs++, 3 * PERIOD_MS);
      expect(runs).to.equal(1);
    });

    it(`a closed locker shows that it lives until its ${name} is written`, async () => {
      const locker = open(proxy.url, { watchdogTimeout: PERIOD_MS });
      const [started, finish] = [gate(), gate()];
      const first = run(locker, () => (started.open(), finish.opened));
      await started.opened;
      const [sign] = (await admin.pubsub('CHANNELS', 'reqlock:process:*')) as [string];
      await locker.close({ drainMs: 0 });
      await untilLeaseEnds(PERIOD_MS);
      // The end of the subscription then takes one trip, and the write over a new connection more.
      proxy.delayMs = 50;
      finish.open();
      await until(async () => (await admin.pubsub('CHANNELS', sign)).length === 0);
      let hasRunAgain = false;
      await run(rival, () => (hasRunAgain = true));
      await first;
      expect(hasRunAgain).to.be.false;
    });
  }

  it('a grant that is read after a stall is not used if the process was taken for dead', async () => {
    const locker = open(server.url, { watchdogTimeout: PERIOD_MS });
    await loadScripts(locker);
    // After this round trip no other call is on its way, so the acquire is written at once.
    await locker.inspect('order');
    const granted = locker.tryLock('order');
    // All of this blocks the event loop. It does what a cut and another process would do meanwhile.
    const cli = (...command: string[]) =>
      execFileSync('redis-cli', ['-h', server.host, '-p', `${server.port}`, ...command]).toString();
    cli('client', 'kill', 'type', 'pubsub');
    cli('blpop', 'nothing', `${(1.2 * PERIOD_MS) / 1000}`);
    expect(cli('del', 'RedisLock:order').trim(), 'had been granted').to.equal('1');
    cli('hset', 'RedisLock:order', 'rival:1', '1');
    expect(await granted).to.be.null;
  });

  it('an acquire is undone if its reply is lost, and Redis turns the reconnect away', async () => {
    await admin.acl('SETUSER', 'shop', 'on', '>secret', '~*', '&*', '+@all');
    const locker = open(proxy.url.replace('//', '//shop:secret@'), { redisTimeout });
    await loadScripts(locker);
    await admin.acl('SETUSER', 'shop', 'off');
    void proxy.dropNextReply(running('acquire'));
    expect((await rejection(locker.lock('order'))).code).to.equal('LOCK_UNAVAILABLE');
    expect(await admin.exists('RedisLock:order')).to.equal(1);
    const refused = proxy.accepted;
    await until(() => proxy.accepted > refused + 1);
    await admin.acl('SETUSER', 'shop', 'on');
    await untilNoLocks([admin]);
  });

  const SHORT = { expireTime: 500 };
  const HOLDERS = {
    lock: (locker: Locker) => locker.lock('order', SHORT),
    hold: async (locker: Locker) => (await locker.resume(await locker.hold('order', SHORT)))!,
  };
  for (const [name, take] of Object.entries(HOLDERS)) {
    it(`the release of a ${name} is retried for the lease of an extend that failed`, async () => {
      const locker = open(proxy.url, { redisTimeout });
      await loadScripts(locker);
      const lock = await take(locker);
      void proxy.dropNextReply(running('renew')).then(() => proxy.refuse());
      await rejection(lock.extend(3_600_000));
      await lock.unlock();
      await untilLeaseEnds(3 * SHORT.expireTime);
      expect(await admin.exists('RedisLock:order')).to.equal(1);
      proxy.heal();
      await untilNoLocks([admin]);
    });
  }

  it('an acquire is undone again if it runs after its undo, and then loses its reply', async () => {
    const client = server.client();
    const locker = open(client, { redisTimeout });
    await loadScripts(locker);
    const redirected = redirectNext(client, running('acquire'));
    await rejection(locker.lock('order'));
    await client.ping();
    const acquire = await redirected;
    expect(await admin.call('evalsha', acquire.args as string[])).to.equal('granted');
    acquire.reject(new Error('Too many Cluster redirections'));
    await untilNoLocks([admin]);
  });

  it('an unknown outcome is not written behind the release that has freed the key', async () => {
    const client = server.client();
    const store = new RedisStore(client, 5000);
    const terms = { leaseMs: 30_000, permits: 1, minReplicas: 0, waits: false, unknownMs: 60_000 };
    const asked = { ...terms, key: 'job', owner: 'a:1', outlivesProcess: true };
    const { claim } = (await store.acquire({ ...asked, kind: 'once' })) as Grant;
    const options = { cooldownMs: 0, expiresAt: Infinity };
    const redirected = redirectNext(client, running('release'));
    const unknown = store.release(claim, { ...options, leavesUnknown: true });
    await store.release(claim, options);
    client.sendCommand(await redirected);
    await unknown;
    expect(await store.inspect('job')).to.be.null;
    await store.close(0);
  });

  it('a hand-off whose acquire overtakes its release announces that release', async () => {
    const client = server.client();
    const locker = open(client);
    const lock = await locker.lock('order');
    const waiter = locker.lock('order', { timeOut: 10_000 });
    await untilListening([admin], 1);
    // After these, the look that the subscription caused is over.
    for (let trips = 0; trips < 4; trips++) await locker.inspect('order');
    const listener = server.client();
    await listener.subscribe('redisson_lock__channel:{RedisLock:order}');
    const heard = gate();
    listener.once('message', () => heard.open());

    const redirected = redirectNext(client, running('release'));
    const released = lock.unlock();
    for (let trips = 0; trips < 4; trips++) await locker.inspect('order');
    await listener.ping();
    expect(listener.listenerCount('message'), 'has yet to hear').to.equal(1);
    client.sendCommand(await redirected);
    await Promise.all([released, heard.opened]);
    await (await waiter).unlock();
  });
});
