import { setTimeout as pause } from 'node:timers/promises';
import { JavaException, singleServer, type Jvm, type Terms } from '../interop/support/jvm.js';
import { javaSide, type Side } from '../interop/support/sides.js';
import { now, type Recorder } from './history.js';
import { Random } from './random.js';
import { ARENAS, drawOrder, leaseOf, SHORT_LEASE_MS, type Arena, type Order } from './workload.js';

/** Drives a JVM. Times are taken on this side of the pipe, so each lies within the true hold. */
export class JavaWorker {
  readonly #side: Side;
  readonly #client: string;
  readonly #seed: number;
  readonly #recorder: Recorder;
  #isRunning = false;
  #callers: Promise<unknown> | undefined;

  private constructor(side: Side, client: string, seed: number, recorder: Recorder) {
    this.#side = side;
    this.#client = client;
    this.#seed = seed;
    this.#recorder = recorder;
  }

  static async connect(jvm: Jvm, url: string, seed: number, recorder: Recorder) {
    const redisson = await jvm.connect({
      lockWatchdogTimeout: SHORT_LEASE_MS,
      ...singleServer(url, { timeout: 1000, retryAttempts: 1 }),
    });
    const [client] = (await redisson.newThread().owner()).split(':');
    return new JavaWorker(javaSide(redisson), client!, seed, recorder);
  }

  start(round: number) {
    this.#isRunning = true;
    const arenas = ARENAS.filter(({ javaUses }) => javaUses);
    this.#callers = Promise.all(arenas.map((arena) => this.#compete(round, arena)));
  }

  async stop() {
    this.#isRunning = false;
    await this.#callers;
  }

  async #compete(round: number, arena: Arena) {
    const random = new Random(this.#seed, 'java', round, arena.name);
    while (this.#isRunning) {
      await this.#take(suitJava(drawOrder(random, round, arena, arena.javaUses)));
      // A call of Java's costs the machine as much as dozens of Node's.
      await pause(10);
    }
  }

  async #take(order: Order) {
    const { use, keys, kind, waitMs } = order;
    const { holds, outcomes, excused } = this.#recorder;
    const javaKind = (use === 'several' ? 'multi' : kind) as Terms['kind'];
    const askedAt = now();
    const held = await this.#side
      .tryLock(keys, { kind: javaKind, waitMs, leaseMs: order.leaseMs })
      .catch(this.#countException);
    if (!held) return;

    const from = now();
    outcomes.add(`java ${use}`);
    await pause(order.holdMs);
    const endedAt = now();
    const intact = await held.unlock().catch(this.#countException);
    // Java is never told. Where its unlock fails, all that it was promised is its first lease.
    const leaseMs = leaseOf(order);
    const until = intact ? endedAt : Math.min(endedAt, askedAt + leaseMs - 1);
    if (until < endedAt) excused.add('Java hold counted only to the end of its lease');
    const [client, token] = [this.#client, held.token];
    holds.push({ client, keys, kind, permits: 1, leaseMs, token, askedAt, from, until, intact });
  }

  readonly #countException = (error: unknown) => {
    if (!(error instanceof JavaException)) throw error;
    this.#recorder.outcomes.add('java exception');
    return undefined;
  };
}

/** Leaves out the uses with which Redisson itself can end another holder's lease. */
function suitJava(order: Order): Order {
  // Given a lease, a MultiLock sets it on its members afterwards, whoever has them by then.
  if (order.use === 'several') return { ...order, keys: order.keys.toSorted(), leaseMs: -1 };
  // A reader's renewal shortens the hash's TTL. And a long lease would make Java's orphans last.
  const isRenewed = order.leaseMs === -1 && order.kind !== 'read';
  return { ...order, leaseMs: isRenewed ? -1 : SHORT_LEASE_MS };
}
