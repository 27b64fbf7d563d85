import { Agent, get } from 'node:http';
import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { until } from '../support/wait.js';
import type { Handler } from './support/frameworks.js';
import { onEachFramework, paused, type Site } from './support/site.js';

const ROUNDS = 10;
const responses: Record<string, Handler> = {
  '/body': ({ reply }) => reply(),
  '/stream': ({ stream }) => void stream(Readable.from(['a', 'b'])),
  '/length-without-end': ({ raw, res }) => {
    raw().setHeader('Content-Length', 2);
    setImmediate(() => res.write('ab', () => res.end()));
  },
};

describeWithRedis('HTTP on Redis', () => {
  let server: RedisServer;
  let gone: RedisServer;
  let admin: ReturnType<RedisServer['client']>;
  const agent = new Agent({ keepAlive: true });

  before(async () => {
    const config = ['user limited on >secret ~allowed:* &* +@all'];
    [server, gone] = await Promise.all([RedisServer.start({ config }), RedisServer.start()]);
    await gone.kill();
    admin = server.client();
  });
  beforeEach(() => admin.flushall());
  after(async () => {
    agent.destroy();
    await Promise.all([server.stop(), gone.stop()]);
  });

  /** Resolves in the very turn in which the last byte arrives. */
  async function statusOf(site: Site, path: string) {
    const port = await site.port();
    return new Promise((resolve, reject) => {
      get({ host: '127.0.0.1', port, path, agent }, (res) => {
        res.resume().on('end', () => resolve(res.statusCode));
      }).on('error', reject);
    });
  }

  onEachFramework('two instances', (newSite, { handle }) => {
    const twoSites = () =>
      [1, 2].map(() => newSite({ redis: server.url, sysCode: 'shop' })) as [Site, Site];

    it("exclude each other through Redisson's hash", async () => {
      const [first, second] = twoSites();
      const { handler, entered, resume } = paused();
      first.serve(first.lock({ key: 'order:<query.id>' }), handle(handler));
      second.serve(second.lock({ key: 'order:<query.id>' }), second.ok);
      const answer = first.send('/?id={x}:1');
      await entered;
      expect(Object.values(await admin.hgetall('shop:RedisLock:order:{x}:1'))).to.eql(['1']);
      const refused = await second.send('/?id={x}:1');
      expect([refused.status, refused.headers['retry-after']]).to.eql([429, '1']);
      expect(refused.text + JSON.stringify(refused.headers)).not.to.match(/shop|RedisLock|order/);
      resume();
      await answer;
      await until(async () => (await countKeys(admin)) === 0);
    });

    it('give no false 429 to a client that sends again the moment it has a response', async () => {
      const sites = twoSites();
      for (const site of sites) {
        for (const [path, respond] of Object.entries(responses)) {
          site.app.route('get', path, site.lock(), handle(respond));
        }
        site.app.route(
          'get',
          '/wrapped',
          site.lock({}, async ({ reply }) => reply()),
        );
      }
      const refused: string[] = [];
      for (const path of [...Object.keys(responses), '/wrapped']) {
        for (let i = 0; i < ROUNDS * 4; i++) {
          // Each instance is followed by itself and by the other.
          if ((await statusOf(sites[(i >> 1) % 2]!, path)) !== 200) refused.push(`${path} ${i}`);
        }
      }
      expect(refused).to.eql([]);
    });

    for (const [path, respond] of Object.entries(responses)) {
      it(`keep the last bytes of ${path} until Redis has confirmed the release`, async () => {
        const proxy = await FaultProxy.start(server.port);
        const site = newSite({ redis: proxy.url, sysCode: 'shop', redisTimeout: 15_000 });
        const farFromRedis = handle((call) => (proxy.holdReplies(), respond(call)));
        site.app.route('get', path, site.lock(), farFromRedis);
        site.app.route('get', '/unlocked', site.ok);
        try {
          let status: unknown;
          const answer = statusOf(site, path).then((got) => (status = got));
          await until(() => site.events.acquired.length === 1);
          await until(async () => (await admin.exists('shop:RedisLock:k')) === 0);
          // The whole of a later request has passed, so these bytes are not merely slow.
          await site.send('/unlocked', { method: 'get' });
          expect(status).to.be.undefined;
          proxy.heal();
          expect(await answer).to.equal(200);
        } finally {
          await proxy.stop();
        }
      });
    }

    it('send the response although Redis never confirms the release', async () => {
      const proxy = await FaultProxy.start(server.port);
      const site = newSite({ redis: proxy.url, redisTimeout: 300 });
      await site.locker.withLock('connected', () => {});
      site.serve(
        site.lock(),
        handle(({ reply }) => (proxy.blackhole(), reply())),
      );
      try {
        expect(await statusOf(site, '/')).to.equal(200);
        expect(site.events.unavailable).to.have.length(1);
      } finally {
        await proxy.stop();
      }
    });

    it('both know when a cooldown ends', async () => {
      const sites = twoSites();
      for (const site of sites) site.serve(site.lock({ cooldown: 90_000 }), site.ok);
      expect((await sites[0].send()).status).to.equal(200);
      await sites[0].expectAllReleased();
      await admin.pexpire('shop:RedisLock:k', 40_900);
      for (const site of sites) {
        const { status, headers } = await site.send();
        const leftMs = await admin.pttl('shop:RedisLock:k');
        expect(status).to.equal(429);
        expect(Number(headers['retry-after'])).to.be.within(leftMs / 1000, 42);
      }
    });

    it('wake a waiter on the other', async () => {
      const [first, second] = twoSites();
      second.serve(second.lock({ timeOut: 60_000 }), second.ok);
      const held = await first.locker.lock('k');
      const answer = second.send();
      await second.untilWaiting(1);
      await held.unlock();
      expect((await answer).status).to.equal(200);
    });
  });

  onEachFramework('Redis failing', (newSite, { fallback }) => {
    const unreachable = () => newSite({ redis: gone.url, redisTimeout: 30 });
    const UNAVAILABLE = { code: 'LOCK_UNAVAILABLE', errorMsg: 'The lock service is unavailable.' };

    it('is 503 without its address, and not a case for the fallback', async () => {
      const site = unreachable();
      site.serve(site.lock({ fallback: fallback(({ reply }) => reply()), status: 409 }), site.ok);
      const { status, body, headers } = await site.send();
      expect([status, body, headers['retry-after']]).to.eql([503, UNAVAILABLE, '1']);
      expect([site.ran.length, site.events.unavailable.length]).to.eql([0, 1]);
    });

    it("runs the handler unlocked under 'proceed', and says so in an event", async () => {
      const site = unreachable();
      site.serve(site.lock({ onUnavailable: 'proceed' }), site.ok);
      const { status, body } = await site.send();
      expect([status, body, site.events.unavailable.length]).to.eql([200, {}, 1]);
    });

    it("is 503 even under 'proceed' when Redis answers, but too slowly for so many keys", async () => {
      const proxy = await FaultProxy.start(server.port);
      try {
        const site = newSite({ redis: proxy.url, redisTimeout: 200 });
        const key = () => Array.from({ length: 100 }, (_, i) => `sku:${i}`);
        site.serve(site.lock({ key, onUnavailable: 'proceed' }), site.ok);
        await site.locker.inspect('connected');
        proxy.delayMs = 3;
        expect([(await site.send()).status, site.ran]).to.eql([503, []]);
        await until(async () => (await countKeys(admin)) === 0);
      } finally {
        await proxy.stop();
      }
    });

    it("is 503 even under 'proceed' when Redis answers NOPERM", async () => {
      const site = newSite({ redis: server.client({ username: 'limited', password: 'secret' }) });
      site.serve(site.lock({ onUnavailable: 'proceed' }), site.ok);
      const { status, body } = await site.send();
      expect([status, body, site.ran]).to.eql([503, UNAVAILABLE, []]);
      expect(inspect(site.events.unavailable[0]!.error, { depth: 5 })).to.include('NOPERM');
    });
  });
});
