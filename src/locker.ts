import { EventEmitter } from 'node:events';
import { Engine, ENGINE } from './core/engine.js';
import { Events, type LockEvents } from './core/events.js';
import type { Scope } from './core/held-lock.js';
import { HOLD_NAME, resumeHold, takeHold } from './core/holds.js';
import { LockHandle } from './core/lock-handle.js';
import { RecentPolicies } from './core/recent-policies.js';
import { ResumedHold } from './core/resumed-hold.js';
import { closedError, configError, fromStoreError, isLockError, keyError } from './errors.js';
import type { RunOnceOptions } from './idempotency/options.js';
import { runOnce, type RunOnceResult } from './idempotency/run-once.js';
import { keysOf, redisNamesOf, type Keys } from './keys/manual-keys.js';
import type { Lock } from './lock.js';
import { DEFAULT_SETTINGS, resolvePolicy, type Policy, type Settings } from './options/policy.js';
import { redisFrom } from './options/redis.js';
import { aFunction } from './options/rules.js';
import { closeSchema, defaultsSchema, lockerSchema, manualSchema } from './options/schemas.js';
import { readBaseOptions, readOptions } from './options/schemas.js';
import type { CloseOptions, LockerOptions, ManualOptions, RedisTarget } from './options/types.js';
import { check, validate } from './options/validate.js';
import { MemoryStore } from './stores/memory/memory-store.js';
import { ownerIds, withInstances } from './stores/owner.js';
import { RedisStore } from './stores/redis/redis-store.js';
import type { LockInfo, Store } from './stores/store.js';

type HoldOptions = Omit<ManualOptions, 'cooldown' | 'owner' | 'permits' | 'mode'> & {
  expireTime: number;
  mode?: 'write';
};
type KeyOptions = Pick<ManualOptions, 'namespace'>;

export interface Locker extends EventEmitter<LockEvents> {
  /** Takes a literal key, or several. Rejects with LOCK_BUSY if someone else holds one. */
  lock(key: Keys, options?: Omit<ManualOptions, 'cooldown'>): Promise<Lock>;
  /** As `lock`, but resolves null when busy. */
  tryLock(key: Keys, options?: Omit<ManualOptions, 'cooldown'>): Promise<Lock | null>;
  /** Runs `work` under the lock and releases it, whatever happens. */
  withLock<Result>(
    key: Keys,
    work: (lock: Lock) => Result | PromiseLike<Result>,
    options?: ManualOptions,
  ): Promise<Result>;
  /** Runs `work` unless it has succeeded under this key already, or is running now. */
  runOnce<Result>(
    key: string,
    work: (lock: Lock) => Result | PromiseLike<Result>,
    options?: RunOnceOptions,
  ): Promise<RunOnceResult<Result>>;
  /**
   * Takes keys for `expireTime`, on behalf of whoever has the token that it resolves with. The hold
   * outlives this process. Rejects with LOCK_BUSY, and takes nothing, if one of the keys is taken.
   */
  hold(key: Keys, options: HoldOptions): Promise<string>;
  /** The lock of a token from `hold`, on any instance. Null once the hold has ended. */
  resume(token: string): Promise<Lock | null>;
  /** Who holds a key and for how long, or null if it is free. It also takes a full Redis key. */
  inspect(key: string, options?: KeyOptions): Promise<LockInfo | null>;
  /** Frees a key whoever holds it. False if it was free, or holds something that is not a lock. */
  forceUnlock(key: string, options?: KeyOptions): Promise<boolean>;
  /** Refuses new locks, ends waiters, drains holders and closes the connections that it opened. */
  close(options?: CloseOptions): Promise<void>;
}

/** The name of a manual lock that has none. Its key cannot serve, as names label metrics. */
const MANUAL_NAME = 'manual';

export function createLocker(options: LockerOptions): Locker {
  return new ManualLocker(validate(options ?? {}, lockerSchema, 'createLocker'));
}

class ManualLocker extends EventEmitter<LockEvents> implements Locker {
  readonly #engine: Engine;
  readonly #defaultPolicy: Policy;
  readonly #recentPolicies = new RecentPolicies();

