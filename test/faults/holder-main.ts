// A program that holds locks of every kind, with the default lease, until it is killed.
// Each line on its standard input makes it print the keys whose signal has aborted.
import { createInterface } from 'node:readline';
import { Cluster } from 'ioredis';
import { createLocker, type Lock } from '../../src/index.js';
import { begin } from '../stores/contract/unknown-outcome.js';
import { everyKind, keysOf } from './kinds.js';

const { redis, nodes, stem, watchdogTimeout } = JSON.parse(process.argv[2]!);
const client = nodes ? new Cluster(nodes).on('error', () => {}) : redis;
const locker = createLocker({ redis: client, watchdogTimeout, instance: 'web-3' });
locker.on('lost', () => {}).on('unavailable', () => {});

const blockers = await everyKind((kind) =>
  Promise.all(kind.blockers.map((by) => locker.lock(keysOf(kind, stem), by))),
);
const locks: Lock[] = blockers.flat();
await new Promise((started) => {
  void locker.runOnce(`${stem}:job`, (lock) => new Promise(() => started(locks.push(lock))));
});
await begin(locker, { key: `Idempotency:once:${stem}:charge`, leaseMs: 1_800_000 });
await locker.lock(`${stem}:own-lease`, { expireTime: 600_000 });
await locker.withLock(`${stem}:cooling`, () => {}, { cooldown: 600_000 });
await locker.runOnce(`${stem}:done`, () => 7);

console.log('ready');
for await (const line of createInterface(process.stdin)) {
  if (line === 'close') await locker.close({ drainMs: 0 });
  if (line.startsWith('block')) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(line.slice(6)));
  }
  console.log(JSON.stringify(locks.filter(({ signal }) => signal.aborted).flatMap((l) => l.keys)));
}
