import type { ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { createServer, request, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createLocker, type Locker } from '../../src/index.js';
import { kill, startProgram } from '../support/programs.js';
import { freePort, RedisServer } from '../support/redis-server.js';
import { gate, until } from '../support/wait.js';

export interface Launch {
  project: string;
  /** The program and its arguments, which may start with settings such as NAME=value. */
  command: string[];
}

export function withWebApp(project: string) {
  cpSync('test/package/web-app', project, { recursive: true });
  return project;
}

async function readWhole(response: IncomingMessage) {
  const headers = { ...response.headers };
  delete headers.date;
  // @hono/node-server and Node spell the default type with and without a space.
  headers['content-type'] &&= headers['content-type'].replace('; ', ';');
  const body = Buffer.concat(await response.toArray()).toString('latin1');
  return { status: response.statusCode, headers, body };
}

/** The requests that share a lock key and an idempotency key, and the steps of their handlers. */
class Order {
  readonly id = randomUUID();
  readonly steps: string[] = [];
  readonly #gates = new Map<string, Promise<void>>();

  constructor(readonly server: WebServer) {}

  get runs() {
    return this.steps.filter((step) => step === 'start').length;
  }

  /** Stops the handler at a step, until `proceed` is called. */
  stopAt(step: string) {
    const { open, opened } = gate();
    this.#gates.set(step, opened);
    return { proceed: open, reached: () => until(() => this.steps.includes(step)) };
  }

  reach(step: string) {
    this.steps.push(step);
    return this.#gates.get(step);
  }

  open(path: string, { method = 'POST', json }: { method?: string; json?: object } = {}) {
    const type = json && { 'content-type': 'application/json' };
    const headers = { 'x-id': this.id, 'idempotency-key': this.id, ...type };
    const sent = request(this.server.url + path, { method, headers, agent: false });
    const head = once(sent.end(JSON.stringify(json)), 'response').then(([got]) => got);
    head.catch(() => {});
    return { head: head as Promise<IncomingMessage>, leave: () => void sent.destroy() };
  }

  async send(...args: Parameters<Order['open']>) {
    return readWhole(await this.open(...args).head);
  }

  /** A stream ends only after its head has arrived, so that no server can take it for a whole body. */
  async sendInSteps(path: string) {
    const { proceed } = this.stopAt('middle');
    return readWhole(await this.open(path).head.finally(proceed));
  }

  async isLocked() {
    return (await this.server.locker.inspect(this.id)) !== null;
  }

  unlocked() {
    return until(async () => !(await this.isLocked()));
  }
}

/** A server in a process of its own, with a Redis, and with a locker that is another instance. */
export class WebServer {
  url!: string;
  locker!: Locker;
  redis!: RedisServer;
  /** What it has printed since it was ready. */
  output = '';
  #child: ChildProcess | undefined;
  readonly #orders = new Map<string, Order>();
  /** A handler reports each of its steps here. */
  readonly #stepServer = createServer(async (req, res) => {
    const [, id, step] = req.url!.split('/');
    await this.#orders.get(id!)?.reach(step!);
    res.setHeader('content-type', 'text/x-step').setHeader('connection', 'close').end(step);
  });

  get isAlive() {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  async start({ project, command }: Launch) {
    this.redis = await RedisServer.start();
    this.locker = createLocker({ redis: this.redis.url, sysCode: 'shop', redisTimeout: 15_000 });
    await once(this.#stepServer.listen(0, '127.0.0.1'), 'listening');
    const port = await freePort();
    const settings = [
      `PORT=${port}`,
      `REDIS_URL=${this.redis.url}`,
      `TEST_URL=http://127.0.0.1:${(this.#stepServer.address() as AddressInfo).port}`,
    ];
    this.url = `http://127.0.0.1:${port}`;
    this.#child = await startProgram('env', [...settings, ...command], {
      cwd: project,
      ready: /Ready/,
    });
    this.#child.stderr!.on('data', (text) => (this.output += text));
  }

  order() {
    const order = new Order(this);
    this.#orders.set(order.id, order);
    return order;
  }

  async stop() {
    if (this.#child) await kill(this.#child);
    this.#stepServer.close().closeAllConnections();
    await this.locker?.on('lost', () => {}).close({ drainMs: 0 });
    await this.redis?.stop();
  }
}

/** Gives the enclosing suite a server, and fails a test after which that has crashed. */
export function useWebServer(launch: () => Launch | Promise<Launch>) {
  const server = new WebServer();
  before(async () => server.start(await launch()));
  afterEach(() => {
    if (!server.isAlive) throw new Error(`The server has ended:\n${server.output}`);
  });
  after(() => server.stop());
  return server;
}
