import type { Lock } from '../lock.js';

export type TimeUnit = 'milliseconds' | 'seconds' | 'minutes' | 'hours' | 'days';

/** What a key function returns: one literal key, or several. */
export type KeyResult = string | number | readonly (string | number)[];

/** The options that middleware, decorator and manual API share. */
export interface CommonOptions {
  /** How long one attempt waits. Default -1: no wait. */
  timeOut?: number;
  /** The fixed lease, or -1 to be renewed until released. Default 30 minutes. */
  expireTime?: number;
  /** The unit of the `timeOut` and `expireTime` written beside it. Default milliseconds. */
  timeUnit?: TimeUnit;
  /** Further attempts after the first. Default 0. */
  retryTimes?: number;
  /** Milliseconds between attempts. Default 100. */
  sleepMills?: number;
  /** Status of the busy answer. Default 429. */
  status?: number;
  /** Middle part of the Redis key. Default 'RedisLock'. */
  namespace?: string;
  /** Label in events, metrics and warnings. */
  name?: string;
  /** Waiters per key in this process; one more is busy at once. Default 1000. */
  maxWaiters?: number;
  /** Readers share the key, and a writer has it alone. */
  mode?: 'read' | 'write';
  /** Sets `lock.fencingToken`. */
  fencing?: boolean;
  /** Milliseconds for which the key stays taken after success. */
  cooldown?: number;
  /** Replicas that must have the lock before it counts as taken. */
  minReplicas?: number;
}

/** For a use that has no request or arguments from which to work out its limit. */
export interface FixedPermits {
  /** At most this many holders of the key at once. */
  permits?: number;
}

export interface HttpOnlyOptions {
  /** 'proceed' runs the handler unlocked when Redis cannot be reached. Default 'reject'. */
  onUnavailable?: 'reject' | 'proceed';
  /** Hands the error to the application's error handler instead of answering. */
  forwardErrors?: boolean;
  /** Milliseconds for which a lock outlives a client that left before its handler finished. */
  abortGrace?: number;
}

/** The options that are worked out from a request, or from a method's arguments. */
export interface CallOptions<Args extends unknown[]> {
  /** A template such as 'order:<body.id>', several of them, or a function. Default 'default'. */
  key?: string | readonly string[] | ((...args: Args) => KeyResult | Promise<KeyResult>);
  /** At most this many holders of the key at once. A function gives the limit for each call. */
  permits?: number | ((...args: Args) => number | Promise<number>);
  /** Message of the busy answer. */
  errorMsg?: string | ((...args: Args) => string | Promise<string>);
  /** True runs the work with no lock. */
  skip?: (...args: Args) => boolean | Promise<boolean>;
}

export interface DefaultOptions extends CommonOptions, FixedPermits, HttpOnlyOptions {
  key?: string | readonly string[];
  errorMsg?: string;
}

export interface ManualOptions extends CommonOptions, FixedPermits {
  /** Message of the LOCK_BUSY error. */
  errorMsg?: string;
  /** Cancels the wait, which rejects with the signal's reason. */
  signal?: AbortSignal;
  /** A held lock whose keys this call may re-enter. */
  owner?: Lock;
}

/** An ioredis `Redis` or `Cluster`, of version 5 or 6. */
export interface RedisClient {
  readonly isCluster: boolean;
  readonly status: string;
}

/** The ioredis options that say where Redis is. Its other options may stand beside them. */
export interface RedisAddress {
  host?: string | undefined;
  port?: number | undefined;
  path?: string | undefined;
  sentinels?: readonly object[] | undefined;
}

/** An ioredis client, ioredis options or a redis:// URL. */
export type RedisTarget =
  RedisClient | RedisAddress | (RedisAddress & Record<string, unknown>) | string;

export interface LockerOptions {
  /** The Redis to use, or a function that gives it at first use. Give either this or `store`. */
  redis?: RedisTarget | (() => RedisTarget | undefined) | undefined;
  /** Keeps locks in this locker's memory, with no Redis. */
  store?: 'memory';
  /** First part of every Redis key. */
  sysCode?: string;
  /** Names this process in its owner ids, so that `inspect` can tell who holds a lock. */
  instance?: string | undefined;
  /** Lock options that every use starts from. */
  defaults?: DefaultOptions;
  /** Milliseconds after which Redis counts as unavailable for one operation. Default 2000. */
  redisTimeout?: number;
  /** The TTL under `expireTime: -1`, renewed every third of it. Default 30000. */
  watchdogTimeout?: number;
  /** Lets nested calls re-enter their caller's locks, through AsyncLocalStorage. */
  reentrant?: boolean;
}

export interface CloseOptions {
  /** Milliseconds that holders get to finish. Default 5000. */
  drainMs?: number;
  /** Releases the locks still held after that, rather than leaving them to expire. */
  force?: boolean;
}
