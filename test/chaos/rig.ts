import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { NEWEST } from '../interop/support/build.js';
import { Jvm } from '../interop/support/jvm.js';
import { FaultProxy } from '../support/proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { Recorder } from './history.js';
import { JavaWorker } from './java-worker.js';
import { NodeWorker } from './node-worker.js';

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** One Redis, three Node processes and a JVM, each behind a proxy of its own. */
export async function startRig(seed: number, broken: boolean, cleanUps: (() => unknown)[]) {
  const recorder = new Recorder();
  const jvm = await Jvm.start(NEWEST);
  cleanUps.push(() => jvm.kill());

  const directory = mkdtempSync(join(tmpdir(), 'reqlock-chaos-'));
  cleanUps.push(() => rmSync(directory, { recursive: true }));
  // Redis appends before it replies, so killing it loses nothing unless the file goes too.
  const aof = ['appendonly yes', 'appendfsync no', 'auto-aof-rewrite-percentage 0'];
  const server = await RedisServer.start({ config: [`dir "${directory}"`, ...aof] });
  cleanUps.push(() => server.stop());
  const redis = server.client({ retryStrategy: () => 20, maxRetriesPerRequest: null });
  const eraseData = () => rmSync(join(directory, 'appendonlydir'), { recursive: true });

  const proxies: FaultProxy[] = [];
  const newProxyUrl = async () => {
    const proxy = await FaultProxy.start(server.port);
    cleanUps.push(() => proxy.stop());
    proxies.push(proxy);
    return proxy.url;
  };

  const nodes: NodeWorker[] = [];
  for (const connection of ['url', 'ioredis6', 'ioredis5'] as const) {
    const settings = {
      url: await newProxyUrl(),
      connection,
      seed: `${seed} ${connection}`,
      broken,
    };
    nodes.push(new NodeWorker(settings, recorder));
  }
  cleanUps.push(...nodes.map((node) => () => node.kill()));
  const javaUrl = await newProxyUrl();
  const [java] = await Promise.all([
    JavaWorker.connect(jvm, javaUrl, seed, recorder),
    ...nodes.map((node) => node.launch()),
  ]);
  return { recorder, server, redis, eraseData, proxies, nodes, jvm, java };
}
