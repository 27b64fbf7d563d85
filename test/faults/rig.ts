import { EventEmitter } from 'node:events';
import { expect } from 'chai';
import { Redis, type RedisOptions } from 'ioredis';
import { Redis as Redis5 } from 'ioredis5';
import { createLocker } from '../../src/index.js';
import type { Locker, LockerOptions, LockEvent, ManualOptions } from '../../src/index.js';
import { FaultProxy } from '../support/proxy.js';
import { RedisServer } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { everyKind, hold, KINDS, lockKeys, useEveryKind } from './kinds.js';
import { entriesLeft, watchTimers } from './leaks.js';
import { within } from './stopwatch.js';

export const REDIS_TIMEOUT = 500;
/** What a call may take beyond its own wait. */
export const BOUND = REDIS_TIMEOUT + 50;

const CONNECTIONS: Record<string, typeof Redis | undefined> = {
  'ioredis 5': Redis5 as unknown as typeof Redis,
  'ioredis 6': Redis,
  'a URL': undefined,
};

interface Setup {
  locker?: LockerOptions;
  /** For the application's client. */
  client?: RedisOptions;
  /** Leaves the proxy out. */
  direct?: boolean;
  /** A fault that is there before the locker connects. */
  atStart?(rig: Rig): Promise<unknown>;
  password?: string;
  /** Lines of redis.conf. */
  config?: string[];
  /** The test closes the locker. */
  closes?: boolean;
  /** One connection at a time, for a test that concerns the whole process. */
  alone?: boolean;
}

/** Probes until `probe` finds nothing, and fails with what it still finds. */
export async function expectNone(what: string, probe: () => unknown[] | Promise<unknown[]>) {
  await until(async () => (await probe()).length === 0, 5000).catch(async () => {
    expect(await probe(), what).to.deep.equal([]);
  });
}

/** A locker behind a proxy, and a rival in another instance's place that no network fault hits. */
export class Rig {
  locker!: Locker;
  /** The application's client, unless the locker has a URL. */
  client: Redis | undefined;
  readonly server: RedisServer;
  readonly proxy: FaultProxy;
  readonly admin: Redis;
  readonly rival: Locker;
  /** A test that expects losses takes them out; any that remain were false. */
  readonly losses: LockEvent[] = [];

  private constructor(server: RedisServer, proxy: FaultProxy) {
    this.server = server;
    this.proxy = proxy;
    this.admin = server.client({ retryStrategy: () => 20, maxRetriesPerRequest: null });
    this.rival = createLocker({ redis: this.admin }).on('lost', () => {});
  }

  static async start(config?: string[]) {
    const server = await RedisServer.start({ config });
    return new Rig(server, await FaultProxy.start(server.port));
  }

  async connect(Client: typeof Redis | undefined, setup: Setup) {
    await setup.atStart?.(this);
    const { host, port } = setup.direct ? this.server : this.proxy;
    const { password } = setup;
    // ioredis's own pauses between attempts grow to seconds, which would only slow the tests.
    const options = { port, password, retryStrategy: () => 50, ...setup.client };
    this.client = Client && this.server.client(options, Client);
    const redis = this.client ?? `redis://${password ? `:${password}@` : ''}${host}:${port}`;
    this.locker = createLocker({ redis, redisTimeout: REDIS_TIMEOUT, ...setup.locker });
    this.locker.on('lost', (event) => this.losses.push(event)).on('unavailable', () => {});
    if (!setup.atStart) await this.expectToWork();
  }

  async expectToWork() {
    await this.recovered();
    await useEveryKind(this.locker, 'any');
    await expectNone('keys', () => lockKeys(this.admin));
  }

  recovered() {
    return until(async () => (await this.locker.inspect('any').catch(() => false)) === null);
  }

