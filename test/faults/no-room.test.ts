import { expect } from 'chai';
import type { Redis } from 'ioredis';
import type { Locker } from '../../src/index.js';
import { begin, RECORD } from '../stores/contract/unknown-outcome.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { collectWarnings } from '../support/warnings.js';
import { IOREDIS, useLockers } from '../topologies/shared.js';

const MIB = 2 ** 20;

describeWithRedis('a result for which there is no room', () => {
  const open = useLockers();
  const warnings = collectWarnings();
  let server: RedisServer;
  let proxy: FaultProxy;
  let admin: Redis;
  beforeEach(async () => {
    server = await RedisServer.start();
    proxy = await FaultProxy.start(server.port);
    admin = server.client();
  });
  afterEach(() => Promise.all([server.stop(), proxy.stop()]));

  const recordOf = (size: number) => ({ ...RECORD, size, data: 'x'.repeat(size) });
  const untilRecorded = (key: string) => until(() => admin.hget(key, 'size'));

  it('is given up past 32 MiB in an outage, and every record is still written', async () => {
    const locker = open(proxy.url, { redisTimeout: 500 });
    const keys = Array.from({ length: 300 }, (_, n) => `job${n}`);
    const works = await Promise.all(keys.map((key) => begin(locker, { key })));
    proxy.refuse();
    await Promise.allSettled(works.map(({ release }) => release({ record: recordOf(200_000) })));
    proxy.heal();
    const sizes = [];
    for (const key of keys) sizes.push(await untilRecorded(key));
    const whole = Math.floor((32 * MIB) / 200_000);
    expect(sizes.toSorted()).to.eql([
      ...Array(300 - whole).fill('-1'),
      ...Array(whole).fill('200000'),
    ]);
    expect(await admin.hget(keys[sizes.indexOf('-1')]!, 'data')).to.equal(RECORD.marker);
    expect(warnings).to.have.length(1);
  });

  const connections: Record<string, () => Locker> = { 'a URL': () => open(proxy.url) };
  for (const { version, Client } of IOREDIS) {
    connections[version] = () => open(server.client({ port: proxy.port }, Client));
  }
  for (const [name, connect] of Object.entries(connections)) {
    for (const limit of ['proto-max-bulk-len', 'client-query-buffer-limit']) {
      it(`is given up past ${limit}, after a few connections, by ${name}`, async () => {
        await admin.config('SET', limit, MIB);
        const work = await begin(connect());
        const before = proxy.accepted;
        await work.release({ record: recordOf(3 * MIB) }).catch(() => {});
        expect(await untilRecorded(work.claim.key)).to.equal('-1');
        expect(proxy.accepted - before).to.be.at.most(3);
        expect(warnings.join()).to.include('does not accept a record of this size');
      });
    }

    it(`is kept whole if only its connection was lost, by ${name}`, async () => {
      const work = await begin(connect());
      proxy.holdRequests();
      const released = work.release({ record: recordOf(3 * MIB) }).catch(() => {});
      proxy.cut();
      proxy.heal();
      await released;
      expect([await untilRecorded(work.claim.key), warnings]).to.eql([`${3 * MIB}`, []]);
    });
  }

  for (const [policy, maxmemory, count] of [
    ['volatile-lru', '1gb', 1],
    ['allkeys-random', '1gb', 1],
    ['noeviction', '1gb', 0],
    ['allkeys-lru', '0', 0],
  ] as const) {
    it(`draws ${count} warnings under the policy ${policy} and maxmemory ${maxmemory}`, async () => {
      await admin.config('SET', 'maxmemory-policy', policy);
      await admin.config('SET', 'maxmemory', maxmemory);
      const locker = open(server.url);
      for (let call = 0; call < 3; call++) await locker.withLock('order', () => {});
      await locker.close();
      expect(warnings.filter((text) => text.includes(policy))).to.have.length(count);
    });
  }
});
