import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import type { Redis } from 'ioredis';
import { createLocker, type Locker } from '../../src/index.js';
import type { Cell } from './axes.js';
import { Client, type Attempt } from './client.js';
import { answerAsUpstream, handle } from './handlers.js';
import { STACKS } from './stacks/index.js';
import type { Guard, Plan } from './stacks/stack.js';
import { moment, Work } from './work.js';

export const SHORT_PERIOD_MS = 150;

/** The application is some milliseconds from Redis, and another instance is next to it. */
export interface RedisAccess {
  far: Record<Cell['period'], Redis>;
  near: Locker;
}

export interface Surroundings {
  redis?: RedisAccess;
  /** Lets a test of the oracle break the application. */
  alter?: (plan: Plan) => Plan;
  /** How long to wait for the key to come free. */
  patienceMs?: number;
}

function guardsOf(cell: Cell, key: string): Guard[] {
  const once = {
    scope: key,
    ...(cell.upload === 'streamed' && { fingerprint: false }),
    // A loaded machine cannot always renew a lease as short as that period.
    ...(cell.period === 'short' && { expireTime: 600_000 }),
  };
  const lock = { key, ...(cell.guard === 'cooldown' && { cooldown: 600_000 }) };
  const guards: Guard[] = [];
  if (cell.guard === 'idempotent' || cell.guard === 'both')
    guards.push({ name: 'idempotent', options: once });
  if (cell.guard !== 'idempotent') guards.push({ name: 'lockAction', options: lock });
  return guards;
}

/** The application of one cell, with reqlock or without. */
export class Site {
  readonly work: Work;
  readonly arrived = moment();
  /** The server's listener has finished with the first request. */
  readonly served = moment();
  /** The names of the locker's events. */
  readonly events: string[] = [];
  readonly #key = randomUUID();
  readonly #locker: Locker;
  readonly #observer: Locker;
  readonly #closers: (() => unknown)[] = [];
  #port = 0;
  #attempts = 0;

  constructor(
    readonly cell: Cell,
    redis: RedisAccess | undefined,
  ) {
    this.work = new Work(cell);
    this.#locker = createLocker({
      ...(redis ? { redis: redis.far[cell.period], redisTimeout: 15_000 } : { store: 'memory' }),
      ...(cell.period === 'short' && { watchdogTimeout: SHORT_PERIOD_MS }),
    });
    this.#observer = redis?.near ?? this.#locker;
    for (const name of ['acquired', 'released', 'lost'] as const) {
      this.#locker.on(name, () => this.events.push(name));
    }
  }

  async start(isGuarded: boolean, alter = (plan: Plan) => plan) {
    const { cell, work } = this;
    const upstream =
      cell.handler === 'proxies' &&
      (await this.#listen(createServer((_req, res) => answerAsUpstream(res, work))));
    const listener = await STACKS[cell.stack](
      alter({
        cell,
        work,
        locker: this.#locker,
        guards: isGuarded ? guardsOf(cell, this.#key) : [],
        handle: (out) => handle(out, work, `http://127.0.0.1:${upstream}`),
        isHeld: async () => (await this.keyState()) === 'held',
        onClose: (close) => void this.#closers.push(close),
      }),
    );
    const server = (cell.protocol === 'http1' ? createServer() : createHttp2Server()) as Server;
    server.on('request', (req, res) => {
      const isFirst = req.headers['x-attempt'] === '1';
      // The application sees the response close before the test does.
      if (isFirst) res.on('close', () => setImmediate(work.closed.mark));
      // Over HTTP/2, Hono's server cuts the response off if nothing has read its request.
      if (cell.upload === 'none') req.resume();
      const serving = Promise.resolve(listener(req, res));
      if (!isFirst) return;
      this.arrived.mark();
      void serving.then(this.served.mark);
    });
    this.#port = await this.#listen(server);
  }

  send(attempt: Omit<Attempt, 'number'> = { key: 'first' }) {
    const client = new Client(this.#port, this.cell, { ...attempt, number: ++this.#attempts });
    this.#closers.push(client.close);
    return client;
  }

  /** Serves a request before the first one, and leaves no trace of it in the key. */
  async warmUp() {
    const client = new Client(this.#port, this.cell, { number: 0, key: 'warm-up' });
    this.#closers.push(client.close);
    await client.done.come;
    await this.#locker.forceUnlock(this.#key);
  }

  /** Of the key of `lockAction`, as another instance finds it. */
  async keyState() {
    const found = await this.#observer.inspect(this.#key);
    if (!found) return 'free';
    return found.kind === 'cooldown' ? 'cooling' : 'held';
  }

  async close() {
    for (const each of ['mayAnswer', 'mayFinish', 'closed'] as const) this.work[each].mark();
    await Promise.all(this.#closers.toReversed().map((close) => close()));
    await this.#locker.close({ drainMs: 0, force: true });
  }

  async #listen(server: Server) {
    const sockets: Socket[] = [];
    server.on('connection', (socket) => sockets.push(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    this.#closers.push(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
    return (server.address() as AddressInfo).port;
  }
}
