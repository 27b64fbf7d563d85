import { once } from 'node:events';
import type { Server } from 'node:http';
import { expect } from 'chai';
import express from 'express';
import type { Cluster, Redis } from 'ioredis';
import request from 'supertest';
import { idempotent } from '../../src/adapters/express/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { begin } from '../stores/contract/unknown-outcome.js';
import { RedisCluster, startOneEndpointCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { describeWithTwemproxy, Twemproxy } from '../support/twemproxy.js';
import { until } from '../support/wait.js';
import { listed, reqlock } from './support.js';

const BODY = 'card 4242';
/** The time left shows as 2h0m from the moment of storing, and for 59 seconds more. */
const retention = 7_259_000;

interface Target {
  redis: Redis | Cluster;
  flags: string[];
  stop(): Promise<void>;
}

function byUrl(server: RedisServer | Twemproxy): Target {
  return { redis: server.client(), flags: ['--redis', server.url], stop: () => server.stop() };
}

async function without(command: string) {
  const server = await RedisServer.start();
  const target = byUrl(server);
  await target.redis.acl('SETUSER', 'ops', 'on', '>secret', '~*', '&*', '+@all', `-${command}`);
  return { ...target, flags: ['--redis', server.url.replace('//', '//ops:secret@')] };
}

async function startCluster(): Promise<Target> {
  const cluster = await RedisCluster.start();
  const flags = ['--redis', cluster.nodes[0]!.url, '--cluster'];
  return { redis: cluster.client(), flags, stop: () => cluster.stop() };
}

/** `whyNoList` is what `list` says where it cannot work. */
const targets: { title: string; start(): Promise<Target>; whyNoList?: RegExp }[] = [
  { title: 'one server', start: async () => byUrl(await RedisServer.start()) },
  { title: 'a Cluster', start: startCluster },
  {
    title: 'a Cluster with one endpoint',
    start: async () => byUrl(await startOneEndpointCluster()),
    whyNoList: /Add --cluster/,
  },
  {
    title: 'twemproxy',
    start: async () => byUrl(await Twemproxy.start()),
    whyNoList: /list needs INFO, which a proxy .* show and release work without it/,
  },
  {
    title: 'a server without SCAN',
    start: async () => byUrl(await RedisServer.start({ config: ['rename-command SCAN ""'] })),
    whyNoList: /list needs SCAN, .* unknown command/,
  },
  { title: 'a user without INFO', start: () => without('info'), whyNoList: /needs INFO, .*NOPERM/ },
];

for (const { title, start, whyNoList } of targets) {
  const suite = title === 'twemproxy' ? describeWithTwemproxy : describeWithRedis;
  suite(`records and locks in the reqlock command, with ${title}`, () => {
    let target: Target;
    let locker: Locker;
    let server: Server;
    let runs = 0;
    let mayAnswer: Promise<unknown> | undefined;

    async function command(...args: string[]) {
      const report = await reqlock(...args, ...target.flags);
      expect(JSON.stringify(report)).not.to.include(BODY);
      return report;
    }
    const inShop = (...args: string[]) => command(...args, '--sys-code', 'shop');
    const json = async (...args: string[]) => JSON.parse((await inShop(...args, '--json')).output!);
    const pay = (user: string, key: string) =>
      request(server).post('/pay').set({ user, 'Idempotency-Key': key });

    before(async () => {
      target = await start();
      locker = createLocker({ redis: target.redis, sysCode: 'shop', instance: 'web-3' });
      locker.on('lost', () => {});
      const app = express().post(
        '/pay',
        idempotent(locker, { scope: '<headers.user>', retention }),
      );
      app.post('/pay', async (req, res) => {
        runs++;
        await mayAnswer;
        res.status(201).send(BODY);
      });
      await once((server = app.listen(0, '127.0.0.1')), 'listening');
    });
    after(async () => {
      server.close();
      await locker.close({ drainMs: 0 });
      await target.stop();
    });

    it("shows a record by its scope and the client's key, and never its body", async () => {
      await pay('7', 'shown');
      const { exitCode, output } = await inShop('show', 'shown', '--scope', '7');
      expect(exitCode).to.equal(0);
      expect(output!.replace(/[\da-f]{64}/, '<hash>').split('\n')).to.eql([
        'key        shown',
        'Redis key  shop:Idempotency:<hash>',
        'kind       record',
        'status     201',
        'size       9 bytes',
        'time left  2h0m',
      ]);
      const entry = await json('show', '"shown"', '--scope', '7');
      expect(entry).to.have.all.keys('key', 'redisKey', 'kind', 'holders', 'remainingMs', 'record');
      expect(entry).to.deep.include({ holders: [], record: { status: 201, size: 9 } });
      const elsewhere = await inShop('show', 'shown', '--scope', '8');
      expect(elsewhere.exitCode).to.equal(1);
      expect(elsewhere.note).to.match(/^No record at shop:Idempotency:/);
    });

    it('forgets the record of one scope, whose retry then runs again', async () => {
      await Promise.all([pay('7', 'twice'), pay('8', 'twice')]);
      expect(await inShop('release', 'twice', '--scope', '7')).to.eql({
        exitCode: 0,
        output: 'Forgot the record of twice. A retry will run the work again.',
      });
      const before = runs;
      expect((await pay('8', 'twice')).headers['idempotent-replayed']).to.equal('true');
      expect((await pay('7', 'twice')).status).to.equal(201);
      expect(runs).to.equal(before + 1);
    });

    it('forgets a record by the key that the replayed event logs, with no flag', async () => {
      await pay('7', 'logged');
      const [[{ keys }]] = await Promise.all([once(locker, 'replayed'), pay('7', 'logged')]);
      const { output } = await command('release', keys[0], '--json');
      expect(JSON.parse(output!)).to.eql({ key: keys[0], released: true, forgotten: true });
      expect(await target.redis.exists(keys[0])).to.equal(0);
    });

    it('shows who is running the first request', async () => {
      let answer!: (value?: unknown) => void;
      mayAnswer = new Promise((resolve) => (answer = resolve));
      const before = runs;
      const response = pay('7', 'running').then();
      await until(() => runs > before);
      const entry = await json('show', 'running', '--scope', '7').finally(answer);
      expect(entry).to.have.nested.property('holders[0].instance', 'web-3');
      expect(entry).not.to.have.property('record');
      await response;
    });

    it('shows and forgets the record of runOnce', async () => {
      const key = ['once:settle', '--namespace', 'Idempotency'];
      await locker.runOnce('settle', () => BODY);
      expect((await json('show', ...key)).record).to.eql({ status: null, size: 11 });
      expect(await inShop('release', ...key)).to.include({ exitCode: 0 });
      expect(await locker.runOnce('settle', () => 2)).to.eql({ outcome: 'ran', result: 2 });
    });

    it('shows, lists and forgets an unknown outcome', async () => {
      const key = ['once:job', '--namespace', 'Idempotency'];
      await (await begin(locker, { unknownMs: retention })).release({ leavesUnknown: true });
      const { output } = await inShop('show', ...key);
      expect(output).to.match(/^kind +unknown-outcome\ntime left +2h0m\nbegun by .*@web-3\n/m);
      expect(output).to.match(/^begun at +\d{4}-/m);
      if (!whyNoList) {
        const list = await inShop('list', ...key);
        expect(list.output).to.match(/^once:job +unknown-outcome +2h0m +\(begun by web-3\)$/m);
      }
      expect(await inShop('release', ...key)).to.eql({
        exitCode: 0,
        output: 'Forgot the unknown outcome of once:job. A retry will run the work again.',
      });
      expect(await locker.runOnce('job', () => 2)).to.eql({ outcome: 'ran', result: 2 });
    });

    it('shows and releases every kind of lock by the key in its error', async () => {
      const kinds = [{}, { fencing: true }, { mode: 'read' }, { mode: 'write' }, { permits: 2 }];
      for (const [n, kind] of kinds.entries()) {
        await locker.lock(`order:${n}`, kind as object);
        const error = await locker.lock(`order:${n}`, { name: 'pay' }).catch((busy) => busy);
        expect([error.lockName, error.keys]).to.eql(['pay', [`shop:RedisLock:order:${n}`]]);
        expect((await command('show', error.keys[0])).output).to.include('instance   web-3');
        expect(await command('release', error.keys[0])).to.include({ exitCode: 0 });
        expect(await command('show', error.keys[0])).to.include({ exitCode: 1 });
      }
    });

    if (whyNoList) {
      it('says why it cannot list', async () => {
        const { exitCode, output, note } = await inShop('list', '--json');
        expect([exitCode, output]).to.eql([3, undefined]);
        expect(note).to.match(whyNoList);
      });
    } else {
      it('lists records with their status and size', async () => {
        await pay('7', 'listed');
        await locker.runOnce('listed', () => BODY, { retention });
        const flags = ['--sys-code', 'shop', '--namespace', 'Idempotency'];
        const { output } = await command('list', ...flags);
        expect(output).to.match(/^[\da-f]{64} +record +2h0m +\(status 201, 9 bytes\)$/m);
        expect(output).to.match(/^once:listed +record +2h0m +\(11 bytes\)$/m);
        expect(await listed('--sys-code', 'shop', ...target.flags)).to.eql([]);
      });
    }
  });
}