  /** Every kind fails within its bound, with this code. Resolves with the errors. */
  expectRefusals(code: string, stem: string, options: ManualOptions = {}) {
    return everyKind(async (kind) => {
      const attempt = () => rejection(hold(this.locker, kind, stem, options));
      const error = await within((options.timeOut ?? 0) + BOUND, attempt);
      expect(error.code, kind.name).to.equal(code);
      return error;
    });
  }

  /** Starts a waiter of every kind, and resolves once they all listen. */
  async startWaiters(stem: string, options?: ManualOptions) {
    const granted = everyKind((kind) =>
      hold(this.locker, kind, stem, { timeOut: 15_000, ...options }),
    );
    // The test awaits it later, and may reject it first.
    granted.catch(() => {});
    await this.listening(stem);
    return { granted };
  }

  async listening(stem: string) {
    const channels = () => this.admin.pubsub('CHANNELS', `*:${stem}:*`);
    await until(async () => (await channels()).length === KINDS.length);
  }

  /** Takes out one loss of every kind. */
  expectLosses() {
    expect(this.losses.splice(0)).to.have.length(KINDS.length);
  }

  async expectNothingLeft(pendingTimers: () => string[]) {
    await expectNone('keys', () => lockKeys(this.admin));
    await expectNone('subscriptions', () => waitedChannels(this.admin));
    await expectNone('timers', pendingTimers);
    await expectNone('entries', () => entriesLeft(this.locker));
    expect(this.losses, 'false losses').to.deep.equal([]);
    if (this.client) {
      expect(this.client.listenerCount('ready'), 'listeners').to.equal(0);
      expect(this.client.listenerCount('error'), "listeners, with the test's own").to.equal(1);
    }
    await Promise.all([this.locker.close(), this.rival.close({ drainMs: 0, force: true })]);
    if (this.client) {
      expect(this.client.getMaxListeners()).to.equal(EventEmitter.defaultMaxListeners);
    }
    const connections = async () =>
      String(await this.admin.client('LIST'))
        .trim()
        .split('\n');
    // The admin's connection stays, as the application's does.
    await until(async () => (await connections()).length === (this.client ? 2 : 1));
    if (this.client) expect(await this.client.ping()).to.equal('PONG');
  }

  async stop() {
    await Promise.all([this.locker, this.rival].map((each) => each?.close({ drainMs: 0 })));
    await Promise.all([this.server.stop(), this.proxy.stop()]);
  }
}

/** Lets every rig's step end before it reports a failure, with the connection that had it. */
async function onEach(rigs: Map<string, Rig>, step: (rig: Rig, name: string) => Promise<unknown>) {
  const failures: Error[] = [];
  const note = (name: string) => (error: Error) =>
    failures.push(Object.assign(error, { message: `On ${name}: ${error.message}` }));
  await Promise.all(Array.from(rigs, ([name, rig]) => step(rig, name).catch(note(name))));
  if (failures[0]) throw failures[0];
}

/**
 * Runs `body` on every way of connecting, and then checks that the locker works again and has left
 * nothing behind. Mocha itself fails a test for an uncaught error or an unhandled rejection.
 */
export function itSurvives(title: string, body: (rig: Rig) => Promise<unknown>, setup: Setup = {}) {
  const all = Object.keys(CONNECTIONS);
  for (const names of setup.alone ? all.map((name) => [name]) : [all]) {
    it(`${title} (${names.join(', ')})`, async () => {
      const rigs = new Map<string, Rig>();
      const timers = watchTimers();
      try {
        for (const name of names) rigs.set(name, await Rig.start(setup.config));
        await onEach(rigs, (rig, name) => rig.connect(CONNECTIONS[name], setup));
        await onEach(rigs, body);
        if (!setup.closes) await onEach(rigs, (rig) => rig.expectToWork());
        await onEach(rigs, (rig) => rig.expectNothingLeft(timers.pending));
      } finally {
        timers.stop();
        await onEach(rigs, (rig) => rig.stop());
      }
    });
  }
}
