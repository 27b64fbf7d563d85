import { once } from 'node:events';
import { connect } from 'node:net';
import { createLocker, type Locker } from '../../src/index.js';
import { Program } from '../examples/program.js';
import { freePort, RedisServer } from '../support/redis-server.js';

async function isListening(port: number) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(() => true)
    .catch(() => false)
    .finally(() => socket.destroy());
}

/** Gives the enclosing suite a Redis, a locker on it, and a way to run a project's programs. */
export function useDeployment() {
  const programs: Program[] = [];
  const deployment = {
    server: undefined as unknown as RedisServer,
    locker: undefined as unknown as Locker,

    run(project: string, file: string, env: NodeJS.ProcessEnv = {}) {
      programs.push(new Program(file, { REDIS_URL: deployment.server.url, ...env }, project));
      return programs.at(-1)!;
    },

    async serve(project: string, file: string) {
      const port = await freePort();
      const program = deployment.run(project, file, { PORT: String(port) });
      await program.until(() => isListening(port));
      return { program, url: `http://127.0.0.1:${port}` };
    },
  };

  beforeEach(async () => {
    deployment.server = await RedisServer.start();
    deployment.locker = createLocker({ redis: deployment.server.url, sysCode: 'shop' });
  });
  afterEach(async () => {
    await Promise.all(programs.splice(0).map((program) => program.stop()));
    await deployment.locker.on('lost', () => {}).close({ drainMs: 0 });
    await deployment.server.stop();
  });
  return deployment;
}
