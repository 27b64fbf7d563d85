import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { RedisCluster } from '../support/cluster.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { cooldown, fencing } from './contract/cooldown-and-fencing.js';
import { everyKind } from './contract/every-kind.js';
import { KINDS, type Instances } from './contract/harness.js';
import { severalKeys } from './contract/several-keys.js';
import { sharedKinds } from './contract/shared-kinds.js';

/** `stores` has one entry where both instances must be the same locker. */
function contract(stores: () => LockerOptions[]) {
  const open: Locker[] = [];
  let applications = 0;
  const instances: Instances = (options) => {
    const sysCode = `app${applications++}`;
    const lockers = stores().map((store) => createLocker({ ...store, sysCode, ...options }));
    open.push(...lockers.map((locker) => locker.on('lost', () => {})));
    return [lockers[0]!, lockers.at(-1)!];
  };
  afterEach(() => Promise.all(open.splice(0).map((locker) => locker.close({ drainMs: 0 }))));

  for (const [name, holder, rival] of KINDS) {
    describe(`a ${name} lock`, () => everyKind(instances, holder, rival));
  }
  describe('shared kinds', () => sharedKinds(instances));
  describe('several keys', () => severalKeys(instances));
  describe('a cooldown', () => cooldown(instances));
  describe('a fencing token', () => fencing(instances));
}

describe('the store contract in memory', () => contract(() => [{ store: 'memory' }]));

for (const [name, Topology] of [
  ['Redis', RedisServer],
  ['Cluster', RedisCluster],
] as const) {
  describeWithRedis(`the store contract on ${name}`, () => {
    let topology: RedisServer | RedisCluster;
    let stores: LockerOptions[];
    before(async () => {
      topology = await Topology.start();
      const clients = [topology.client(), topology.client()];
      await Promise.all(clients.map((client) => client.ping()));
      stores = clients.map((redis) => ({ redis }));
    });
    after(() => topology.stop());
    contract(() => stores);
  });
}
