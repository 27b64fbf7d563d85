import sinon from 'sinon';
import { createLocker } from '../../src/index.js';
import { FaultProxy } from '../support/proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { formatCell, type Cell } from './axes.js';
import { judge, type Violation } from './oracle.js';
import { play } from './scenario.js';
import type { RedisAccess, Surroundings } from './site.js';

const CRASHES = ['uncaughtException', 'unhandledRejection'] as const;

/** What cells share: a Redis, a quiet console, and a watch for errors that would end a process. */
export class Rig {
  #redis!: RedisAccess;
  readonly #stops: (() => unknown)[] = [];
  /** The crashes of each cell that is being played. */
  readonly #playing = new Set<Violation[]>();

  static async start() {
    const rig = new Rig();
    await rig.#startRedis();
    rig.#watchCrashes();
    // The frameworks log each handler that fails.
    const sandbox = sinon.createSandbox();
    for (const level of ['error', 'info'] as const) sandbox.replace(console, level, () => {});
    rig.#stops.push(() => sandbox.restore());
    return rig;
  }

  async check(cell: Cell, changes: Surroundings = {}): Promise<Violation[]> {
    const crashes: Violation[] = [];
    this.#playing.add(crashes);
    try {
      return [...judge(await play(cell, { redis: this.#redis, ...changes })), ...crashes];
    } catch (error) {
      return [{ rule: 'crash', problem: String(error) }, ...crashes];
    } finally {
      this.#playing.delete(crashes);
    }
  }

  async stop() {
    for (const stop of this.#stops.toReversed()) await stop();
  }

  async #startRedis() {
    const server = await RedisServer.start();
    const proxy = Object.assign(await FaultProxy.start(server.port), { delayMs: 3 });
    const near = createLocker({ redis: server.client(), redisTimeout: 15_000 });
    // A loaded machine cannot keep up a sign of life in each short period, so that user may have none.
    const user = { username: 'unjudged', password: 'test' };
    await server
      .client()
      .acl('SETUSER', user.username, 'on', `>${user.password}`, '~*', '&redisson*', '+@all');
    const { port } = proxy;
    this.#redis = {
      far: { default: server.client({ port }), short: server.client({ port, ...user }) },
      near,
    };
    this.#stops.push(
      () => proxy.stop(),
      () => server.stop(),
      () => near.close(),
    );
  }

  #watchCrashes() {
    const blame = (error: Error) => {
      const problem = `in this cell or one beside it: ${error?.stack ?? error}`;
      if (this.#playing.size === 0) throw error;
      for (const crashes of this.#playing) crashes.push({ rule: 'crash', problem });
    };
    for (const name of CRASHES) {
      const emitter: NodeJS.EventEmitter = process;
      const others = emitter.listeners(name);
      emitter.removeAllListeners(name).on(name, blame);
      this.#stops.push(() => {
        emitter.off(name, blame);
        for (const other of others) emitter.on(name, other as never);
      });
    }
  }
}

export function report(cell: Cell, violations: Violation[]) {
  const lines = violations.map(({ rule, problem }) => `  ${rule}: ${problem}`);
  return [...lines, `  ENDINGS='${formatCell(cell)}' npx mocha test/endings/endings.test.ts`].join(
    '\n',
  );
}
