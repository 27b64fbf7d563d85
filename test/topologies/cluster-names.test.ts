import { once } from 'node:events';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { within } from '../faults/stopwatch.js';
import type { RedisCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { rejection, until } from '../support/wait.js';
import {
  expectWokenBy,
  IOREDIS,
  untilListening,
  untilNoLocks,
  useCluster,
  useLockers,
} from './shared.js';

const PREFIX = 'RedisLock:';
const ODD_NAMES = ['a{b', 'a{}b', 'a}b'];
const SYSTEMS = [
  { system: 'classic', subscribe: 'subscribe', publish: 'publish', event: 'message' },
  { system: 'sharded', subscribe: 'ssubscribe', publish: 'spublish', event: 'smessage' },
] as const;

describeWithRedis('keys and channels in a Cluster', () => {
  const open = useLockers();
  let cluster: RedisCluster;
  let admins: Redis[];
  useCluster((started) => ({ cluster, admins } = started));

  const onEveryMaster = (stem: string) =>
    admins.map((master, index) => {
      const name = cluster.nameOn(index, stem, PREFIX);
      const channel = `redisson_lock__channel:{${PREFIX}${name}}`;
      return { master, name, key: PREFIX + name, channel };
    });

  for (const { version, ClusterClient } of IOREDIS) {
    const connect = () => open(cluster.client({}, ClusterClient));

    for (const { system, subscribe, publish, event } of SYSTEMS) {
      it(`sends ${system} messages on every master, on ${version}`, async () => {
        const locker = connect();
        for (const { master, name, channel } of onEveryMaster('sent')) {
          const listener = master.duplicate();
          try {
            await listener[subscribe](channel);
            const [heard] = await Promise.all([
              once(listener, event),
              locker.withLock(name, () => {}),
            ]);
            expect(heard).to.deep.equal([channel, '0']);
          } finally {
            listener.disconnect();
          }
        }
      });

      it(`hears ${system} messages on every master, on ${version}`, async () => {
        const locker = connect();
        for (const { master, name, key, channel } of onEveryMaster('heard')) {
          await expectWokenBy(locker, name, admins, {
            master,
            key,
            publish: () => master[publish](channel, '0'),
          });
          await until(async () => (await master.pubsub('SHARDCHANNELS')).length === 0);
        }
      });
    }

    it(`takes, awaits and releases names with odd braces, on ${version}`, async () => {
      const [locker, rival] = [connect(), connect()];
      for (const name of [...ODD_NAMES, 'a{b}c']) {
        for (const options of [{}, { mode: 'write' }, { permits: 1 }] as const) {
          const held = await rival.lock(name, options);
          const waiter = locker.lock(name, { ...options, timeOut: 10_000 });
          await untilListening(admins, 1);
          expect(await held.unlock()).to.be.true;
          expect(await (await within(800, () => waiter)).unlock()).to.be.true;
          await untilListening(admins, 0);
        }
      }
      await untilNoLocks(admins);
    });

    it(`refuses odd braces where a second key would leave the slot, on ${version}`, async () => {
      const locker = connect();
      for (const options of [{ fencing: true }, { mode: 'read' }] as const) {
        for (const name of ODD_NAMES) {
          const error = await rejection(locker.lock(name, options));
          expect(error).to.include({ code: 'LOCK_KEY_INVALID', status: 400 });
          expect(error.message).to.include('braces');
        }
        expect(await (await locker.lock('a{b}c', options)).unlock()).to.be.true;
      }
      await untilNoLocks(admins);
    });

    it(`takes several keys across masters, all or none, on ${version}`, async () => {
      const [locker, rival] = [connect(), connect()];
      const places = onEveryMaster('account');
      const names = places.map(({ name }) => name);
      const existing = () => Promise.all(places.map(({ master, key }) => master.exists(key)));
      for (const [index, name] of names.entries()) {
        await rival.withLock(name, async () => {
          expect(await locker.tryLock(names)).to.be.null;
          expect(await existing()).to.deep.equal(names.map((_, each) => Number(each === index)));
        });
      }
      await locker.withLock(names, async () => expect(await existing()).to.deep.equal([1, 1, 1]));
      expect(await existing()).to.deep.equal([0, 0, 0]);
    });
  }
});
