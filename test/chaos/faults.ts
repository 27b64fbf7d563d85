import { setTimeout as pause } from 'node:timers/promises';
import type { FaultProxy } from '../support/proxy.js';
import { now } from './history.js';
import type { NodeWorker } from './node-worker.js';
import { drawOnceKey, ONCE_ARENAS, redisKeyOf } from './once-workload.js';
import { Random } from './random.js';
import type { Rig, Topology } from './rig.js';
import { ARENAS, drawKey, SHORT_LEASE_MS } from './workload.js';

type Fault = (rig: Rig, random: Random, round: number) => unknown;

const DATA_LOSS = 'Redis restarted without its data';

/** From a hiccup to well over a short lease. */
const lengthOf = (random: Random) => random.between(20, 1.6 * SHORT_LEASE_MS);

const REDIS_FAULTS: Record<string, Fault> = {
  'scripts flushed': ({ shards }, random) => random.pick(shards).admin.script('FLUSH'),
  'Redis frozen': async ({ shards }, random) => {
    const { server } = random.pick(shards);
    server.freeze();
    await pause(lengthOf(random));
    server.thaw();
  },
  'Redis full': async ({ shards }, random) => {
    const { admin } = random.pick(shards);
    await admin.config('SET', 'maxmemory', 1);
    await pause(lengthOf(random));
    await admin.config('SET', 'maxmemory', 0);
  },
  'Redis restarted': async ({ shards }, random) => {
    const { server } = random.pick(shards);
    await server.kill();
    await server.launch();
  },
  [DATA_LOSS]: async ({ shards, recorder }) => {
    const from = now();
    // All of them, because the checker does not know which server has a key.
    await Promise.all(shards.map(({ server }) => server.kill()));
    recorder.wipes.push({ cause: 'data loss', from, to: now() });
    for (const { eraseData } of shards) eraseData();
    await Promise.all(shards.map(({ server }) => server.launch()));
  },
  'keys deleted': async ({ shards, recorder, clients }, random, round) => {
    const keys = [...ARENAS, ...ONCE_ARENAS, ...clients.arenas].map((arena) =>
      'via' in arena
        ? redisKeyOf(arena, drawOnceKey(random, round, arena))
        : drawKey(random, round, arena),
    );
    for (const { admin } of shards) {
      await admin.ping();
      for (const key of keys) {
        const from = now();
        const [[, fields]] = (await admin.multi().hkeys(key).del(key).exec()) as [[null, string[]]];
        if (fields.length > 0)
          recorder.wipes.push({ cause: 'deletion', key, fields, from, to: now() });
      }
    }
  },
};

const TWEMPROXY_FAULTS: Record<string, Fault> = {
  'twemproxy restarted': async ({ twemproxy }) => {
    await twemproxy!.kill();
    await twemproxy!.launch();
  },
};

function onProxy(start: (proxy: FaultProxy) => unknown, isCut = false): Fault {
  return async ({ proxies, nodes, recorder }, random) => {
    const proxy = random.pick(proxies);
    const from = now();
    start(proxy);
    await pause(lengthOf(random));
    proxy.heal();
    const client = nodes[proxies.indexOf(proxy)]?.client;
    if (isCut && client) recorder.cuts.push({ client, from, to: now() });
  };
}

/** Notes the cut, because a process that stalls meanwhile cannot be told from a dead one. */
function cutAll(cut: (proxy: FaultProxy) => unknown): Fault {
  return ({ proxies, nodes, recorder }) => {
    const from = now();
    proxies.forEach(cut);
    for (const { client } of nodes) recorder.cuts.push({ client, from, to: now() });
  };
}

const NETWORK_FAULTS: Record<string, Fault> = {
  'connections cut': cutAll((proxy) => proxy.cut()),
  'replies dropped': ({ proxies }) => proxies.forEach((proxy) => void proxy.dropNextReply()),
  'connections refused': onProxy((proxy) => proxy.refuse(), true),
  'replies delayed': onProxy((proxy) => proxy.holdReplies()),
  'commands delayed': onProxy((proxy) => proxy.holdRequests()),
  'network slow': onProxy((proxy) => (proxy.delayMs = 30)),
};

const CHANNEL_FAULTS: Record<string, Fault> = {
  'subscribers cut': cutAll((proxy) => proxy.cutSubscribers()),
  'messages dropped': onProxy((proxy) => proxy.dropMessages()),
};

async function suspend(target: Pick<NodeWorker, 'signal'>, random: Random) {
  target.signal('SIGSTOP');
  await pause(lengthOf(random));
  target.signal('SIGCONT');
}

const JAVA_FAULTS: Record<string, Fault> = {
  'JVM paused': ({ jvm }, random) => suspend(jvm!, random),
};

const NODE_FAULTS: Record<string, Fault> = {
  'Node paused': ({ nodes }, random) => suspend(random.pick(nodes), random),
  'Node blocked': ({ nodes }, random) => random.pick(nodes).send({ blockMs: lengthOf(random) }),
  'Node killed': async ({ nodes }, random, round) => {
    const node = random.pick(nodes);
    await node.kill();
    await node.launch();
    node.start(round);
  },
};

const TRACKS: Record<Topology, Record<string, Fault>[]> = {
  server: [
    REDIS_FAULTS,
    { ...NETWORK_FAULTS, ...CHANNEL_FAULTS },
    { ...NODE_FAULTS, ...JAVA_FAULTS },
  ],
  twemproxy: [{ ...REDIS_FAULTS, ...TWEMPROXY_FAULTS }, NETWORK_FAULTS, NODE_FAULTS],
};

export function faultNames(topology: Topology) {
  return TRACKS[topology].flatMap(Object.keys);
}

/** Plays every fault once, in random order, on three tracks that run side by side. */
export async function playFaults(rig: Rig, seed: number, round: number, roundMs: number) {
  const plays = TRACKS[rig.topology].map(async (track, index) => {
    const random = new Random(seed, 'faults', round, index);
    // A data loss erases orphans too, so every other round goes without.
    const faults = Object.entries(track).filter(([name]) => name !== DATA_LOSS || round % 2 === 0);
    for (const [name, fault] of random.shuffle(faults)) {
      await pause(random.between(0, roundMs / faults.length));
      await fault(rig, random, round);
      rig.recorder.faults.add(name);
    }
  });
  // A track that fails must not leave the others to start processes after the clean-up.
  await Promise.allSettled(plays);
  await Promise.all(plays);
  for (const proxy of rig.proxies) proxy.heal();
}
