// The servers and worker processes of one setting.
import { fork } from 'node:child_process';
import { RedisCluster } from '../support/cluster.js';
import { RedisServer } from '../support/redis-server.js';

function reply(child) {
  return new Promise((resolve, reject) => {
    const died = (code) => reject(new Error(`A benchmark process exited with ${code}`));
    child.once('exit', died).once('message', (message) => {
      child.off('exit', died);
      resolve(message);
    });
  });
}

function start(file, argument, flags = []) {
  return fork(new URL(file, import.meta.url), [argument], { execArgv: ['--expose-gc', ...flags] });
}

export class Rig {
  #children = [];

  /** `setting` is 'standalone', 'delayed' or 'cluster'. Workers write CPU profiles to `profiles`. */
  static async start(setting, profiles) {
    const rig = new Rig();
    rig.flags = profiles ? ['--cpu-prof', `--cpu-prof-dir=${profiles}`] : [];
    rig.cluster = setting === 'cluster';
    rig.redis = await (rig.cluster ? RedisCluster : RedisServer).start();
    const nodes = rig.cluster ? rig.redis.nodes : [rig.redis];
    rig.admins = nodes.map((node) => node.client());
    rig.port = nodes[0].port;
    if (setting === 'delayed') {
      rig.proxy = start('delay-proxy.js', rig.port);
      rig.port = await reply(rig.proxy);
    }
    return rig;
  }

  /** Returns a function that gives the new worker a job and resolves with its result. */
  async worker(contender) {
    const child = start(
      'worker.js',
      JSON.stringify({ ...contender, port: this.port, cluster: this.cluster }),
      this.flags,
    );
    this.#children.push(child);
    await reply(child);
    return (job, input) => (child.send({ job, ...input }), reply(child));
  }

  /** Adds to a result the microseconds of CPU that Redis spent meanwhile. */
  async metered(work) {
    const before = await this.#redisCpu();
    const result = await work();
    return { ...result, redisCpu: (await this.#redisCpu()) - before };
  }

  stopWorkers() {
    // Not killed, so that --cpu-prof can write its profile.
    for (const child of this.#children.splice(0)) if (child.connected) child.disconnect();
  }

  async stop() {
    this.stopWorkers();
    this.proxy?.kill();
    await this.redis.stop();
  }

  async #redisCpu() {
    const infos = await Promise.all(this.admins.map((admin) => admin.info('cpu')));
    const figures = [...infos.join('').matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)];
    return figures.reduce((sum, [, seconds]) => sum + seconds * 1e6, 0);
  }
}
