import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { rejection, until } from '../support/wait.js';
import { blockEveryKind, everyKind, finishAll, hold, holdEveryKind } from './kinds.js';
import { expectToProceed } from './proceed.js';
import { itSurvives, REDIS_TIMEOUT, type Rig } from './rig.js';
import { within } from './stopwatch.js';

const OUTAGES: Record<string, (rig: Rig) => Promise<() => unknown>> = {
  killed: async ({ server }) => (await server.kill(), () => server.launch()),
  frozen: async ({ server }) => (server.freeze(), () => server.thaw()),
  'cut off': async ({ proxy }) => (proxy.refuse(), () => proxy.heal()),
};

/** Settles with 'pending' unless the promise does so before anything can come from the network. */
function atOnce<Result>(promise: Promise<Result>) {
  return Promise.race([promise, new Promise((resolve) => setImmediate(resolve, 'pending'))]);
}

describeWithRedis('Redis has been out of reach for redisTimeout', () => {
  for (const [state, start] of Object.entries(OUTAGES)) {
    itSurvives(`${state}: a call fails at once, unless it would wait`, async (rig) => {
      const end = await start(rig);
      const first = rejection(rig.locker.lock('first'));
      expect(await atOnce(first)).to.equal('pending');
      await first;
      await rejection(rig.locker.inspect('any'));

      const refused = everyKind((kind) => rejection(hold(rig.locker, kind, 'new')));
      expect(await atOnce(refused)).to.not.equal('pending');
      for (const { code, cause } of await refused) {
        expect([code, cause.reason]).to.deep.equal(['LOCK_UNAVAILABLE', 'unreachable']);
      }
      const patient = holdEveryKind(rig.locker, 'new', { timeOut: 15_000 });
      await end();
      await finishAll(await patient);
    });
  }
});

describeWithRedis('Redis is slow', () => {
  itSurvives('an answer in more than half of redisTimeout is no outage', async (rig) => {
    rig.proxy.delayMs = 0.3 * REDIS_TIMEOUT;
    for (let call = 0; call < 3; call++)
      await within(REDIS_TIMEOUT, () => rig.locker.inspect('any'));
    rig.proxy.heal();
  });
});

/** Each makes Redis answer every script with its error, and returns the function that ends that. */
const REFUSALS: Record<string, (rig: Rig) => Promise<() => Promise<unknown>>> = {
  async BUSY({ admin, server }) {
    await admin.config('SET', 'lua-time-limit', 1);
    const other = server.client();
    const spin = "local t = redis.call('time')[1] while redis.call('time')[1] - t < 15 do end";
    const script = other.eval(spin, 0).catch(() => {});
    return async () => {
      await admin.script('KILL');
      await script;
      other.disconnect();
    };
  },
  async LOADING({ admin, server }) {
    await admin.mset(Array.from({ length: 3000 }, (_, n) => [`filler${n}`, 'x'.repeat(20)]).flat());
    await admin.config('SET', 'loading-process-events-interval-bytes', 1024);
    await admin.config('SET', 'key-load-delay', 4000);
    const other = server.client();
    const reloaded = other.call('DEBUG', 'RELOAD');
    return async () => {
      await admin.config('SET', 'key-load-delay', 0);
      await reloaded;
      await admin.del(await admin.keys('filler*'));
      other.disconnect();
    };
  },
};

describeWithRedis('Redis cannot serve for the moment', () => {
  for (const [word, start] of Object.entries(REFUSALS)) {
    itSurvives(
      `${word}: waiters ride it out, releases are made up for, and it counts as an outage`,
      async (rig) => {
        const leaving = await holdEveryKind(rig.locker, 'leaving');
        const unblock = await blockEveryKind(rig.rival, 'busy');
        const earlier = await rig.startWaiters('busy');
        const end = await start(rig);
        const reply = () => rig.admin.exists('any').then(String, ({ message }) => message);
        await until(async () => (await reply()).startsWith(word));

        const later = holdEveryKind(rig.locker, 'free', { timeOut: 15_000 });
        await finishAll(leaving);
        for (const { cause } of await rig.expectRefusals('LOCK_UNAVAILABLE', 'new')) {
          expect(cause.reason).to.equal('unreachable');
          expect(cause.cause.message).to.contain(word);
        }
        await expectToProceed(rig.locker);
        await end();
        await unblock();
        await finishAll([...(await earlier.granted), ...(await later)]);
      },
      { alone: true, config: ['enable-debug-command local'] },
    );
  }
});
