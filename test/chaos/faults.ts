import { setTimeout as pause } from 'node:timers/promises';
import type { FaultProxy } from '../support/proxy.js';
import { now } from './history.js';
import { Random } from './random.js';
import type { Rig } from './rig.js';
import { ARENAS, drawKey, SHORT_LEASE_MS } from './workload.js';

type Fault = (rig: Rig, random: Random, round: number) => unknown;

const DATA_LOSS = 'Redis restarted without its data';

/** From a hiccup to well over a short lease. */
const lengthOf = (random: Random) => random.between(20, 1.6 * SHORT_LEASE_MS);

const REDIS_FAULTS: Record<string, Fault> = {
  'scripts flushed': ({ redis }) => redis.script('FLUSH'),
  'Redis frozen': async ({ server }, random) => {
    server.freeze();
    await pause(lengthOf(random));
    server.thaw();
  },
  'Redis restarted': async ({ server }) => {
    await server.kill();
    await server.launch();
  },
  [DATA_LOSS]: async ({ server, eraseData, recorder }) => {
    const from = now();
    await server.kill();
    recorder.wipes.push({ cause: 'data loss', from, to: now() });
    eraseData();
    await server.launch();
  },
  'keys deleted': async ({ redis, recorder }, random, round) => {
    for (const arena of ARENAS) {
      const key = drawKey(random, round, arena);
      await redis.ping();
      const from = now();
      const [[, fields]] = (await redis.multi().hkeys(key).del(key).exec()) as [[null, string[]]];
      recorder.wipes.push({ cause: 'deletion', key, fields, from, to: now() });
    }
  },
};

function onProxy(start: (proxy: FaultProxy) => unknown): Fault {
  return async ({ proxies }, random) => {
    const proxy = random.pick(proxies);
    start(proxy);
    await pause(lengthOf(random));
    proxy.heal();
  };
}

const NETWORK_FAULTS: Record<string, Fault> = {
  'connections cut': ({ proxies }) => proxies.forEach((proxy) => proxy.cut()),
  'subscribers cut': ({ proxies }) => proxies.forEach((proxy) => proxy.cutSubscribers()),
  'replies dropped': ({ proxies }) => proxies.forEach((proxy) => void proxy.dropNextReply()),
  'connections refused': onProxy((proxy) => proxy.refuse()),
  'replies delayed': onProxy((proxy) => proxy.holdReplies()),
  'commands delayed': onProxy((proxy) => proxy.holdRequests()),
  'messages dropped': onProxy((proxy) => proxy.dropMessages()),
  'network slow': onProxy((proxy) => (proxy.delayMs = 30)),
};

async function suspend(target: Pick<Rig['jvm'], 'signal'>, random: Random) {
  target.signal('SIGSTOP');
  await pause(lengthOf(random));
  target.signal('SIGCONT');
}

const PROCESS_FAULTS: Record<string, Fault> = {
  'JVM paused': ({ jvm }, random) => suspend(jvm, random),
  'Node paused': ({ nodes }, random) => suspend(random.pick(nodes), random),
  'Node blocked': ({ nodes }, random) => random.pick(nodes).send({ blockMs: lengthOf(random) }),
  'Node killed': async ({ nodes }, random, round) => {
    const node = random.pick(nodes);
    await node.kill();
    await node.launch();
    node.start(round);
  },
};

const TRACKS = [REDIS_FAULTS, NETWORK_FAULTS, PROCESS_FAULTS];
export const FAULT_NAMES = TRACKS.flatMap(Object.keys);

/** Plays every fault once, in random order, on three tracks that run side by side. */
export async function playFaults(rig: Rig, seed: number, round: number) {
  const plays = TRACKS.map(async (track, index) => {
    const random = new Random(seed, 'faults', round, index);
    // A data loss erases orphans too, so every other round goes without.
    const faults = Object.entries(track).filter(([name]) => name !== DATA_LOSS || round % 2 === 0);
    for (const [name, fault] of random.shuffle(faults)) {
      await pause(random.between(0, 8000 / faults.length));
      await fault(rig, random, round);
      rig.recorder.faults.add(name);
    }
  });
  // A track that fails must not leave the others to start processes after the clean-up.
  await Promise.allSettled(plays);
  await Promise.all(plays);
  for (const proxy of rig.proxies) proxy.heal();
}
