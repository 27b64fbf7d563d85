import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { useEveryKind } from '../faults/kinds.js';
import { contract } from '../stores/contract/suite.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { RELEASED_ACL } from '../support/released.js';
import { startReplica } from '../support/sentinel.js';
import { SIGN_OF_LIFE } from '../support/stored.js';
import { denials, grant, SHOP, urlOfUser, USER } from './acl.js';
import { exerciseEveryKind, useLockers } from './shared.js';

/** This user can give no sign of life, so its dead holders keep their leases. */
async function denialsOfLocks(admins: Redis[]) {
  const denied = await denials(admins);
  return denied.filter((object) => !object!.startsWith(SIGN_OF_LIFE) && object !== 'pubsub|numsub');
}

describeWithRedis("the released manual's ACL user, with the new code", () => {
  const open = useLockers();

  it('is denied nothing that locks need on one server', async () => {
    const server = await RedisServer.start();
    const replica = await startReplica(server);
    try {
      const admin = server.client();
      await grant(admin, RELEASED_ACL[0]);
      const [url, client] = [open(urlOfUser(server), SHOP), open(server.client(USER), SHOP)];
      await exerciseEveryKind(url, client, [admin]);
      await exerciseEveryKind(client, url, [admin]);
      await useEveryKind(url, 'a{b}c', { minReplicas: 1 });
      expect(await denialsOfLocks([admin])).to.deep.equal([]);
    } finally {
      await Promise.all([replica.stop(), server.stop()]);
    }
  });

  it('is denied nothing that locks need in a Cluster that migrates a slot', async () => {
    const cluster = await RedisCluster.start();
    try {
      const admins = cluster.nodes.map((node) => node.client());
      for (const admin of admins) await grant(admin, ...RELEASED_ACL);
      const locker = open(cluster.client({ redisOptions: USER }), SHOP);
      await exerciseEveryKind(locker, open(cluster.client(), SHOP), admins);
      await cluster.migrateSlotOf('shop:RedisLock:order', () => locker.withLock('order', () => {}));
      expect(await denialsOfLocks(admins)).to.deep.equal([]);
    } finally {
      await cluster.stop();
    }
  });

  describe('keeps the store contract', () => {
    let server: RedisServer;
    before(async () => {
      server = await RedisServer.start();
      // The contract has a sysCode for each test, so the user keeps its commands and gets all keys.
      await grant(server.client(), RELEASED_ACL[0], 'ACL SETUSER reqlock ~*');
    });
    after(async () => {
      const denied = await denialsOfLocks([server.client()]).finally(() => server.stop());
      expect(denied).to.deep.equal([]);
    });
    contract(() => [{ redis: urlOfUser(server) }, { redis: urlOfUser(server) }]);
  });
});
