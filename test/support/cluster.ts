import slotOf from 'cluster-key-slot';
import { Cluster, type ClusterOptions, type Redis } from 'ioredis';
import { freePort, RedisServer } from './redis-server.js';
import { untilReplicated } from './sentinel.js';
import { until } from './wait.js';

const SLOTS = 16384;
const MASTERS = 3;
const BUS_OFFSET = 10_000;

interface Options {
  /** Lines of redis.conf for every node. */
  config?: string[];
  binary?: string;
}

async function startNode({ config = [], binary }: Options) {
  const own = ['cluster-enabled yes', 'repl-diskless-sync-delay 0'];
  const server = await RedisServer.start({ binary, config: [...own, ...config], pickPort });
  const admin = server.client();
  return { server, admin, id: await admin.cluster('MYID') };
}

type Member = Awaited<ReturnType<typeof startNode>>;

/** A node also listens on its port plus 10000, and Redis 6.2 has no setting to change that. */
async function pickPort() {
  for (;;) {
    const busPort = await freePort();
    const port = await freePort(busPort - BUS_OFFSET).catch(() => undefined);
    if (port) return port;
  }
}

function meet(admin: Redis, { server }: Member) {
  return admin.call('CLUSTER', 'MEET', server.host, server.port);
}

/** Redis 6.2 has no ADDSLOTSRANGE. */
function addSlots(admin: Redis, first: number, end: number) {
  const slots = Array.from({ length: end - first }, (_, index) => first + index);
  return admin.call('CLUSTER', ['ADDSLOTS', ...slots]);
}

export function untilServing(admin: Redis) {
  return until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));
}

/**
 * A cluster-mode server that owns every slot, as a rented Redis with one endpoint behaves:
 * a plain client can use it, and a script whose keys are in two slots gets CROSSSLOT.
 */
export async function startOneEndpointCluster(options: Options = {}) {
  const { server, admin } = await startNode(options);
  await addSlots(admin, 0, SLOTS);
  await untilServing(admin);
  return server;
}

/** Three real masters on loopback. Redis itself keeps a new master down for two seconds. */
export class RedisCluster {
  readonly nodes: RedisServer[];
  readonly #masters: Member[];
  readonly #replicas: RedisServer[] = [];
  readonly #options: Options;
  readonly #moved = new Map<number, number>();
  readonly #clients: Cluster[] = [];

  private constructor(masters: Member[], options: Options) {
    this.#masters = masters;
    this.#options = options;
    this.nodes = masters.map(({ server }) => server);
  }

  static async start(options: Options = {}) {
    const masters = await Promise.all(Array.from({ length: MASTERS }, () => startNode(options)));
    for (const [index, { admin }] of masters.entries()) {
      const firstSlot = (master: number) => Math.ceil((master * SLOTS) / MASTERS);
      await addSlots(admin, firstSlot(index), firstSlot(index + 1));
      await admin.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    }
    for (const [index, { admin }] of masters.entries()) {
      for (const other of masters.slice(index + 1)) await meet(admin, other);
    }
    for (const { admin } of masters) await untilServing(admin);
    return new RedisCluster(masters, options);
  }

  /** A client that `stop` disconnects. */
  client(options: ClusterOptions = {}, ClusterClass: typeof Cluster = Cluster) {
    const seeds = this.nodes.map(({ host, port }) => ({ host, port }));
    const client = new ClusterClass(seeds, options);
    // Tests stop nodes on purpose; without a listener ioredis prints every failed reconnect.
    client.on('error', () => {});
    this.#clients.push(client);
    return client;
  }

  /** The position in `nodes` of the master that has this Redis key's slot. */
  indexOf(key: string) {
    const slot = slotOf(key);
    return this.#moved.get(slot) ?? Math.floor((slot * MASTERS) / SLOTS);
  }

  /** A name that starts with `stem` and, behind `prefix`, lives on `nodes[index]`. */
  nameOn(index: number, stem: string, prefix = '') {
    for (let n = 0; ; n++) if (this.indexOf(prefix + stem + n) === index) return stem + n;
  }

  /**
   * Moves a Redis key's slot to the next master, key by key. `midway` runs while the slot is open
   * on both: before any key has moved, and after each.
   */
  async migrateSlotOf(key: string, midway: () => unknown = () => {}) {
    await this.#untilMastersAgree();
    const slot = slotOf(key);
    const targetIndex = (this.indexOf(key) + 1) % MASTERS;
    const source = this.#masters[this.indexOf(key)]!;
    const target = this.#masters[targetIndex]!;
    await target.admin.cluster('SETSLOT', slot, 'IMPORTING', source.id);
    await source.admin.cluster('SETSLOT', slot, 'MIGRATING', target.id);
    for (;;) {
      await midway();
      const [next] = await source.admin.cluster('GETKEYSINSLOT', slot, 1);
      if (next === undefined) break;
      await source.admin.call('MIGRATE', target.server.host, target.server.port, next, 0, 5000);
    }
    for (const { admin } of new Set([target, source, ...this.#masters])) {
      await admin.cluster('SETSLOT', slot, 'NODE', target.id);
    }
    this.#moved.set(slot, targetIndex);
  }

  /**
   * News of the previous migration that arrives during the next one can leave the masters redirecting
   * to each other for ever. So each must know the epoch and the slots of all.
   */
  #untilMastersAgree() {
    const viewOf = async ({ admin }: Member) =>
      String(await admin.cluster('NODES'))
        .split('\n')
        .map((line) => line.split(' '))
        .map(([id, , , , , , epoch, , ...slots]) => [id, epoch, ...slots].join(' '))
        .sort()
        .join('\n');
    return until(async () => new Set(await Promise.all(this.#masters.map(viewOf))).size === 1);
  }

  /** Gives `nodes[index]` a replica, and resolves once that acknowledges writes and could take over. */
  async addReplica(index: number) {
    const master = this.#masters[index]!;
    const { server, admin } = await startNode(this.#options);
    this.#replicas.push(server);
    for (const other of this.#masters) await meet(admin, other);
    await until(() => admin.cluster('REPLICATE', master.id).catch(() => false));
    await untilReplicated(master.admin, 1, this.nameOn(index, 'probe'));
    // A replica that takes over before it knows every slot's master answers CLUSTERDOWN.
    await untilServing(admin);
    const nodesSeenBy = async (other: Member) => String(await other.admin.cluster('NODES'));
    for (const other of this.#masters) {
      await until(async () => (await nodesSeenBy(other)).includes(`slave ${master.id}`));
    }
    return server;
  }

  async stop() {
    for (const client of this.#clients.splice(0)) client.disconnect();
    await Promise.all([...this.nodes, ...this.#replicas].map((server) => server.stop()));
  }
}