  constructor({ redis, store, instance, defaults = {}, ...given }: LockerOptions) {
    super();
    if (!redis === !store) throw configError(redis ? BOTH_STORES : NO_STORE);
    const settings = {
      ...DEFAULT_SETTINGS,
      ...given,
      defaults: readBaseOptions(defaults, defaultsSchema, 'defaults'),
      inMemory: !redis,
    };
    // Defaults that conflict must throw before a connection is opened.
    resolvePolicy(settings, [], MANUAL_NAME);
    const events = new Events(this);
    this.#engine = new Engine(
      storeFor(redis, settings, events),
      settings,
      events,
      ownerIds(instance),
    );
    this.#defaultPolicy = resolvePolicy(this.#engine.settings, [], MANUAL_NAME);
  }

  get [ENGINE](): Engine {
    return this.#engine;
  }

  async lock(key: Keys, options?: ManualOptions): Promise<Lock> {
    return await this.#lockUntilUnlocked(key, options, 'lock');
  }

  async tryLock(key: Keys, options?: ManualOptions): Promise<Lock | null> {
    try {
      return await this.#lockUntilUnlocked(key, options, 'tryLock');
    } catch (error) {
      if (isLockError(error) && error.code === 'LOCK_BUSY') return null;
      throw error;
    }
  }

  async withLock<Result>(
    key: Keys,
    work: (lock: Lock) => Result | PromiseLike<Result>,
    options?: ManualOptions,
  ): Promise<Result> {
    check(work, aFunction, 'The second argument of withLock');
    const scope = this.#scopeOf(options);
    const policy = this.#policyOf(options, 'withLock');
    const lock = await this.#engine.acquire(keysOf(key, policy), policy, scope, options?.signal);
    return await this.#engine.runAndRelease(scope, lock, () => work(this.#engine.handleFor(lock)));
  }

  runOnce<Result>(
    key: string,
    work: (lock: Lock) => Result | PromiseLike<Result>,
    options?: RunOnceOptions,
  ): Promise<RunOnceResult<Result>> {
    return runOnce(this.#engine, key, work, options);
  }

  async hold(key: Keys, options: ManualOptions = {}): Promise<string> {
    const own = readOptions(options, manualSchema, 'hold');
    const policy = resolvePolicy(this.#engine.settings, [own], HOLD_NAME);
    if (!options.expireTime || policy.renewed) throw configError(HOLD_NEEDS_LEASE);
    if (options.cooldown || options.owner) throw configError(HOLD_STANDS_ALONE);
    return await takeHold(this.#engine, keysOf(key, policy), policy, options.signal);
  }

  async resume(token: string): Promise<Lock | null> {
    if (typeof token !== 'string') throw keyError('the token of a hold is missing, or is not text');
    if (this.#engine.state === 'closed') throw closedError();
    return await resumeHold(this.#engine, token);
  }

  async inspect(key: string, options?: KeyOptions): Promise<LockInfo | null> {
    const inspect = (name: string): Promise<LockInfo | null> => this.#engine.store.inspect(name);
    return withInstances(await this.#examine('inspect', key, options, inspect));
  }

  forceUnlock(key: string, options?: KeyOptions): Promise<boolean> {
    return this.#examine('forceUnlock', key, options, (name) =>
      this.#engine.store.forceUnlock(name),
    );
  }

  async close(options: CloseOptions = {}): Promise<void> {
    const { drainMs = 5000, force = false } = validate(options, closeSchema, 'close');
    await this.#engine.close(drainMs, force);
  }

  async #lockUntilUnlocked(
    key: Keys,
    options: ManualOptions | undefined,
    where: string,
  ): Promise<Lock> {
    if (options?.cooldown) throw configError(COOLDOWN_NEEDS_WORK);
    let policy = this.#policyOf(options, where);
    // A caller that chooses a lease may mean the key to stay taken after its process has ended.
    if (options?.expireTime && !policy.renewed) policy = { ...policy, outlivesProcess: true };
    const scope = this.#scopeOf(options);
    const lock = await this.#engine.acquire(keysOf(key, policy), policy, scope, options?.signal);
    return this.#engine.handleFor(lock);
  }

  #policyOf(options: ManualOptions | undefined, where: string): Policy {
    if (options === undefined) return this.#defaultPolicy;
    let policy = this.#recentPolicies.find(options);
    if (!policy) {
      const own = readOptions(options, manualSchema, where);
      policy = resolvePolicy(this.#engine.settings, [own], MANUAL_NAME);
      this.#recentPolicies.add(options, policy);
    }
    return policy;
  }

  #scopeOf(options: ManualOptions | undefined): Scope {
    if (options?.owner instanceof ResumedHold) throw configError(HOLD_IS_NO_OWNER);
    const scope = this.#engine.scopes.current;
    const owner = options?.owner && LockHandle.unwrap(options.owner);
    return owner && !scope.includes(owner) ? [...scope, owner] : scope;
  }

  async #examine<Result>(
    where: string,
    key: string,
    options: KeyOptions = {},
    ask: (name: string) => Promise<Result>,
  ): Promise<Result> {
    const { settings, state } = this.#engine;
    const { namespace = settings.defaults.namespace } = validate(options, manualSchema, where);
    const [name, fullName] = redisNamesOf(key, settings, namespace);
    if (state === 'closed') throw closedError();
    try {
      const found = await ask(name);
      return found || !fullName ? found : await ask(fullName);
    } catch (error) {
      throw fromStoreError(error);
    }
  }
}

function storeFor(
  redis: LockerOptions['redis'],
  settings: Settings,
  events: Events,
): Store | (() => Store) {
  const open = (target: RedisTarget): Store =>
    new RedisStore(target, settings.redisTimeout, {
      periodMs: settings.watchdogTimeout,
      onRemoved: ({ key, name = MANUAL_NAME }, owner) =>
        events.emit('reclaimed', { keys: [key], name, waitedMs: 0, owner }),
    });
  if (typeof redis === 'function') return () => open(redisFrom(redis));
  return redis ? open(redis) : new MemoryStore();
}

const NO_STORE =
  'createLocker needs `redis`: an ioredis client or a URL. Is REDIS_URL set? ' +
  "For locks that hold within one process only, pass `store: 'memory'` instead.";
const BOTH_STORES = 'createLocker takes `redis` or `store`, not both.';
const HOLD_NEEDS_LEASE =
  'hold needs an expireTime of its own, above 0. No process renews a hold, so it must end by itself.';
const HOLD_STANDS_ALONE = 'hold takes neither cooldown nor owner, because it outlasts its caller.';
const HOLD_IS_NO_OWNER =
  'owner cannot be a resumed hold, because any instance may end that. It has its keys already.';
const COOLDOWN_NEEDS_WORK =
  'cooldown starts when work succeeds, which lock and tryLock cannot see. Use withLock.';
