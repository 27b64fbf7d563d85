import { expect } from 'chai';
import { RedisCluster } from '../support/cluster.js';
import { RedisServer } from '../support/redis-server.js';
import { manualsUserWorks } from './acl.js';
import { servesEveryKind, useEndpoint } from './endpoint.js';
import { exerciseRunOnce } from './records.js';
import { exerciseEveryKind, useLockers } from './shared.js';
import { expectExclusionWhile, PERSISTENT } from './workload.js';

/** Call in a suite. What every supported server must do. Its INFO must match `version`. */
export function isSupported(binary: string, version: RegExp) {
  const started = useEndpoint(() => RedisServer.start({ binary }));
  const open = useLockers();

  it('is the server that its name says', async () => {
    expect(await started.admins[0]!.info('server')).to.match(version);
  });

  servesEveryKind(started);

  it('serves every kind as a Cluster, also while a slot migrates', async () => {
    const cluster = await RedisCluster.start({ binary });
    try {
      const admins = cluster.nodes.map((node) => node.client());
      const connect = () => open(cluster.client(PERSISTENT), { redisTimeout: 10_000 });
      const lockers = [connect(), connect()];
      await exerciseEveryKind(lockers[0]!, lockers[1]!, admins);
      await exerciseRunOnce(lockers, admins);
      await expectExclusionWhile(lockers, '{hot}', (progress) =>
        cluster.migrateSlotOf('{hot}', () => progress('plain')),
      );
    } finally {
      await cluster.stop();
    }
  });

  describe("the manual's ACL user", () => manualsUserWorks(binary));
  return started;
}
