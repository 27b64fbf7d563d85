import { expect } from 'chai';
import {
  everyKind,
  finishAll,
  hold,
  holdEveryKind,
  lockKeys,
  useEveryKind,
} from '../faults/kinds.js';
import { within } from '../faults/stopwatch.js';
import type { Locker } from '../../src/index.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { startReplica } from '../support/sentinel.js';
import { rejection, until } from '../support/wait.js';
import { IOREDIS, untilListening, untilNoLocks, useLockers } from './shared.js';

const redisTimeout = 1000;
const ONE = { minReplicas: 1 };

async function expectShortfall(locker: Locker, stem: string, minReplicas: number) {
  const attempts = () => everyKind((kind) => rejection(hold(locker, kind, stem, { minReplicas })));
  for (const { code, cause } of await within(redisTimeout + 50, attempts)) {
    expect(code).to.equal('LOCK_UNAVAILABLE');
    // The cut-off for several keys may come first.
    expect(cause.message).to.match(/^Fewer than \d replicas|for every key/);
  }
}

describeWithRedis('minReplicas', () => {
  const open = useLockers();
  let master: RedisServer;
  let replica: RedisServer;
  before(async () => {
    master = await RedisServer.start();
    replica = await startReplica(master);
  });
  afterEach(() => replica.thaw());
  after(() => Promise.all([master.stop(), replica.stop()]));

  it('refuses a nested call that asks for more replicas than its outer lock', async () => {
    const locker = open(master.url, { redisTimeout });
    const owner = await locker.lock('nested');
    const { code, cause } = await rejection(locker.lock('nested', { ...ONE, owner }));
    expect([code, await owner.unlock()]).to.deep.equal(['LOCK_UNAVAILABLE', true]);
    expect(cause.message).to.contain('outer lock');
  });

  const untilInWait = (admin = master.client()) =>
    until(async () => /flags=b .*cmd=wait/.test(String(await admin.client('LIST'))));

  for (const { version, Client } of [...IOREDIS, { version: 'a URL', Client: undefined }]) {
    const connect = () => open(Client ? master.client({}, Client) : master.url, { redisTimeout });

    it(`grants only once the replica has the lock, on ${version}`, async () => {
      const locker = connect();
      let grants = 0;
      locker.on('acquired', () => grants++);
      replica.freeze();
      const granted = holdEveryKind(locker, 'met', ONE);
      await untilInWait();
      expect(grants).to.equal(0);
      replica.thaw();
      const holders = await granted;
      expect(await lockKeys(replica.client())).to.have.members(await lockKeys(master.client()));
      await finishAll(holders);
      await untilNoLocks([master.client()]);
    });

    it(`undoes a shortfall, which stalls no other lock, on ${version}`, async () => {
      const locker = connect();
      await useEveryKind(locker, 'open-connections', ONE);
      const short = expectShortfall(locker, 'short', 2);
      await untilInWait();
      const others = () =>
        Promise.all([useEveryKind(locker, 'free'), useEveryKind(locker, 'met', ONE)]);
      await within(redisTimeout / 4, others);
      await short;
      await untilNoLocks([master.client()]);
    });
  }

  it('applies to a local hand-off too', async () => {
    const locker = open(master.url, { redisTimeout });
    const first = await locker.lock('hot', ONE);
    const waiter = rejection(locker.lock('hot', { ...ONE, timeOut: 10_000 }));
    await untilListening([master.client()], 1);
    replica.freeze();
    expect(await first.unlock()).to.be.true;
    expect((await waiter).code).to.equal('LOCK_UNAVAILABLE');
    await untilNoLocks([master.client()]);
  });

  it("counts the replicas of each key's own master in a Cluster", async () => {
    const cluster = await RedisCluster.start();
    try {
      expect(cluster.indexOf('{c}')).to.not.equal(cluster.indexOf('{b}'));
      await cluster.addReplica(cluster.indexOf('{c}'));
      for (const { ClusterClient } of IOREDIS) {
        // With this setting ioredis 5 does not know the master of the slot of {c}.
        const client = cluster.client({ redisOptions: { stringNumbers: true } }, ClusterClient);
        const locker = open(client, { redisTimeout });
        await Promise.all([useEveryKind(locker, '{c}', ONE), expectShortfall(locker, '{b}', 1)]);
        await untilNoLocks(cluster.nodes.map((node) => node.client()));
      }
    } finally {
      await cluster.stop();
    }
  });
});
