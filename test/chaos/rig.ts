import { NEWEST } from '../interop/support/build.js';
import { Jvm } from '../interop/support/jvm.js';
import { FaultProxy } from '../support/proxy.js';
import { NO_GREETING, Twemproxy } from '../support/twemproxy.js';
import { Recorder } from './history.js';
import { HttpClients } from './http-clients.js';
import { httpArenas } from './http-workload.js';
import { JavaWorker } from './java-worker.js';
import { NodeWorker } from './node-worker.js';
import type { Breakage } from './sabotage.js';
import { startShard, type Shard } from './shard.js';

/** One Redis server, or twemproxy before three. */
export type Topology = 'server' | 'twemproxy';

export interface Setup {
  /** Fixes the faults and each caller's orders. The machine's timing decides the rest. */
  seed: number;
  topology: Topology;
  /** In each Node process. Many make more acquisitions, and leave less CPU to the contended keys. */
  bulkCallers: number;
  /** HTTP clients that spread over many keys, and so decide the share of HTTP. */
  wideClients: number;
  broken: Breakage | undefined;
  /** Without them, a round is only one kill and one pause, and there is no JVM. */
  hasRandomFaults: boolean;
  /** How long after `watchdogTimeout` a dead process's key must have its next holder. */
  allowanceMs: number;
}

const PROCESSES = [
  ['url', 'express'],
  ['ioredis6', 'koa'],
  ['ioredis5', 'fastify'],
] as const;

export type Rig = Awaited<ReturnType<typeof startRig>>;

/**
 * Redis, three Node processes and a JVM, each behind a fault proxy of its own. Behind twemproxy
 * there is no JVM, because Redisson cannot wait without SUBSCRIBE.
 */
export async function startRig(setup: Setup, cleanUps: (() => unknown)[]) {
  const { seed, topology, bulkCallers, broken } = setup;
  const recorder = new Recorder();
  const jvm = topology === 'server' && setup.hasRandomFaults ? await Jvm.start(NEWEST) : undefined;
  cleanUps.push(() => jvm?.kill());

  const shards: Shard[] = [];
  const startServer = async () => {
    const shard = await startShard(cleanUps);
    shards.push(shard);
    return shard.server;
  };
  const twemproxy = topology === 'twemproxy' ? await Twemproxy.start({ startServer }) : undefined;
  cleanUps.push(() => twemproxy?.stop());
  const { port } = twemproxy ?? (await startServer());

  const proxies: FaultProxy[] = [];
  const newProxyUrl = async () => {
    const proxy = await FaultProxy.start(port);
    cleanUps.push(() => proxy.stop());
    proxies.push(proxy);
    return proxy.url;
  };

  const nodes: NodeWorker[] = [];
  for (const [connection, framework] of PROCESSES) {
    const settings = {
      url: await newProxyUrl(),
      connection,
      framework,
      clientOptions: twemproxy ? NO_GREETING : {},
      seed: `${seed} ${connection}`,
      bulkCallers,
      broken,
    };
    nodes.push(new NodeWorker(settings, recorder));
  }
  cleanUps.push(...nodes.map((node) => () => node.kill()));
  const [java] = await Promise.all([
    jvm && JavaWorker.connect(jvm, await newProxyUrl(), seed, recorder),
    ...nodes.map((node) => node.launch()),
  ]);
  const workers = java ? [...nodes, java] : nodes;
  const clients = new HttpClients(nodes, seed, recorder, httpArenas(setup.wideClients));
  return { setup, topology, clients, recorder, shards, twemproxy, proxies, nodes, jvm, workers };
}
