import { configError } from '../errors.js';
import { KINDS, type Kind } from '../stores/kinds.js';
import type { CommonOptions, LockerOptions } from './types.js';

export const DEFAULT_LEASE_MS = 30 * 60_000;
/** "Too many operations, please try again later!", as in the Java annotation. */
const DEFAULT_ERROR_MSG = '操作过于频繁，请稍后再试!';

/** What is fixed for one locker. */
export interface Settings extends Readonly<
  Required<Omit<LockerOptions, 'redis' | 'store' | 'instance'>>
> {
  /** What the Redis client puts before every key. Set-up must not call it: it may open the client. */
  readonly keyPrefix: () => string;
  readonly inMemory: boolean;
}

export const DEFAULT_SETTINGS: Settings = {
  keyPrefix: () => '',
  sysCode: '',
  defaults: {},
  redisTimeout: 2000,
  watchdogTimeout: 30_000,
  reentrant: false,
  inMemory: false,
};

/** The lock options of one use, complete and in milliseconds. */
export interface Policy {
  readonly name: string;
  readonly keyPrefix: Settings['keyPrefix'];
  /** What stands between `keyPrefix` and the application's key in Redis. */
  readonly prefix: string;
  readonly kind: Kind;
  readonly waitMs: number;
  readonly leaseMs: number;
  /** Whether the watchdog renews the lease. */
  readonly renewed: boolean;
  /** Takes the place of `leaseMs` wherever the death of the process would free the key. */
  readonly longLeaseMs: number | undefined;
  /** True if the lock must stay taken when its process dies. */
  readonly outlivesProcess?: boolean;
  readonly retryTimes: number;
  readonly sleepMills: number;
  readonly maxWaiters: number;
  readonly permits: number;
  readonly minReplicas: number;
  readonly cooldownMs: number;
  readonly status: number;
  readonly errorMsg: string;
}

export interface PolicyOptions extends CommonOptions {
  /** Only a string counts here. A function is called for each busy answer. */
  errorMsg?: unknown;
  /** A function selects the kind here. Its Action gives each call the limit. */
  permits?: number | ((...args: never) => unknown);
  /** For a kind that no option of the application selects. */
  kind?: Kind;
}

/** `layers` have been through `readOptions`. Each wins over the defaults and the earlier ones. */
export function resolvePolicy(
  settings: Settings,
  layers: PolicyOptions[],
  defaultName: string,
): Policy {
  const all: PolicyOptions[] = [settings.defaults, ...layers];
  // From the top down, so that a choice which a later layer replaces takes nothing from the defaults.
  const options = all.reduceRight((own, base) => overlay(base, own));
  const kind = kindOf(options) ?? 'plain';
  const conflict = findConflict(options, kind, settings);
  if (conflict) throw configError(conflict);
  // Idempotent work is renewed, so that a crash never blocks its retry for long.
  const { expireTime = kind === 'once' ? -1 : DEFAULT_LEASE_MS } = options;
  const isLong = kind === 'once' && options.expireTime === undefined;
  // An inherited message answers whenever a function returns none.
  const errorMsg = all.map((each) => each.errorMsg).findLast((each) => typeof each === 'string');
  return {
    name: options.name ?? defaultName,
    keyPrefix: settings.keyPrefix,
    prefix: prefixOf({ keyPrefix: '', sysCode: settings.sysCode }, options.namespace),
    kind,
    waitMs: Math.max(options.timeOut ?? 0, 0),
    leaseMs: expireTime === -1 ? settings.watchdogTimeout : Math.ceil(expireTime),
    renewed: expireTime === -1,
    longLeaseMs: isLong ? Math.max(DEFAULT_LEASE_MS, settings.watchdogTimeout) : undefined,
    retryTimes: options.retryTimes ?? 0,
    sleepMills: options.sleepMills ?? 100,
    maxWaiters: options.maxWaiters ?? 1000,
    permits: typeof options.permits === 'number' ? options.permits : 1,
    minReplicas: options.minReplicas ?? 0,
    cooldownMs: Math.ceil(options.cooldown ?? 0),
    status: options.status ?? 429,
    errorMsg: errorMsg ?? DEFAULT_ERROR_MSG,
  };
}

export function prefixOf(
  { keyPrefix, sysCode }: { keyPrefix: string; sysCode: string },
  namespace = 'RedisLock',
): string {
  return keyPrefix + (sysCode && `${sysCode}:`) + (namespace && `${namespace}:`);
}

/** Sorted, because callers that all take their keys in one order cannot deadlock. */
export function redisKeys({ keyPrefix, prefix }: Policy, keys: string[]): string[] {
  const start = keyPrefix() + prefix;
  return keys.map((key) => start + key).sort();
}

/** For a use that has several keys. */
export function requireOneKey({ kind }: Policy): void {
  if (!KINDS[kind].hasToken) return;
  throw configError('fencing takes one key, since each key has a counter of its own.');
}

function kindOf({ kind, mode, permits, fencing }: PolicyOptions): Kind | undefined {
  return kind ?? mode ?? (permits ? 'permits' : fencing ? 'fenced' : undefined);
}

function allowsCooldown(options: PolicyOptions): boolean {
  return !KINDS[kindOf(options) ?? 'plain'].insteadOfCooldown;
}

/** A layer's own kind of lock replaces the inherited one, with which it would conflict. */
function overlay(base: PolicyOptions, own: PolicyOptions): PolicyOptions {
  const options = { ...base, ...own };
  if (kindOf(own) || (own.cooldown && !allowsCooldown(base))) {
    options.mode = own.mode;
    options.permits = own.permits;
    options.fencing = own.fencing;
    if (!allowsCooldown(own)) options.cooldown = own.cooldown;
  }
  return options;
}

function findConflict(options: PolicyOptions, kind: Kind, settings: Settings): string | undefined {
  const { mode, permits, fencing, cooldown, minReplicas } = options;
  const { option, insteadOfCooldown } = KINDS[kind];
  if (mode && permits) return 'mode and permits are two kinds of lock. Choose one.';
  if (fencing && (mode ?? permits)) {
    const other = mode ? 'mode' : 'permits';
    return `fencing needs a plain lock, as in Redisson. Drop fencing or ${other}.`;
  }
  if (cooldown && insteadOfCooldown) {
    return `cooldown keeps everyone out, which ${option} must not do. Use ${insteadOfCooldown}.`;
  }
  if (minReplicas && settings.inMemory) {
    return 'minReplicas can never be met: the memory store has no replicas.';
  }
  return undefined;
}
