import { expectToProceed } from '../faults/proceed.js';
import { RedisCluster, startOneEndpointCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { describeWithTwemproxy, Twemproxy } from '../support/twemproxy.js';
import { until } from '../support/wait.js';
import { IOREDIS, useLockers } from './shared.js';

describeWithRedis("onUnavailable 'proceed' while Redis answers CLUSTERDOWN", () => {
  const open = useLockers();

  it('applies to one endpoint', async () => {
    const server = await startOneEndpointCluster();
    try {
      await server.client().cluster('FLUSHSLOTS');
      await expectToProceed(open(server.url));
    } finally {
      await server.stop();
    }
  });

  it('applies to the Cluster client of each ioredis', async () => {
    const cluster = await RedisCluster.start();
    try {
      const options = { retryDelayOnClusterDown: 1 };
      const lockers = IOREDIS.map(({ ClusterClient }) =>
        open(cluster.client(options, ClusterClient)),
      );
      for (const locker of lockers) await until(async () => !(await locker.inspect('order')));
      for (const node of cluster.nodes) await node.client().cluster('DELSLOTS', 0);
      for (const node of cluster.nodes) {
        const admin = node.client();
        await until(async () => (await admin.cluster('INFO')).includes('cluster_state:fail'));
      }
      for (const locker of lockers) await expectToProceed(locker);
    } finally {
      await cluster.stop();
    }
  });
});

describeWithTwemproxy("onUnavailable 'proceed' behind a proxy", () => {
  const open = useLockers();

  it('applies when the proxy has lost its servers', async () => {
    const proxy = await Twemproxy.start();
    try {
      await Promise.all(proxy.nodes.map((server) => server.kill()));
      await expectToProceed(open(proxy.url));
    } finally {
      await proxy.stop();
    }
  });
});
