// Each library behind one face. Peers retry every 10 ms, with logging and renewal off.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { LockFactory } from '@verrou/core';
import { RedisStore } from '@verrou/core/drivers/redis';
import { Mutex } from 'redis-semaphore';

const LEASE_MS = 30 * 60_000;
const WAIT_MS = 60_000;
const RETRY_MS = 10;
const OWN_BUILD = new URL('../../dist/', import.meta.url);

/** `take` resolves with a handle, or null when busy and not asked to wait. */
function peer(take, release, takeRenewed) {
  const guard = async (key, work, wait) => {
    const handle = await take(key, wait);
    if (!handle) throw Object.assign(new Error(`${key} was busy`), { code: 'LOCK_BUSY' });
    if (work) await work();
    await release(handle);
  };
  return { take, release, guard, takeRenewed };
}

async function reqlock(redis, { build = OWN_BUILD, reentrant, idempotent, renewalMs }) {
  const load = (file) => import(new URL(`esm/${file}.js`, build));
  const { createLocker } = await load('index');
  const locker = createLocker({ redis, reentrant, watchdogTimeout: renewalMs && 3 * renewalMs });
  const nothing = () => {};
  return {
    async middleware(framework, key) {
      const adapter = await load(`adapters/${framework}/index`);
      if (idempotent) return adapter.idempotent(locker, { scope: 'shop' });
      return adapter.lockAction(locker, { key });
    },
    guard: (key, work, wait) =>
      locker.withLock(key, work ?? nothing, wait ? { timeOut: WAIT_MS } : undefined),
    takeRenewed: (key) => locker.lock(key, { expireTime: -1 }),
    release: (lock) => lock.unlock(),
  };
}

function verrou(redis) {
  const logger = { debug() {}, child: () => logger };
  const retry = { delay: RETRY_MS, timeout: WAIT_MS };
  const factory = new LockFactory(new RedisStore({ connection: redis }), { retry, logger });
  const take = async (key, wait) => {
    const lock = factory.createLock(key, LEASE_MS);
    return (await (wait ? lock.acquire() : lock.acquireImmediately())) ? lock : null;
  };
  return peer(take, (lock) => lock.release());
}

function redisSemaphore(redis, { renewalMs }) {
  const base = { lockTimeout: LEASE_MS, refreshInterval: 0, retryInterval: RETRY_MS };
  const once = { ...base, acquireAttemptsLimit: 1 };
  const waiting = { ...base, acquireTimeout: WAIT_MS };
  const renewed = { ...once, lockTimeout: 3 * renewalMs, refreshInterval: renewalMs };
  const take = async (key, options) => {
    const mutex = new Mutex(redis, key, options);
    return (await mutex.tryAcquire()) ? mutex : null;
  };
  return peer(
    (key, wait) => take(key, wait ? waiting : once),
    (mutex) => mutex.release(),
    (key) => take(key, renewed),
  );
}

function setNx(redis) {
  const lua = "if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end";
  redis.defineCommand('releaseIfOwner', { numberOfKeys: 1, lua });
  const take = async (key, wait) => {
    const owner = randomUUID();
    while (!(await redis.set(key, owner, 'PX', LEASE_MS, 'NX'))) {
      if (!wait) return null;
      await pause(RETRY_MS);
    }
    return { key, owner };
  };
  return peer(take, ({ key, owner }) => redis.releaseIfOwner(key, owner));
}

export const libraries = {
  reqlock,
  '@verrou/core': verrou,
  'redis-semaphore': redisSemaphore,
  'SET NX': setNx,
  unlocked: () => ({}),
};
