// One application process: it takes locks as fast as it can, and reports what it held and when.
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { createLocker, isLockError } from '../../src/index.js';
import { until } from '../support/wait.js';
import type { FRAMEWORKS } from './frameworks.js';
import { now, Tally, type Hold, type Replay, type Run } from './history.js';
import { Holder, LOOK_MS } from './holder.js';
import { HttpServer } from './http-server.js';
import { OnceCallers } from './once-callers.js';
import { drawJob, ONCE_ARENAS, type OnceArena } from './once-workload.js';
import { Random } from './random.js';
import { sabotage, type Breakage } from './sabotage.js';
import { Witness } from './witness.js';
import { ARENAS, BULK_KEYS, drawOrder, optionsOf, type Arena } from './workload.js';
import { LONG_LEASE_MS, SHORT_LEASE_MS } from './workload.js';

export interface Settings {
  url: string;
  connection: keyof typeof CONNECTIONS;
  /** What the application's own client needs to get through a proxy. */
  clientOptions: object;
  seed: string;
  bulkCallers: number;
  framework: keyof typeof FRAMEWORKS;
  broken: Breakage | undefined;
}

export type Command =
  | { start: number }
  | { stop: true }
  | { blockMs: number }
  | { keep: string }
  | { rival: string; waitMs: number }
  | { dismiss: true };

export interface Report {
  client: string;
  port: number;
  finished: Hold[];
  /** As far as they have got, in case this report is the last. */
  open: Hold[];
  runs: Run[];
  replays: Replay[];
  counts: Record<string, number>;
  isIdle: boolean;
}

const REPORT_MS = 50;
const BULK_PAUSE_MS = 100;
const CONNECTIONS = {
  url: (url: string) => url,
  ioredis6: (url: string) => new Redis(url, settings.clientOptions).on('error', () => {}),
  ioredis5: (url: string) => new Redis5(url, settings.clientOptions).on('error', () => {}),
};

const settings = JSON.parse(process.argv[2]!) as Settings;
let callers: Promise<unknown> | undefined;

process.on('disconnect', () => process.exit());
// The UUID in its owner ids changes whenever it may have been taken for dead, and this name does not.
const client = randomUUID();
const locker = createLocker({
  instance: client,
  redis: CONNECTIONS[settings.connection](settings.url),
  defaults: { namespace: '', expireTime: LONG_LEASE_MS },
  redisTimeout: 400,
  watchdogTimeout: SHORT_LEASE_MS,
});
locker.on('unavailable', () => {});
await until(() => locker.withLock(`hello:${client}`, () => true).catch(() => false), 60_000);
const holder = new Holder(locker, client);
const onceCallers = new OnceCallers(holder);
const witness = new Witness(holder);
const server = new HttpServer(holder, settings.broken === 'adapter');
await server.listen(settings.framework);
if (settings.broken === 'store') sabotage();

process.on('message', obey);
setInterval(report, REPORT_MS);

function obey(command: Command) {
  if ('blockMs' in command) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, command.blockMs);
  } else if ('keep' in command) {
    witness.keep(command.keep);
  } else if ('rival' in command) {
    witness.rival(command.rival, command.waitMs);
  } else if ('dismiss' in command) {
    void witness.dismiss();
  } else if ('start' in command) {
    holder.round = command.start;
    const loops = ARENAS.flatMap((arena) =>
      Array.from({ length: arena.callers }, (_, caller) => compete(arena, caller)),
    );
    const onceLoops = ONCE_ARENAS.flatMap((arena) =>
      Array.from({ length: arena.callers }, (_, caller) => repeatCalls(arena, caller)),
    );
    const bulk = Array.from({ length: settings.bulkCallers }, (_, caller) => takeInBulk(caller));
    callers = Promise.all([...loops, ...onceLoops, ...bulk]);
  } else {
    holder.round = undefined;
    void witness.dismiss();
    // A handler can outlive its client.
    void callers?.then(() => until(() => holder.open.size === 0)).then(() => report(true));
  }
}

function report(isIdle = false) {
  const { counts } = holder.tally;
  holder.tally = new Tally();
  const news: Report = {
    client,
    port: server.port,
    finished: holder.finished.splice(0),
    open: [...holder.open],
    runs: [...onceCallers.runs.splice(0), ...server.runs.splice(0)],
    replays: onceCallers.replays.splice(0),
    counts,
    isIdle,
  };
  // It fails only when the parent has gone, which ends this process too.
  process.send!(news, () => {});
}

async function compete(arena: Arena, caller: number) {
  const random = new Random(settings.seed, holder.round!, arena.name, caller);
  while (holder.round !== undefined) {
    const order = drawOrder(random, holder.round, arena);
    const askedAt = now();
    try {
      await locker.withLock(
        order.keys,
        (lock) => holder.work(lock, order, askedAt),
        optionsOf(order),
      );
    } catch (error) {
      await countRefusal(error);
    }
  }
}

async function takeInBulk(caller: number) {
  const random = new Random(settings.seed, holder.round!, 'bulk', caller);
  while (holder.round !== undefined) {
    const keys = [`${holder.round}:bulk:${random.between(0, BULK_KEYS)}`];
    const askedAt = now();
    try {
      const lock = await locker.lock(keys);
      const from = now();
      await nextTurn();
      const endedAt = now();
      const until = holder.isTold(lock) ? 0 : endedAt;
      holder.finished.push({
        client,
        keys,
        kind: 'plain',
        permits: 1,
        leaseMs: LONG_LEASE_MS,
        askedAt,
        from,
        until,
      });
      holder.tally.add('node bulk');
      await lock.unlock();
    } catch (error) {
      await countRefusal(error);
      // A crowd that fails at once during an outage would starve the processes that recover.
      await pause(BULK_PAUSE_MS);
    }
  }
}

function countRefusal(error: unknown) {
  // Any other error ends the process, which fails the run.
  if (!isLockError(error) || !['LOCK_BUSY', 'LOCK_UNAVAILABLE'].includes(error.code)) throw error;
  holder.tally.add(`node ${error.code}`);
  return pause(LOOK_MS);
}

async function repeatCalls(arena: OnceArena, caller: number) {
  const random = new Random(settings.seed, holder.round!, arena.name, caller);
  while (holder.round !== undefined) {
    const outcome = await onceCallers.call(arena, drawJob(random, holder.round, arena));
    holder.tally.add(`${arena.via} ${outcome}`);
    await pause(arena.pauseMs);
  }
}
