import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { listedKeys } from '../cli/support.js';
import { blockEveryKind, useEveryKind } from '../faults/kinds.js';
import { RedisCluster } from '../support/cluster.js';
import { FaultProxy } from '../support/proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { startReplica } from '../support/sentinel.js';
import { SIGN_OF_LIFE } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { exerciseRunOnce } from './records.js';
import { exerciseEveryKind, fromAll, IOREDIS, useLockers } from './shared.js';

export const SHOP = { sysCode: 'shop' };
export const USER = { username: 'reqlock', password: 'secret' };

const manual = readFileSync(new URL('../../docs/redis.md', import.meta.url), 'utf8');
export const [BASIC, FOR_RECORDS, FOR_DEAD_HOLDERS, FOR_CLUSTER, FOR_CLUSTER_FROM_7] =
  manual.match(/^ACL SETUSER .*$/gm)!;

export async function grant(admin: Redis, ...lines: (string | undefined)[]) {
  for (const line of lines) await admin.call('ACL', line!.split(' ').slice(1));
}

export function urlOfUser({ host, port }: RedisServer | FaultProxy) {
  return `redis://${USER.username}:${USER.password}@${host}:${port}`;
}

/** Redis logs a denial even where the script or the client passes over it. */
export async function denials(admins: Redis[]) {
  const log = await fromAll(admins, (admin) => admin.acl('LOG') as Promise<string[][]>);
  const denied = log.map((entry) => entry[entry.indexOf('object') + 1]);
  // ioredis's greeting, which an ACL cannot name before Redis 7.2.
  return denied.filter((object) => object !== 'client|setinfo' && object !== 'client');
}

/** Call in a suite. The manual's lines, as they stand there, on one kind of server. */
export function manualsUserWorks(binary: string) {
  const open = useLockers();
  const stops: (() => Promise<void>)[] = [];
  afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));

  async function startServer(...lines: (string | undefined)[]) {
    const server = await RedisServer.start({ binary });
    stops.push(() => server.stop());
    const admin = server.client();
    await grant(admin, ...lines);
    return { server, admin };
  }

  it('is denied nothing that locks need, by URL and by each ioredis', async () => {
    const { server, admin } = await startServer(BASIC, FOR_DEAD_HOLDERS);
    const replica = await startReplica(server, binary);
    stops.push(() => replica.stop());
    const url = open(urlOfUser(server), SHOP);
    for (const { Client } of IOREDIS) {
      const client = open(server.client(USER, Client), SHOP);
      await exerciseEveryKind(client, url, [admin]);
      await exerciseEveryKind(url, client, [admin]);
      await useEveryKind(client, 'a{b}c', { minReplicas: 1 });
    }
    expect(await denials([admin])).to.deep.equal([]);
  });

  it('is denied nothing that the removal of a dead holder needs', async () => {
    const { server, admin } = await startServer(BASIC, FOR_DEAD_HOLDERS);
    const proxy = await FaultProxy.start(server.port);
    stops.push(() => proxy.stop());
    const options = { ...SHOP, watchdogTimeout: 1000 };
    await blockEveryKind(open(urlOfUser(proxy), options), 'dead');
    await until(async () => (await admin.keys(`${SIGN_OF_LIFE}*`)).length > 0);
    proxy.refuse();
    await useEveryKind(open(urlOfUser(server), options), 'dead', { timeOut: 15_000 });
    expect(await denials([admin])).to.deep.equal([]);
  });

  it('is denied nothing that records need, once it has their line', async () => {
    const { server, admin } = await startServer(BASIC, FOR_DEAD_HOLDERS, FOR_RECORDS);
    await exerciseRunOnce(
      [open(urlOfUser(server), SHOP), open(server.client(USER), SHOP)],
      [admin],
    );
    expect(await denials([admin])).to.deep.equal([]);
  });

  it('is denied nothing in a Cluster that migrates a slot, on each ioredis', async () => {
    const cluster = await RedisCluster.start({ binary });
    stops.push(() => cluster.stop());
    const admins = cluster.nodes.map((node) => node.client());
    for (const admin of admins) {
      await grant(admin, BASIC, FOR_DEAD_HOLDERS, FOR_CLUSTER);
      const isOldest = (await admin.info('server')).includes('redis_version:6.');
      if (!isOldest) await grant(admin, FOR_CLUSTER_FROM_7);
    }
    for (const { ClusterClient } of IOREDIS) {
      const locker = open(cluster.client({ redisOptions: USER }, ClusterClient), SHOP);
      await exerciseEveryKind(locker, open(cluster.client(), SHOP), admins);
      await cluster.migrateSlotOf('shop:RedisLock:order', () => locker.withLock('order', () => {}));
    }
    expect(await denials(admins)).to.deep.equal([]);
  });

  it('can use the command once it may scan', async () => {
    const { server, admin } = await startServer(
      BASIC,
      FOR_DEAD_HOLDERS,
      'ACL SETUSER reqlock +scan',
    );
    await open(admin, SHOP).lock('order');
    const keys = await listedKeys('--redis', urlOfUser(server), '--sys-code', 'shop');
    expect(keys).to.deep.equal(['order']);
    expect(await denials([admin])).to.deep.equal([]);
  });

  it('resumes nothing, and reports no outage, for a token that names a denied key', async () => {
    const { server } = await startServer(BASIC, FOR_DEAD_HOLDERS);
    const outages: unknown[] = [];
    const locker = open(urlOfUser(server), SHOP).on('unavailable', (event) => outages.push(event));
    const token = await locker.hold('seat', { expireTime: 60_000 });
    const forged = Buffer.from(token, 'base64url').toString().replace('RedisLock', 'cart');
    expect(await locker.resume(Buffer.from(forged).toString('base64url'))).to.equal(null);
    expect([await (await locker.resume(token))!.unlock(), outages]).to.eql([true, []]);
  });

  it("cannot touch the application's other keys and channels", async () => {
    const { server } = await startServer(BASIC, FOR_DEAD_HOLDERS, FOR_RECORDS);
    const user = server.client(USER);
    expect((await rejection(user.del('shop:cart:1'))).message).to.match(/^NOPERM/);
    expect((await rejection(user.publish('news', ''))).message).to.match(/^NOPERM/);
  });
}
