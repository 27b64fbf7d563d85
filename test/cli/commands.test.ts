import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import type { Cluster, Redis } from 'ioredis';
import { createLocker, type Locker } from '../../src/index.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { storedKeys } from '../support/stored.js';
import { until } from '../support/wait.js';
import { JAVA_OWNER, listed, listedKeys, plant, plantMany, reqlock } from './support.js';

const PREFIX = 'shop:RedisLock:';
/** LOCKS=100000 runs it at full size. */
const MANY = Number(process.env.LOCKS ?? 6000);

interface Topology {
  redis: Redis | Cluster;
  servers: RedisServer[];
  flags: string[];
  stop(): Promise<void>;
}

const topologies: Record<string, () => Promise<Topology>> = {
  async 'one server'() {
    const server = await RedisServer.start();
    const flags = ['--redis', server.url];
    return { redis: server.client(), servers: [server], flags, stop: () => server.stop() };
  },
  async 'a Cluster'() {
    const cluster = await RedisCluster.start();
    const flags = ['--redis', cluster.nodes[0]!.url, '--cluster'];
    return { redis: cluster.client(), servers: cluster.nodes, flags, stop: () => cluster.stop() };
  },
};

for (const [title, start] of Object.entries(topologies)) {
  describeWithRedis(`the reqlock command on ${title}`, () => {
    let topology: Topology;
    let admins: Redis[];
    let redis: Redis | Cluster;
    let locker: Locker;
    let shop: string[];

    before(async () => {
      topology = await start();
      ({ redis } = topology);
      admins = topology.servers.map((server) => server.client());
      shop = [...topology.flags, '--sys-code', 'shop'];
    });
    beforeEach(() => {
      locker = createLocker({ redis, sysCode: 'shop' }).on('lost', () => {});
    });
    afterEach(async () => {
      await locker.close({ drainMs: 0 });
      await Promise.all(admins.map((admin) => admin.flushall()));
    });
    after(() => topology.stop());

    it("lists every kind of lock, Java's too, and nothing else", async () => {
      await locker.lock('order:1', { expireTime: 60_000, fencing: true });
      await Promise.all([1, 2].map(() => locker.lock('doc:{1}', { mode: 'read' })));
      await locker.lock('doc:2', { mode: 'write' });
      await Promise.all([1, 2].map(() => locker.lock('report', { permits: 3 })));
      await locker.withLock('click', () => {}, { cooldown: 60_000 });
      await redis.hset(`${PREFIX}java`, JAVA_OWNER, 2);
      await redis.set(`${PREFIX}text`, 'x');
      await redis.hset(`${PREFIX}profile`, 'visits', 1);
      await plant(redis, 'other:RedisLock:order:1');

      const entries = await listed(...shop);
      expect(entries.map(({ key, kind, holders }) => [key, kind, holders.length])).to.eql([
        ['click', 'cooldown', 0],
        ['doc:2', 'write', 1],
        ['doc:{1}', 'read', 2],
        ['java', 'plain', 1],
        ['order:1', 'plain', 1],
        ['report', 'permits', 2],
      ]);
      expect(entries[3]).to.eql({
        key: 'java',
        redisKey: `${PREFIX}java`,
        kind: 'plain',
        holders: [{ owner: JAVA_OWNER, count: 2, process: 'unknown' }],
        remainingMs: null,
      });
      expect(entries[4]!.remainingMs).to.be.within(40_000, 60_000);
      expect(await listedKeys('doc:*', ...shop)).to.eql(['doc:2', 'doc:{1}']);
    });

    it('prints a table, and one lock in full', async () => {
      await redis.hset(`${PREFIX}java`, JAVA_OWNER, 2);
      await redis.hset(`${PREFIX}order:42`, JAVA_OWNER, 1);
      await redis.pexpire(`${PREFIX}order:42`, 7_259_000);

      expect((await reqlock('list', ...shop)).output!.split('\n')).to.eql([
        'KEY       KIND   LEASE    HOLDERS',
        `java      plain  forever  ${JAVA_OWNER} x2 (unknown)`,
        `order:42  plain  2h0m     ${JAVA_OWNER} (unknown)`,
      ]);
      expect(await reqlock('show', 'order:42', ...shop)).to.eql({
        exitCode: 0,
        output: [
          'key        order:42',
          'Redis key  shop:RedisLock:order:42',
          'kind       plain',
          'lease      2h0m',
          `holder     ${JAVA_OWNER}`,
          'process    unknown',
        ].join('\n'),
      });
    });

    it('shows which instance holds each kind of lock, and since when', async () => {
      const named = createLocker({ redis, sysCode: 'shop', instance: 'web-3' }).on(
        'lost',
        () => {},
      );
      const kinds = [{}, { fencing: true }, { mode: 'read' }, { mode: 'write' }, { permits: 2 }];
      const before = Date.now();
      for (const [n, kind] of kinds.entries()) await named.lock(`order:${n}`, kind as object);

      const entries = await listed(...shop);
      expect(entries).to.have.length(kinds.length);
      for (const { key, holders } of entries) {
        const { instance, since } = holders[0]!;
        expect(instance).to.equal('web-3');
        expect(since).to.be.within(before, Date.now());
        const { output } = await reqlock('show', key, ...shop);
        expect(output).to.match(
          /\ninstance {3}web-3\nprocess {4}alive\nheld for {3}\d+m?s, since /,
        );
        expect(output).to.include(new Date(since!).toISOString());
      }
      expect((await reqlock('list', ...shop)).output).to.match(/ {2}web-3 for \d+m?s \(alive\)$/);
      for (const { key } of entries) await reqlock('release', key, ...shop);
      expect(await listed(...shop)).to.eql([]);
      await named.close({ drainMs: 0 });
    });

    it('releases a stuck lock, and wakes its waiter with a message', async () => {
      await plant(redis, `${PREFIX}order:1`);
      const messages: string[] = [];
      const listener = topology.servers[0]!.client().on('message', (_, m) => messages.push(m));
      await listener.subscribe(`redisson_lock__channel:{${PREFIX}order:1}`);
      const waiter = locker.lock('order:1', { timeOut: 15_000 });

      const report = await reqlock('release', 'order:1', ...shop);
      expect(report).to.eql({ exitCode: 0, output: 'Released order:1.' });
      await Promise.all([waiter, until(() => messages.length)]);
      expect(messages).to.eql(['0']);
      listener.disconnect();
    });

    it('leaves nothing of a read lock, and takes the key literally', async () => {
      await Promise.all(['*', '*', 'a'].map((key) => locker.lock(key, { mode: 'read' })));
      const { output } = await reqlock('release', '*', '--json', ...shop);
      expect(JSON.parse(output!)).to.eql({ key: '*', released: true });
      const left = (await Promise.all(admins.map((admin) => storedKeys(admin)))).flat();
      expect(left).to.have.length(2);
      for (const name of left) expect(name).to.include(`${PREFIX}a`);
    });

    it('refuses to release what is not a lock', async () => {
      await redis.set('text', 'x');
      await redis.hset('cart', 'apples', 1);
      await redis.rpush('queue', 'job');
      for (const key of ['text', 'cart', 'queue']) {
        const args = [key, '--namespace', '', '--json', ...topology.flags];
        const { exitCode, output, note } = await reqlock('release', ...args);
        expect([exitCode, JSON.parse(output!)]).to.eql([1, { key, released: false }]);
        expect(note).to.include('not a lock');
        const shown = await reqlock('show', ...args);
        expect([shown.exitCode, JSON.parse(shown.output!).kind]).to.eql([1, 'foreign']);
      }
    });

    it('says where it looked for a free key', async () => {
      const note = `No lock at ${PREFIX}order:1.`;
      expect(await reqlock('release', 'order:1', ...shop)).to.include({ exitCode: 1, note });
      const shown = await reqlock('show', 'order:1', '--json', ...shop);
      expect(shown).to.eql({ exitCode: 1, output: 'null', note });
      expect(await reqlock('list', '--json', ...shop)).to.include({ exitCode: 0, output: '[]' });
    });

    it('helps someone who forgot --sys-code', async () => {
      await locker.lock('order:1');
      for (const args of [['list'], ['show', 'order:1'], ['release', 'order:1']]) {
        const { note } = await reqlock(...args, ...topology.flags);
        expect(note).to.include('pass --sys-code').and.include("list --namespace ''");
      }
      expect(await listedKeys('--namespace', '', ...topology.flags)).to.eql([`${PREFIX}order:1`]);
    });

    it('takes glob characters in the sysCode and the namespace literally', async () => {
      await plant(redis, '店*[1]:n?\\:mine');
      await plant(redis, '店铺1:ns:theirs');
      const flags = ['--sys-code', '店*[1]', '--namespace', 'n?\\', ...topology.flags];
      expect(await listedKeys(...flags)).to.eql(['mine']);
      expect(await listedKeys('--sys-code', '*', '--namespace', '*', ...topology.flags)).to.eql([]);
    });

    it('honours the keyPrefix of a URL, as the locker does', async () => {
      await plant(redis, `app:${PREFIX}order:1`);
      const flags = [...shop, '--redis', `${topology.servers[0]!.url}?keyPrefix=app:`];
      expect(await listedKeys(...flags)).to.eql(['order:1']);
      expect(await reqlock('release', 'order:1', ...flags)).to.include({ exitCode: 0 });
    });

    it('prints hostile keys and owners harmlessly, in a form that releases them', async () => {
      const texts = ['\x1b[2J', 'a\nb', 'nul\0', '\x7f\x9b', '\u202egpj', '\u2028', 'a b', '"a b"'];
      const invalid = [[0xff], [0xfe], [0xed, 0xa0, 0x80], [0xe8, 0xae, 0xa2, 0xc3]];
      const keys = [...texts, '\ufffd', '订单🔒', '\u{e0041}', ...invalid].map((key) =>
        Buffer.from(key as string),
      );
      for (const key of keys) {
        const owner = Buffer.concat([Buffer.from(JAVA_OWNER), key]);
        await plant(redis, Buffer.concat([Buffer.from(PREFIX), key]), owner);
      }
      const printable = /^[ -~\ufffd订单🔒]+$/u;

      const { output: json } = await reqlock('list', '--json', ...shop);
      expect(json).to.match(printable);
      expect(await listedKeys(...shop)).to.include.members([...texts, '订单🔒', '\udcff']);
      const rows = (await reqlock('list', ...shop)).output!.split('\n').slice(1);
      expect(rows).to.have.length(keys.length);
      for (const row of rows) {
        expect(row).to.match(printable);
        const printed = row.split('  ')[0]!;
        const { output } = await reqlock('show', printed, ...shop);
        expect(output!.replaceAll('\n', '')).to.match(printable);
        expect(await reqlock('release', printed, ...shop)).to.eql({
          exitCode: 0,
          output: `Released ${printed}.`,
        });
      }
      expect(await listedKeys(...shop)).to.eql([]);
      expect((await reqlock('show', '\x1b[2J', ...shop)).note).to.match(printable);
    });

    it(`lists ${MANY} locks, each once, with SCAN`, async function () {
      this.timeout(120_000);
      const tags = Array.from({ length: 20 }, (_, tag) => `${PREFIX}{${tag}}:`);
      for (const stem of tags) await plantMany(redis as Redis, stem, MANY / tags.length);
      for (const admin of admins) await admin.config('RESETSTAT');

      const keys = await listedKeys(...shop);
      expect([keys.length, new Set(keys).size]).to.eql([MANY, MANY]);
      for (const admin of admins) {
        const commands = await admin.info('commandstats');
        expect(commands).to.include('cmdstat_scan:').and.not.include('cmdstat_keys:');
      }
    });

    it('refuses the wrong topology rather than listing a part', async () => {
      const wrong = redis.isCluster ? topology.flags.slice(0, 2) : [...shop, '--cluster'];
      const { exitCode, note } = await reqlock('list', ...wrong);
      expect(exitCode).to.equal(3);
      expect(note).to.include(redis.isCluster ? 'Add --cluster' : 'Drop --cluster');
    });

    it('never calls a key free because the topology is wrong', async () => {
      const wrong = redis.isCluster ? topology.flags.slice(0, 2) : [...topology.flags, '--cluster'];
      const notes = new Set<string | undefined>();
      for (let n = 0; n < 10; n++) {
        await plant(redis, `shop:Billing:${n}`);
        const { exitCode, note } = await reqlock('show', `shop:Billing:${n}`, ...wrong);
        expect(exitCode).to.be.oneOf([0, 3]);
        notes.add(note?.split('. ').at(-1));
      }
      expect(notes).to.include(redis.isCluster ? 'Add --cluster' : 'Drop --cluster');
    });

    it('fails rather than listing a part when a server refuses', async () => {
      await admins.at(-1)!.acl('SETUSER', 'default', '-scan');
      const { exitCode, output, note } = await reqlock('list', '--json', ...shop);
      await admins.at(-1)!.acl('SETUSER', 'default', '+scan');
      expect([exitCode, output]).to.eql([3, undefined]);
      expect(note)
        .to.include('NOPERM')
        .and.include(`:${topology.servers.at(-1)!.port}`);
    });

    it("logs in to every server, and works as the manual's ACL user", async () => {
      await locker.lock('order:1', { mode: 'read' });
      const documented = readFileSync('docs/redis.md', 'utf8').match(/(?<=^ACL SETUSER \w+ ).*/gm)!;
      const rules = [...documented.join(' ').split(' '), '+scan', '>p@ss/word'];
      for (const admin of admins) await admin.acl('SETUSER', 'ops', ...rules);
      for (const admin of admins) await admin.acl('SETUSER', 'default', 'off');
      const url = topology.servers[0]!.url.replace('//', '//ops:p%40ss%2Fword@');
      const keys = await listedKeys(...shop, '--redis', url).catch(String);
      const report = await reqlock('release', 'order:1', ...shop, '--redis', url);
      for (const admin of admins) await admin.acl('SETUSER', 'default', 'on');
      expect([keys, report]).to.eql([['order:1'], { exitCode: 0, output: 'Released order:1.' }]);
    });
  });
}
