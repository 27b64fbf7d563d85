import { Agent } from 'node:http';
import { Readable } from 'node:stream';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import type { LockerOptions } from '../../src/index.js';
import type { Handler } from '../http/support/frameworks.js';
import { onEachFramework, paused, type Site, type Suite } from '../http/support/site.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { storedKeys } from '../support/stored.js';
import { aborted, until } from '../support/wait.js';
import { createOrder, expectReplayOf, inspectKey, post, serveOrders } from './support.js';
import { untilRecorded, verdict, verdicts } from './support.js';

const ENDINGS: Record<string, Handler> = {
  body: ({ reply }) => reply(),
  stream: ({ stream }) => void stream(Readable.from(['a', 'b'])),
  'length-before-end': ({ raw }) => {
    const res = raw().setHeader('Content-Length', 2);
    res.write('ab', () => setTimeout(() => res.end(), 5));
  },
  'not-kept': ({ reply }) => reply({}, 429),
};

describeWithRedis('idempotent on Redis', () => {
  let server: RedisServer;
  let admin: Redis;
  const agent = new Agent({ keepAlive: true });

  before(async () => {
    admin = (server = await RedisServer.start()).client();
    await admin.config('SET', 'slowlog-log-slower-than', '0');
  });
  beforeEach(() => admin.flushall());
  after(() => (agent.destroy(), server.stop()));

  /** The commands that clients sent during `work`, without those that scripts called. */
  async function commandsOf(work: () => Promise<unknown>) {
    await admin.slowlog('RESET');
    await work();
    const log = (await admin.slowlog('GET', 128)) as [number, number, number, string[], string][];
    // A locker's sign of life is sent by the clock, and not for a request.
    const isSignOfLife = (args: string[]) => /^ping$|reqlock:process:/i.test(args.join(' '));
    const sent = log.filter(
      ([, , , args, from]) => from.startsWith(server.host) && !isSignOfLife(args),
    );
    return sent.map(([, , , [name]]) => name!.toLowerCase()).filter((name) => name !== 'slowlog');
  }

  onEachFramework('with two instances', (newSite) => {
    const open = (options: LockerOptions = {}) => newSite({ redis: server.url, ...options });

    it('costs two round trips for a first request, and one for a replay', async () => {
      const site = serveOrders(open());
      await verdicts(site, { key: 'warm-up' }, { key: 'warm-up' });
      const first = () => post(site).then(() => site.expectAllReleased(2));
      expect(await commandsOf(first)).to.eql(['evalsha', 'evalsha']);
      expect(await commandsOf(() => post(site))).to.eql(['evalsha']);
    });

    it('never answers 409 to a client that retries the moment it has the response', async () => {
      const sites = [open(), open()].map((site) =>
        serveOrders(site, { remember: 'success' }, (call) =>
          ENDINGS[String(call.query.ending)]!(call),
        ),
      );
      const ports = await Promise.all(sites.map((site) => site.port()));
      for (const ending of Object.keys(ENDINGS)) {
        for (let round = 0; round < 4; round++) {
          const attempt = { key: ending + round, path: `/?ending=${ending}`, agent };
          await post(ports[round % 2]!, attempt);
          const retry = verdict(await post(ports[(round + 1) % 2]!, attempt));
          expect(retry, ending).to.equal(ending === 'not-kept' ? 'ran 429' : 'replayed 200');
        }
      }
    });

    it('stores nothing of the request but hashes', async () => {
      const { handler, entered, resume } = paused(({ reply }) => reply({ id: 1 }));
      const site = serveOrders(open(), { scope: '<query.user>' }, handler);
      const answer = post(site, {
        key: 'secret-key',
        path: '/?user=secret-user',
        headers: { authorization: 'Bearer secret', cookie: 'id=secret' },
        body: { card: 'secret' },
      });
      const stored = async () => {
        const [key, ...others] = await storedKeys(admin);
        expect(others).to.be.empty;
        return JSON.stringify([key, await admin.hgetall(key!)]);
      };
      await entered;
      const whileRunning = await stored();
      resume();
      await answer;
      await site.expectAllReleased();
      expect(whileRunning).to.match(/"Idempotency:[\da-f]{64}".*"fingerprint":"[\da-f]{64}"/);
      expect(whileRunning + (await stored()))
        .to.include('\\"id\\":1')
        .and.not.include('secret');
    });
  });

  const waitsAndFaults: Suite = (newSite) => {
    const open = (options: LockerOptions = {}) => newSite({ redis: server.url, ...options });

    /** Serves orders, and holds the first in its handler until `finish`. */
    async function running(site: Site, options = {}) {
      const { handler, entered, resume } = paused(createOrder(site));
      const answer = post(serveOrders(site, options, handler));
      return { site, lock: (await entered).lock, finish: () => (resume(), answer) };
    }

    it('replays to the waiters of the other instance, and runs none', async () => {
      const { finish } = await running(open());
      const other = serveOrders(open(), { timeOut: 15_000 });
      const waiters = [1, 2, 3].map(() => post(other));
      await other.untilWaiting(3);
      const first = await finish();
      for (const waiter of waiters) expectReplayOf(first, await waiter);
      expect(other.events.acquired).to.be.empty;
    });

    for (const newer of ['holder', 'record']) {
      it(`does not let a holder that lost its lease overwrite a newer ${newer}`, async () => {
        const stale = await running(open());
        await admin.flushall();
        const other = open();
        other.ran.length = 41;
        const fresh = await running(other);
        if (newer === 'record') await fresh.finish();

        expect((await stale.finish()).text).to.equal('{"id":1}');
        await until(() => stale.site.events.lost.length > 0);
        if (newer === 'holder') expect(await verdicts(stale.site, {})).to.eql(['409 LOCK_BUSY']);
        expect((await fresh.finish()).text).to.equal('{"id":42}');
        expectReplayOf(await fresh.finish(), await post(stale.site));
      });
    }

    it('records a request that finishes while its instance shuts down', async () => {
      const { site, finish } = await running(open());
      const closed = site.locker.close();
      expect(await verdicts(site, { key: 'new' })).to.eql(['503 LOCK_CLOSED']);
      const first = await finish();
      await closed;
      expectReplayOf(first, await post(serveOrders(open())));
    });

    it('keeps the key of a request that outlives the shutdown, and then records it', async () => {
      const { site, lock, finish } = await running(open());
      await site.locker.close({ drainMs: 0 });
      expect((await aborted(lock.signal)).code).to.equal('LOCK_LOST');
      const other = serveOrders(open());
      expect(await verdicts(other, {})).to.eql(['409 LOCK_BUSY']);
      const first = await finish();
      await untilRecorded(other);
      expectReplayOf(first, await post(other));
    });

    it('answers 503 if too few replicas confirm, and leaves the key free', async () => {
      const site = serveOrders(open({ redisTimeout: 100 }), { minReplicas: 1 });
      expect(await verdicts(site, {})).to.eql(['503 LOCK_UNAVAILABLE']);
      const other = open();
      await until(async () => !(await inspectKey(other)));
      expect(site.ran).to.be.empty;
    });

    it("answers 503 without Redis, or runs under onUnavailable: 'proceed'", async () => {
      const redis = server.client();
      redis.disconnect();
      const without = (options: object) => serveOrders(open({ redis, redisTimeout: 20 }), options);
      expect(await verdicts(without({}), {})).to.eql(['503 LOCK_UNAVAILABLE']);
      expect(await verdicts(without({ onUnavailable: 'proceed' }), {})).to.eql(['ran 201']);
    });
  };
  // These turn on the store and not on the adapter, so the first two families are enough.
  for (const family of ['express', 'koa'])
    onEachFramework('with waits and faults', waitsAndFaults, family);
});
