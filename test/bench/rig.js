// The Redis servers and worker processes of one row.
import assert from 'node:assert/strict';
import { RedisCluster } from '../support/cluster.js';
import { RedisServer } from '../support/redis-server.js';
import { SIGN_OF_LIFE } from '../support/stored.js';
import { until } from '../support/wait.js';
import { startJava, startNode } from './processes.js';
import { summarise } from './statistics.js';

const PINGS = 101;

export class Rig {
  /** How many keys Redis must have at the end of a slice: held locks and stored responses. */
  expectedKeys = 0;
  #processes = [];
  #workers = new Map();
  #redis;
  #admins;
  #target;

  /** `setting` is 'standalone', 'delayed' or 'cluster'. */
  static async start(setting) {
    const rig = new Rig();
    const cluster = setting === 'cluster';
    rig.#redis = await (cluster ? RedisCluster : RedisServer).start();
    const nodes = cluster ? rig.#redis.nodes : [rig.#redis];
    rig.#admins = nodes.map((node) => node.client());
    rig.#target = { cluster, port: nodes[0].port };
    if (setting === 'delayed') {
      const proxy = startNode('delay-proxy.js', rig.#target.port);
      rig.#processes.push(proxy);
      rig.#target.port = await proxy.ready;
    }
    return rig;
  }

  /** Returns a function that gives the new worker a job and resolves with its result. */
  async worker(contender) {
    const worker = contender.isJava
      ? await startJava('HotKey.java', this.#target.port)
      : startNode('worker.js', JSON.stringify({ ...contender, ...this.#target }));
    this.#processes.push(worker);
    if (!contender.isJava) this.#workers.set(contender.name, worker);
    await worker.ready;
    return worker.ask;
  }

  /**
   * Adds to a result the microseconds of CPU that Redis spent meanwhile. Throws if Redis was not
   * asked for each of the result's `count` units of work, or is left with the wrong number of keys.
   */
  async metered(work, { usesRedis = true } = {}) {
    const before = await this.#redisUsage();
    const result = await work();
    const after = await this.#redisUsage();
    let keys;
    await until(async () => (keys = await this.#countKeys()) === this.expectedKeys).catch(() => {
      assert.fail(`Redis has ${keys} keys, and should have ${this.expectedKeys}`);
    });
    const commands = after.commands - before.commands;
    assert.ok(!usesRedis || commands >= result.count, `Redis ran only ${commands} commands`);
    return { ...result, redisCpu: after.cpu - before.cpu };
  }

  /** Writes a CPU profile of one of a contender's Node processes during `work`. */
  async profile(name, file, work) {
    const worker = this.#workers.get(name);
    if (!worker) return;
    await worker.ask('startProfile');
    await work();
    await worker.ask('saveProfile', { file });
  }

  /** Redis's version, and the time of a PING on the workers' way to it. */
  async describe() {
    const [, redisVersion] = /redis_version:(\S+)/.exec(await this.#admins[0].info('server'));
    const client = this.#admins[0].duplicate({ port: this.#target.port });
    const times = [];
    while (times.length < PINGS) {
      const start = performance.now();
      await client.ping();
      times.push(performance.now() - start);
    }
    client.disconnect();
    return { redisVersion, roundTripMs: summarise(times).median };
  }

  async stop() {
    await Promise.all(this.#processes.map((each) => each.stop()));
    await this.#redis.stop();
  }

  async #countKeys() {
    const count = async (admin) =>
      (await admin.dbsize()) - (await admin.keys(`${SIGN_OF_LIFE}*`)).length;
    const sizes = await Promise.all(this.#admins.map(count));
    return sizes.reduce((a, b) => a + b);
  }

  async #redisUsage() {
    const info = (await Promise.all(this.#admins.map((admin) => admin.info()))).join('');
    const total = (field) => [...info.matchAll(field)].reduce((sum, [, n]) => sum + Number(n), 0);
    return {
      cpu: total(/^used_cpu_(?:sys|user):([\d.]+)/gm) * 1e6,
      commands: total(/^total_commands_processed:(\d+)/gm),
    };
  }
}
