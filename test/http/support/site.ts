import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { connect, type AddressInfo, type Socket } from 'node:net';
import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import supertest from 'supertest';
import { engineOf } from '../../../src/core/engine.js';
import { createLocker, type LockerOptions, type LockEvent } from '../../../src/index.js';
import { gate, until } from '../../support/wait.js';
import { declareLacks } from './capabilities.js';
import type { Call, Framework, Handler, Native } from './framework.js';
import { frameworks } from './frameworks.js';

const EVENTS = ['acquired', 'busy', 'released', 'lost', 'unavailable', 'fallbackError'] as const;
type EventName = (typeof EVENTS)[number];

/** One instance of an application, with a locker of its own, served from its first request on. */
export class Site {
  readonly app;
  readonly locker;
  readonly events = {} as Record<EventName, LockEvent[]>;
  /** The calls of `ok`. */
  readonly ran: Call[] = [];
  readonly ok: Native;
  #server: Promise<Server> | undefined;
  readonly #sockets: Socket[] = [];

  constructor(
    readonly framework: Framework,
    options: LockerOptions = {},
  ) {
    this.app = framework.createApp();
    this.locker = createLocker(options.redis ? options : { store: 'memory', ...options });
    for (const name of EVENTS) {
      this.events[name] = [];
      this.locker.on(name, (event) => this.events[name].push(event));
    }
    this.ok = framework.handle((call) => {
      this.ran.push(call);
      call.reply({ keys: call.lock?.keys });
    });
  }

  /** `lockAction`, on the key 'k' unless told otherwise. */
  lock(options: object = {}, handler?: Handler) {
    const { adapter, bare } = this.framework;
    return adapter.lockAction(this.locker, { key: 'k', ...options }, handler && bare(handler));
  }

  table(routes: object[], shared?: object) {
    return this.framework.adapter.lockRoutes(this.locker, routes, shared);
  }

  /** Serves '/' by any method. */
  serve(...middleware: Native[]) {
    this.app.route('all', '/', ...middleware);
  }

  async port() {
    this.#server ??= (async () => {
      const server = createServer(await this.app.listener()).listen(0, '127.0.0.1');
      await once(server, 'listening');
      return server;
    })();
    return ((await this.#server).address() as AddressInfo).port;
  }

  async send(path = '/', { method = 'post', body, headers = {} }: Sent = {}) {
    const client = supertest(`http://127.0.0.1:${await this.port()}`);
    return await client[method](path).set(headers).send(body);
  }

  /** Writes raw requests to one connection. `received` grows as the answers come. */
  async open(...requests: string[]) {
    const socket = connect(await this.port(), '127.0.0.1');
    this.#sockets.push(socket);
    const closed = new Promise((resolve) => socket.once('close', resolve));
    const client = { received: '', closed, leave: () => void socket.destroy() };
    socket.on('data', (chunk) => (client.received += chunk));
    // The server cuts some responses off on purpose.
    socket.on('error', () => {});
    socket.write((requests.length > 0 ? requests : [rawRequest('/')]).join(''));
    return client;
  }

  /** After a turn of the event loop, in which a release that was due would have happened. */
  async isHeld(key = 'k') {
    await nextTurn();
    return (await this.locker.inspect(key)) !== null;
  }

  untilFree(key = 'k') {
    return until(async () => !(await this.isHeld(key)), 5000);
  }

  untilWaiting(count: number) {
    return until(() => engineOf(this.locker, 'test').census().waiting.length === count, 5000);
  }

  /** Every lock that was granted has been released, once, and none was lost. */
  async expectAllReleased(count = 1) {
    const { acquired, released, lost } = this.events;
    await until(() => released.length + lost.length >= count, 5000);
    await nextTurn();
    const counts = { acquired: acquired.length, released: released.length, lost: lost.length };
    expect(counts).to.eql({ acquired: count, released: count, lost: 0 });
  }

  async close() {
    for (const socket of this.#sockets) socket.destroy();
    const server = await this.#server;
    server?.close().closeAllConnections();
    await this.locker.close({ drainMs: 0, force: true });
  }
}

export interface Sent {
  method?: 'get' | 'head' | 'post' | 'delete';
  body?: object | string;
  headers?: Record<string, string>;
}

export function rawRequest(target: string, method = 'POST', ...headers: string[]) {
  return [`${method} ${target} HTTP/1.1`, 'Host: localhost', ...headers, '', ''].join('\r\n');
}

/** A handler that stops until `resume`, and then does `finish`. */
export function paused(finish: Handler = (call) => call.reply()) {
  const entry = gate<Call>();
  const exit = gate();
  const handler: Handler = async (call) => {
    entry.open(call);
    await exit.opened;
    return finish(call);
  };
  return { handler, entered: entry.opened, resume: exit.open };
}

/** A stream that has said 'first', and is still open. */
export function openStream() {
  const source = new PassThrough();
  source.write('first');
  return source;
}

/** Hangs up, and waits until the server has seen it. */
export async function leave(client: { leave(): void }, { req }: Call) {
  const closed = new Promise((resolve) => req.socket.once('close', resolve));
  client.leave();
  await closed;
}

/** Makes a function of `query` and `params` into one of the framework's request. */
export function ofRequest({ view }: Framework, read: (request: Call) => unknown) {
  return (subject: never) => read((view?.(subject) ?? subject) as Call);
}

export type Suite = (newSite: (options?: LockerOptions) => Site, framework: Framework) => void;

/** Describes `suite` once for each framework, or for each of one family, and closes its sites. */
export function onEachFramework(title: string, suite: Suite, family?: Framework['family']) {
  for (const framework of frameworks.filter((each) => !family || each.family === family)) {
    describe(`${title}, on ${framework.name}`, () => {
      const sites: Site[] = [];
      declareLacks(framework.lacks ?? []);
      afterEach(() => Promise.all(sites.splice(0).map((site) => site.close())));
      suite((options) => sites[sites.push(new Site(framework, options)) - 1]!, framework);
    });
  }
}
