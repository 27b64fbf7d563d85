import type { Redis } from 'ioredis';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { RedisServer } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { until } from '../support/wait.js';

/** Gives a suite one server, emptied after each test, and lockers on it. */
export function onRedis() {
  const open: Locker[] = [];
  const context = {
    server: undefined as unknown as RedisServer,
    admin: undefined as unknown as Redis,

    async locker(options: LockerOptions = {}) {
      const redis = context.server.client();
      await redis.ping();
      const locker = createLocker({ redis, sysCode: 'shop', ...options }).on('lost', () => {});
      open.push(locker);
      return locker;
    },

    /** The messages published on a channel, as Java would hear them. */
    async listen(channel: string) {
      const heard: string[] = [];
      const subscriber = context.server.client().on('message', (_, text) => heard.push(text));
      await subscriber.subscribe(channel);
      return async () => (await subscriber.unsubscribe(), heard);
    },

    /** Resolves once a waiter has subscribed, and the look that follows has been answered. */
    async untilQuiet() {
      await until(async () => (await waitedChannels(context.admin)).length > 0);
      for (let trips = 0; trips < 2; trips++)
        await Promise.all(open.map((each) => each.inspect('-')));
    },

    /** How many scripts Redis ran during `work`, not counting a first load of their source. */
    async countScripts(work: () => Promise<unknown>) {
      await context.admin.config('RESETSTAT');
      await work();
      const stats = await context.admin.info('commandstats');
      return Number(/cmdstat_evalsha:calls=(\d+)/.exec(stats)?.[1] ?? 0);
    },
  };
  before(async () => {
    context.server = await RedisServer.start();
    context.admin = context.server.client();
  });
  afterEach(async () => {
    await Promise.all(open.splice(0).map((locker) => locker.close({ drainMs: 0 })));
    await context.admin.flushall();
  });
  after(() => context.server.stop());
  return context;
}
