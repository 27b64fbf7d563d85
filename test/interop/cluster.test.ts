import { expect } from 'chai';
import type { Redis } from 'ioredis';
import type { Locker } from '../../src/index.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { rejection } from '../support/wait.js';
import { BUILD_TIMEOUT_MS, OLDEST, VERSIONS } from './support/build.js';
import { expectExclusionAndWake, expectTurnsOnHotKey } from './support/cases.js';
import type { JavaClient } from './support/jvm.js';
import { DIRECTIONS, javaSide, nodeSide, type Side } from './support/sides.js';
import { asleep, WAIT_MS, woken } from './support/waking.js';
import { bareLocker, sharedJvm } from './support/world.js';

const ODD_NAMES = ['a{b', 'a{}b', 'a}b'];
const SET_UPS = VERSIONS.flatMap((version) =>
  (version === OLDEST ? [undefined] : ['AUTO', 'OFF']).map((mode) => ({ version, mode })),
);

describeWithRedis('on a Cluster', () => {
  const sides = {} as Record<'node' | 'java', Side>;
  let cluster: RedisCluster;
  let masters: Redis[];
  let locker: Locker;
  const masterOf = (name: string) => masters[cluster.indexOf(name)]!;

  before(async () => {
    cluster = await RedisCluster.start();
    masters = cluster.nodes.map((node) => node.client());
  });
  beforeEach(async () => {
    await Promise.all(masters.map((master) => master.flushall()));
    locker = bareLocker({ redis: cluster.client() });
    sides.node = nodeSide(locker);
  });
  afterEach(() => locker.close({ drainMs: 0 }));
  after(() => cluster.stop());

  it('names with odd braces exclude and wake between two lockers', async () => {
    const second = bareLocker({ redis: cluster.client() });
    for (const name of ODD_NAMES) {
      await expectExclusionAndWake(masterOf(name), [sides.node, nodeSide(second)], name);
    }
    await second.close();
  });

  for (const { version, mode } of SET_UPS) {
    describe(`beside Redisson ${version}${mode ? ` with sharded subscriptions ${mode}` : ''}`, () => {
      let redisson: JavaClient;

      before(async function () {
        this.timeout(BUILD_TIMEOUT_MS);
        const clusterServersConfig = {
          nodeAddresses: cluster.nodes.map(({ url }) => url),
          masterConnectionMinimumIdleSize: 2,
          slaveConnectionMinimumIdleSize: 2,
          shardedSubscriptionMode: mode,
        };
        redisson = await (await sharedJvm(version)).connect({ clusterServersConfig });
        sides.java = javaSide(redisson);
      });
      after(() => redisson.disconnect());

      it(`Java listens for ${mode === 'AUTO' ? 'sharded' : 'classic'} messages`, async () => {
        const held = await sides.node.tryLock('a');
        const wait = () => sides.java.tryLock('a', { waitMs: WAIT_MS });
        const waiter = await asleep(masterOf('a'), wait);
        const sharded = await masterOf('a').call('PUBSUB', 'SHARDCHANNELS', '*{a}');
        await woken(waiter, () => held!.unlock());
        expect(sharded).to.deep.equal(mode === 'AUTO' ? ['redisson_lock__channel:{a}'] : []);
      });

      for (const [holder, other] of DIRECTIONS) {
        for (const kind of ['plain', 'write'] as const) {
          it(`a ${kind} lock of ${holder} excludes and wakes ${other} on every master`, async () => {
            for (const [index, master] of masters.entries()) {
              const name = cluster.nameOn(index, `${holder}-${kind}-`);
              await expectExclusionAndWake(master, [sides[holder], sides[other]], name, { kind });
            }
          });
        }

        it(`several keys of ${holder}, one on each master, refuse ${other}`, async () => {
          const names = masters.map((_, index) => cluster.nameOn(index, 'member-'));
          const held = await sides[holder].tryLock(names, { kind: 'multi' });
          for (const name of names) expect(await sides[other].tryLock(name)).to.equal(null);
          await held!.unlock();
          expect(await sides[other].tryLock(names, { kind: 'multi' })).to.not.equal(null);
        });
      }

      it('Java gets its turn on a key that Node keeps hot with hand-offs', async function () {
        this.timeout(5 * WAIT_MS);
        await expectTurnsOnHotKey(locker, sides.java, 'hot');
      });

      for (const name of ODD_NAMES) {
        it(`Java takes ${name} and cannot release it, but forceUnlock can`, async () => {
          const thread = redisson.newThread();
          expect(await thread.tryLock(name)).to.equal(true);
          expect((await rejection(thread.unlock(name))).message).to.include('CROSSSLOT');
          expect(await sides.node.tryLock(name)).to.equal(null);
          expect(await locker.forceUnlock(name)).to.equal(true);
        });
      }
    });
  }
});
