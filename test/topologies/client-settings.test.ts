import { expect } from 'chai';
import type { Cluster, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { exerciseEveryKind, expectWokenBy, IOREDIS, useLockers } from './shared.js';

type Settings = RedisOptions & ClusterOptions;

const EACH: Record<string, Settings> = {
  keyPrefix: { keyPrefix: 'app:' },
  stringNumbers: { stringNumbers: true },
  lazyConnect: { lazyConnect: true },
  'auto-pipelining': { enableAutoPipelining: true },
  'no offline queue': { enableOfflineQueue: false },
};
const SETTINGS = {
  defaults: {},
  ...EACH,
  'all of these': Object.assign({}, ...Object.values(EACH)),
};

interface Deployment {
  masters: RedisServer[];
  masterOf(key: string): RedisServer;
  client(settings: Settings, ioredis: (typeof IOREDIS)[number]): Redis | Cluster;
  stop(): Promise<void>;
}

const DEPLOYMENTS: Record<string, () => Promise<Deployment>> = {
  async standalone() {
    const server = await RedisServer.start();
    return {
      masters: [server],
      masterOf: () => server,
      client: (settings, { Client }) => server.client(settings, Client),
      stop: () => server.stop(),
    };
  },
  async Cluster() {
    const cluster = await RedisCluster.start();
    return {
      masters: cluster.nodes,
      masterOf: (key) => cluster.nodes[cluster.indexOf(key)]!,
      // ioredis takes some settings from the top level, and others from redisOptions.
      client: (settings, { ClusterClient }) =>
        cluster.client({ ...settings, redisOptions: settings }, ClusterClient),
      stop: () => cluster.stop(),
    };
  },
};

for (const [name, deploy] of Object.entries(DEPLOYMENTS)) {
  describeWithRedis(`the application's client settings, ${name}`, () => {
    const open = useLockers();
    let deployment: Deployment;
    before(async () => (deployment = await deploy()));
    after(() => deployment.stop());

    for (const ioredis of IOREDIS) {
      for (const [title, settings] of Object.entries<Settings>(SETTINGS)) {
        it(`${ioredis.version}, ${title}`, async () => {
          const { keyPrefix = '' } = settings;
          // The rival spells the prefix as a sysCode, so the two meet only if the names are right.
          const sysCode = keyPrefix.slice(0, -1) || undefined;
          const rival = open(deployment.client({}, ioredis), { sysCode });
          const client = deployment.client(settings, ioredis);
          const locker = open(client);
          const admins = deployment.masters.map((master) => master.client());
          await exerciseEveryKind(locker, rival, admins);

          const key = `${keyPrefix}RedisLock:order`;
          const master = deployment.masterOf(key).client();
          const publish = () => master.publish(`redisson_lock__channel:{${key}}`, '0');
          await expectWokenBy(locker, 'order', admins, { master, key, publish });

          await client.set('own', 'value');
          expect(
            await deployment.masterOf(`${keyPrefix}own`).client().del(`${keyPrefix}own`),
          ).to.equal(1);
        });
      }
    }
  });
}
