import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { blockEveryKind, finishAll, holdEveryKind, KINDS, useEveryKind } from '../faults/kinds.js';
import { within } from '../faults/stopwatch.js';
import { RedisCluster } from '../support/cluster.js';
import { RedisServer } from '../support/redis-server.js';
import { buildReleased, describeWithReleased, type StoredFormat } from '../support/released.js';
import { aborted, rejection, until } from '../support/wait.js';
import { SHOP } from './acl.js';
import { recordsAcrossVersions } from './released-records.js';
import { exerciseEveryKind, untilListening, untilNoLocks } from './shared.js';
import { expectExclusionWhile } from './workload.js';

type Version = 'released' | 'new';

const TOPOLOGIES = { 'one server': RedisServer, 'a Cluster': RedisCluster };
/** With this many holders, the new version notes in Redis when it will next sweep them. */
const CROWD = 24;
const PAIRS: [Version, Version][] = [
  ['released', 'new'],
  ['new', 'released'],
];

describeWithReleased(1, 'format 1 and the new version, side by side', () => sideBySide(1));
describeWithReleased(2, 'format 2 and the new version, side by side', () => sideBySide(2));

function sideBySide(format: StoredFormat) {
  let released: Awaited<ReturnType<typeof buildReleased>>;
  const lockers: Locker[] = [];
  before(async function () {
    this.timeout(60_000);
    released = await buildReleased(format);
  });
  afterEach(() => Promise.all(lockers.splice(0).map((locker) => locker.close({ drainMs: 0 }))));
  after(() => released?.remove());

  function open(version: Version, redis: LockerOptions['redis'], options: LockerOptions = {}) {
    const locker: Locker =
      version === 'new'
        ? createLocker({ redis, instance: 'web-3', ...SHOP, ...options })
        : released.createLocker({ redis, ...SHOP, ...options });
    lockers.push(locker);
    return locker.on('lost', () => {}).on('unavailable', () => {});
  }

  for (const [name, Topology] of Object.entries(TOPOLOGIES)) {
    describe(`on ${name}`, () => {
      let topology: RedisServer | RedisCluster;
      let admins: Redis[];
      before(async () => {
        topology = await Topology.start();
        admins = ('nodes' in topology ? topology.nodes : [topology]).map((node) => node.client());
      });
      afterEach(() => Promise.all(admins.map((admin) => admin.flushall())));
      after(() => topology.stop());
      const connect = (version: Version, options?: LockerOptions) =>
        open(version, topology.client(), options);

      it('keep every kind exclusive under contention', () =>
        expectExclusionWhile([connect('released'), connect('new')], 'hot', async (progress) => {
          for (let turn = 0; turn < 10; turn++) for (const { name } of KINDS) await progress(name);
        }));

      if (format === 2) recordsAcrossVersions(connect);

      if (format === 1)
        it('the released one never deletes a record', async () => {
          const [released, current] = [connect('released'), connect('new')];
          await current.runOnce('job', () => 7);
          const records = { namespace: 'Idempotency' };
          expect(await released.forceUnlock('once:job', records)).to.be.false;
          expect(await released.tryLock('once:job', records)).to.equal(null);
          expect(await current.runOnce('job', () => 8)).to.include({ result: 7 });
        });

      for (const [first, second] of PAIRS) {
        it(`the ${second} one is refused by, and waits for, the ${first} one`, () =>
          exerciseEveryKind(connect(second), connect(first), admins));

        it(`a release by the ${first} one wakes the ${second} one, for every kind`, async () => {
          const [holder, waiter] = [connect(first), connect(second)];
          await useEveryKind(waiter, 'load-scripts');
          const unblock = await blockEveryKind(holder, 'busy');
          // A waiter that is not woken looks again a second after it subscribed.
          const holders = await within(900, async () => {
            const waiting = holdEveryKind(waiter, 'busy', { timeOut: 10_000 });
            await untilListening(admins, KINDS.length);
            // After these, the look that the subscription caused is over.
            for (let trip = 0; trip < 4; trip++) await Promise.all(admins.map((a) => a.ping()));
            await unblock();
            return waiting;
          });
          await finishAll(holders);
        });

        it(`the ${second} one sees and frees the ${first} one's locks, which is told`, async () => {
          const [holder, operator] = [connect(first, { watchdogTimeout: 600 }), connect(second)];
          const holders = await holdEveryKind(holder, 'stuck', { expireTime: -1 });
          for (const { lock } of holders) {
            for (const key of lock.keys.map((key) => key.replace('shop:RedisLock:', ''))) {
              const owners = async (locker: Locker) =>
                (await locker.inspect(key))?.holders.map(({ owner }) => owner);
              expect(await owners(operator))
                .to.deep.equal(await owners(holder))
                .and.have.length(1);
              expect(await operator.forceUnlock(key)).to.be.true;
            }
          }
          for (const { lock } of holders) await aborted(lock.signal);
          await finishAll(holders);
          await untilNoLocks(admins);
        });

        it(`the ${second} one sits out a cooldown of the ${first} one`, async () => {
          const [winner, late] = [connect(first), connect(second)];
          for (const kind of [{}, { fencing: true }, { mode: 'write' as const }]) {
            await winner.withLock('coupon', () => {}, { ...kind, cooldown: 90_000 });
            const { headers } = await rejection(late.lock('coupon', kind));
            expect(Number(headers['Retry-After'])).to.be.within(80, 90);
            expect(await late.inspect('coupon')).to.include({ kind: 'cooldown' });
            expect(await late.forceUnlock('coupon')).to.be.true;
          }
        });

        for (const [shared, rival] of [
          [{ mode: 'read' }, { mode: 'write' }],
          [{ permits: 3 }, { permits: 1 }],
        ] as const) {
          const kind = JSON.stringify(shared);

          it(`the ${first} one's ${kind} outlives the ${second} one's beside it`, async () => {
            const [stays, leaves] = [connect(first), connect(second)];
            const long = await stays.lock('k', { ...shared, expireTime: 60_000 });
            const expired = await leaves.lock('k', { ...shared, expireTime: 100 });
            await aborted(expired.signal);
            await until(async () => (await stays.inspect('k'))!.holders.length === 1);
            const short = await leaves.lock('k', { ...shared, expireTime: 5000 });
            await short.extend(6000);
            expect(await short.unlock()).to.be.true;
            expect((await leaves.inspect('k'))!.remainingMs).to.be.within(50_000, 60_000);
            expect(await leaves.tryLock('k', rival)).to.equal(null);
            expect(await long.unlock()).to.be.true;
            await untilNoLocks(admins);
          });

          it(`a crowd of ${kind} from both is counted right, the ${first} one last`, async () => {
            const lockers = [connect(first), connect(second)];
            const terms = 'permits' in shared ? { permits: CROWD } : shared;
            const locks = [];
            while (locks.length < CROWD)
              locks.push(await lockers[locks.length % 2]!.lock('k', terms));
            for (const lock of locks.toReversed()) {
              const holders = locks.indexOf(lock) + 1;
              const oneTooMany = 'permits' in shared ? { permits: holders } : rival;
              for (const locker of lockers) {
                expect(await locker.tryLock('k', oneTooMany)).to.equal(null);
                expect((await locker.inspect('k'))!.holders).to.have.length(holders);
              }
              expect(await lock.unlock()).to.be.true;
            }
            await untilNoLocks(admins);
          });
        }
      }
    });
  }
}
