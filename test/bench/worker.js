// One library in a process of its own, which stays warm between rounds.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { libraries } from './libraries.js';

const AT_ONCE = 500;
const WARM_UP_CALLERS = 64;

const { library: name, port, cluster, pipelined, ...settings } = JSON.parse(process.argv[2]);
const address = { host: '127.0.0.1', port };
const options = { enableAutoPipelining: pipelined };
const redis = cluster ? new Cluster([address], options) : new Redis({ ...address, ...options });
await once(redis, 'ready');
const library = await libraries[name](redis, settings);

// Counted here, because Redis's own statistics include the commands inside scripts.
let commands = 0;
const { sendCommand } = Redis.prototype;
Redis.prototype.sendCommand = function (command, stream) {
  commands++;
  return sendCommand.call(this, command, stream);
};

let serial = 0;
const freshKey = () => `order:${process.pid}:${serial++}`;
/** Milliseconds on a clock that all processes share. */
const machineTime = () => Number(process.hrtime.bigint()) / 1e6;
const cpuMicros = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b);

async function loop(callers, ms, step) {
  const before = { commands, cpu: cpuMicros(), time: performance.now() };
  let count = 0;
  const caller = async () => {
    do {
      await step();
      count++;
    } while (performance.now() < before.time + ms);
  };
  await Promise.all(Array.from({ length: callers }, caller));
  const seconds = (performance.now() - before.time) / 1000;
  return { count, seconds, commands: commands - before.commands, cpu: cpuMicros() - before.cpu };
}

/** Waits until no renewal is on its way, because a command takes heap too. */
async function heapUsed() {
  for (let afterPing; afterPing !== commands;) {
    afterPing = commands + 1;
    await redis.ping();
    await pause(1);
  }
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const held = [];
let shop;
const inspector = new Session();

const jobs = {
  async contendOnce() {
    const key = freshKey();
    const attempt = () =>
      library.guard(key).then(
        () => 'ran',
        (error) => (error.code === 'LOCK_BUSY' ? 'refused' : String(error)),
      );
    let holder;
    const letGo = await new Promise((resolve) => {
      holder = library.guard(key, () => new Promise((finish) => resolve(finish)));
    });
    const whileHeld = await attempt();
    letGo();
    await holder;
    return { whileHeld, afterwards: await attempt() };
  },

  async warmUp({ count, wait = settings.waits }) {
    const caller = async () => {
      while (count-- > 0) await library.guard(freshKey(), undefined, wait);
    };
    await Promise.all(Array.from({ length: WARM_UP_CALLERS }, caller));
  },

  freeKeys: ({ callers, ms }) =>
    loop(callers, ms, () => library.guard(freshKey(), undefined, settings.waits)),

  async hotKey({ callers, ms, holdMs }) {
    const deadline = machineTime() + ms;
    const turns = [];
    const result = await loop(callers, ms, () => {
      const askedAt = machineTime();
      const work = async () => {
        const grantedAt = machineTime();
        await pause(holdMs);
        turns.push([askedAt, grantedAt, machineTime()]);
      };
      return library.guard('hot', work, true);
    });
    return { ...result, deadline, turns };
  },

  /** Takes locks that renew themselves, and resolves with the bytes of heap that they need. */
  async hold({ count }) {
    const before = await heapUsed();
    while (held.length < count) {
      const some = Array.from({ length: AT_ONCE }, () => library.takeRenewed(freshKey()));
      held.push(...(await Promise.all(some)));
    }
    return (await heapUsed()) - before;
  },

  /** Waits out one period of renewal, or two if the renewals fell just outside the first. */
  async watchRenewals({ ms }) {
    const before = commands;
    return loop(1, 0, async () => {
      await pause(ms);
      if (commands === before) await pause(ms);
      // Its reply comes after the replies to the renewals.
      await redis.ping();
    });
  },

  async releaseAll() {
    while (held.length > 0) await Promise.all(held.splice(0, AT_ONCE).map(library.release));
  },

  async listen({ framework, padding }) {
    shop = await import('./apps.js');
    const app = await shop.apps[framework](library, padding);
    const server = app.listen(0, '127.0.0.1');
    // The connections are idle while the other contenders have their turns.
    server.keepAliveTimeout = 0;
    await once(server, 'listening');
    return server.address().port;
  },

  usage: () => ({ cpu: cpuMicros(), handled: shop.ordersHandled }),
  untilSlowOrderRuns: () => shop.slowOrderRuns,
  finishSlowOrder: () => shop.finishSlowOrder(),

  async startProfile() {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.setSamplingInterval', { interval: 250 });
    await inspector.post('Profiler.start');
  },

  async saveProfile({ file }) {
    const { profile } = await inspector.post('Profiler.stop');
    await writeFile(file, JSON.stringify(profile));
  },
};

process.on('message', async ({ job, ...input }) => process.send((await jobs[job](input)) ?? null));
process.on('disconnect', () => process.exit());
process.send('ready');
