import { expect } from 'chai';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { blockEveryKind, finishAll, holdEveryKind, lockKeys } from './kinds.js';
import { BOUND, expectNone, itSurvives, type Rig } from './rig.js';
import { within } from './stopwatch.js';

const WATCHDOG_MS = 3000;
/** Ends after the watchdog's first renewal, and after a waiter's first look by the clock. */
const SHORT_WAIT_MS = 1200;

interface Outage {
  /** Returns the function that ends it. */
  start(rig: Rig): Promise<() => unknown>;
  /** What Redis answers, if it does. */
  reply?: RegExp;
}

function inProxy(fault: (proxy: FaultProxy) => void): Outage {
  return { start: async ({ proxy }) => (fault(proxy), () => proxy.heal()) };
}

async function makeReadOnly({ admin, server }: Rig) {
  // A master that never answers, so that the replica keeps its data.
  const master = await FaultProxy.start(server.port);
  master.refuse();
  await admin.replicaof(master.host, master.port);
  return () => admin.replicaof('NO', 'ONE').then(() => master.stop());
}

const OUTAGES: Record<string, Outage> = {
  'Redis is frozen': { start: async ({ server }) => (server.freeze(), () => server.thaw()) },
  'Redis is out of reach': inProxy((proxy) => proxy.refuse()),
  'replies come late': inProxy((proxy) => proxy.holdReplies()),
  'Redis is out of memory': {
    reply: /^OOM/,
    async start({ admin }) {
      await admin.config('SET', 'maxmemory', 1);
      return () => admin.config('SET', 'maxmemory', 0);
    },
  },
  'Redis is read-only': {
    reply: /^READONLY/,
    start: makeReadOnly,
  },
};

describeWithRedis('a short outage', () => {
  for (const [title, { start, reply }] of Object.entries(OUTAGES)) {
    itSurvives(
      `${title}: calls end in time, holders and waiters carry on, and no orphan stays`,
      async (rig) => {
        const { locker, admin } = rig;
        const leaving = await holdEveryKind(locker, 'leaving');
        const unblock = await blockEveryKind(rig.rival, 'busy');
        const patient = await rig.startWaiters('busy');
        const staying = await holdEveryKind(locker, 'staying', { expireTime: -1 });

        const end = await start(rig);
        try {
          const [errors] = await Promise.all([
            rig.expectRefusals('LOCK_UNAVAILABLE', 'new'),
            rig.expectRefusals('LOCK_UNAVAILABLE', 'new-waiting', { timeOut: 100 }),
            rig.expectRefusals(reply ? 'LOCK_BUSY' : 'LOCK_UNAVAILABLE', 'busy', {
              timeOut: SHORT_WAIT_MS,
            }),
            within(BOUND, () => finishAll(leaving)),
          ]);
          for (const { cause } of errors) {
            expect(cause.reason).to.equal(reply ? 'refused' : 'unreachable');
            if (reply) expect(cause.cause.message).to.match(reply);
          }
        } finally {
          await end();
        }

        for (const key of await lockKeys(admin, '*staying*')) {
          await until(async () => (await admin.pttl(key)) > WATCHDOG_MS - SHORT_WAIT_MS);
        }
        for (const { lock } of staying) expect(lock.signal.aborted).to.be.false;
        await expectNone('orphans', () => lockKeys(admin, '*leaving*'));
        await unblock();
        await finishAll([...staying, ...(await patient.granted)]);
      },
      { locker: { watchdogTimeout: WATCHDOG_MS } },
    );
  }

  itSurvives(
    'READONLY makes the client reconnect, in case the address now leads elsewhere',
    async (rig) => {
      const newestClient = async () =>
        String(await rig.admin.client('LIST'))
          .match(/^id=\d+/gm)!
          .at(-1);
      const before = await newestClient();
      const end = await makeReadOnly(rig);
      try {
        await rejection(rig.locker.lock('order'));
        await rig.recovered();
        expect(await newestClient()).to.not.equal(before);
      } finally {
        await end();
      }
    },
    { client: { reconnectOnError: ({ message }) => message.includes('READONLY') } },
  );

  itSurvives('an outage that is over does not turn a busy answer into a failure', async (rig) => {
    const lock = await rig.rival.lock('busy');
    const waiter = rejection(rig.locker.lock('busy', { timeOut: 1400 }));
    const channel = await until(async () => (await waitedChannels(rig.admin))[0] as string);
    rig.proxy.holdRequests();
    await rig.admin.publish(channel, '0');
    await rig.admin.ping();
    await rejection(rig.locker.inspect('any'));
    rig.proxy.heal();
    expect((await waiter).code).to.equal('LOCK_BUSY');
    await lock.unlock();
  });

  itSurvives('out of memory, holders of every kind can renew', async ({ locker, admin }) => {
    const holders = await holdEveryKind(locker, 'held', { expireTime: 10_000 });
    await admin.config('SET', 'maxmemory', 1);
    // One at a time: in a batch, the first write would lift the limit for the rest.
    for (const { lock } of holders) await lock.extend(60_000);
    for (const key of await lockKeys(admin)) expect(await admin.pttl(key)).to.be.above(50_000);
    for (const holder of holders) await holder.finish();
    await expectNone('keys', () => lockKeys(admin));
    await admin.config('SET', 'maxmemory', 0);
  });

  itSurvives('a release that is retried keeps the rest of its cooldown', async (rig) => {
    const loseRedis = () => (rig.proxy.refuse(), rejection(rig.locker.inspect('any')));
    await rig.locker.withLock('order', loseRedis, { cooldown: 60_000 });
    rig.proxy.heal();
    await until(async () => (await rig.rival.inspect('order'))?.kind === 'cooldown');
    expect((await rig.rival.inspect('order'))?.remainingMs).to.be.within(45_000, 59_600);
    await rig.rival.forceUnlock('order');
  });

  itSurvives(
    'a connection that died without a reset is replaced',
    async (rig) => {
      const holders = await holdEveryKind(rig.locker, 'held');
      rig.proxy.blackhole();
      await within(BOUND, () => finishAll(holders));
      await rig.recovered();
    },
    // The application's client is the application's to watch.
    { client: { socketTimeout: 1000 } },
  );
});

describeWithRedis('Redis unusable from the start', () => {
  itSurvives(
    'down: calls end in time, and work once it is up',
    async (rig) => {
      const [error] = await rig.expectRefusals('LOCK_UNAVAILABLE', 'early');
      expect(error.cause).to.include({ reason: 'unreachable' });
      expect(error.cause.cause).to.include({ code: 'ECONNREFUSED' });
      await rig.server.launch();
    },
    { atStart: ({ server }) => server.kill(), direct: true },
  );

  itSurvives(
    "a wrong password is an error reply, to which onUnavailable 'proceed' does not apply",
    async (rig) => {
      // The client's next attempt comes only after these calls have ended.
      await until(() => rig.admin.acl('LOG').then((log) => (log as unknown[]).length > 0));
      const errors = await rig.expectRefusals('LOCK_UNAVAILABLE', 'early');
      for (const { cause } of [...errors, await rejection(rig.locker.inspect('early'))]) {
        expect(cause.reason).to.equal('refused');
        expect(cause.cause.message).to.match(/^WRONGPASS/);
      }
      await rig.admin.acl('SETUSER', 'default', '>wrong');
    },
    {
      atStart: ({ admin }) => admin.acl('SETUSER', 'default', '>right'),
      password: 'wrong',
      client: { retryStrategy: () => BOUND + 200 },
    },
  );
});
