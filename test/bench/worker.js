// One library in a process of its own, which stays warm between rounds.
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { apps } from './apps.js';
import { libraries, RENEWAL_PERIOD_MS } from './libraries.js';

const { library: name, port, cluster, pipelined, reentrant } = JSON.parse(process.argv[2]);
const address = { host: '127.0.0.1', port };
const options = { enableAutoPipelining: pipelined };
const redis = cluster ? new Cluster([address], options) : new Redis({ ...address, ...options });
const library = libraries[name](redis, { reentrant });

// Counted here, because Redis's own statistics include the commands inside scripts.
let commands = 0;
const { sendCommand } = Redis.prototype;
Redis.prototype.sendCommand = function (command, stream) {
  commands++;
  return sendCommand.call(this, command, stream);
};

let serial = 0;
const freshKey = () => `order:${process.pid}:${serial++}`;
const cpuMicros = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b);

async function loop(callers, ms, step) {
  const before = { commands, cpu: cpuMicros(), time: performance.now() };
  let count = 0;
  const caller = async () => {
    for (; performance.now() < before.time + ms; count++) await step();
  };
  await Promise.all(Array.from({ length: callers }, caller));
  const seconds = (performance.now() - before.time) / 1000;
  return { count, seconds, commands: commands - before.commands, cpu: cpuMicros() - before.cpu };
}

function heapUsed() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const jobs = {
  freeKeys: ({ callers, ms }) => loop(callers, ms, () => library.guard(freshKey())),

  async hotKey({ callers, ms }) {
    const waits = [];
    const result = await loop(callers, ms, () => {
      const askedAt = performance.now();
      return library.guard('hot', () => (waits.push(performance.now() - askedAt), pause(1)), true);
    });
    return { ...result, waits };
  },

  async watchdog({ locks }) {
    const heapBefore = heapUsed();
    const held = [];
    while (held.length < locks) {
      const some = Array.from({ length: 500 }, () => library.takeRenewed(freshKey()));
      held.push(...(await Promise.all(some)));
    }
    const bytes = heapUsed() - heapBefore;
    // Every lock is renewed once in any stretch of one period.
    const period = await loop(1, 1, () => pause(RENEWAL_PERIOD_MS));
    while (held.length > 0) await Promise.all(held.splice(0, 500).map(library.release));
    return { ...period, bytes };
  },

  async listen({ framework }) {
    const server = apps[framework](library).listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server.address().port;
  },
};

process.on('message', async ({ job, ...input }) => process.send(await jobs[job](input)));
process.on('disconnect', () => process.exit());
await once(redis, 'ready');
process.send('ready');
