import { spawnSync } from 'node:child_process';
import { expect } from 'chai';
import { RedisCluster } from '../support/cluster.js';
import { RedisServer } from '../support/redis-server.js';
import { exerciseEveryKind, useLockers } from './shared.js';
import { expectExclusionWhile } from './workload.js';

const binary = 'valkey-server';
const isInstalled = !spawnSync(binary, ['--version']).error;
if (!isInstalled) console.error(`${binary} is not on PATH, so Valkey is NOT TESTED.`);

(isInstalled ? describe : describe.skip)('Valkey', () => {
  const open = useLockers();

  it('serves every kind', async () => {
    const server = await RedisServer.start({ binary });
    try {
      const admin = server.client();
      expect(await admin.info('server')).to.include('valkey_version');
      await exerciseEveryKind(open(server.url), open(server.client()), [admin]);
    } finally {
      await server.stop();
    }
  });

  it('serves every kind as a Cluster, also while a slot migrates', async () => {
    const cluster = await RedisCluster.start({ binary });
    try {
      const admins = cluster.nodes.map((node) => node.client());
      const lockers = [open(cluster.client()), open(cluster.client())];
      await exerciseEveryKind(lockers[0]!, lockers[1]!, admins);
      await expectExclusionWhile(lockers, '{hot}', (progress) =>
        cluster.migrateSlotOf('{hot}', () => progress('plain')),
      );
    } finally {
      await cluster.stop();
    }
  });
});
