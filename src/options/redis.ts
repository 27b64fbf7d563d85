import { configError } from '../errors.js';
import { rule } from './rules.js';
import type { LockerOptions, RedisTarget } from './types.js';
import { check } from './validate.js';

/** Without one of these ioredis takes localhost, where a lock excludes no other machine. */
const ADDRESS_OPTIONS = ['host', 'port', 'path', 'sentinels', 'Connector'];

const BAD_URL =
  'redis of createLocker is not a valid URL. Its form is redis://user:password@host:port/db. ' +
  'Write the user and the password with encodeURIComponent(), because %, #, / and ? have a ' +
  'meaning in a URL, or pass { host, port, password } instead.';
const OTHER_CLIENT =
  'redis of createLocker is a client, but not one of ioredis 5 or 6. In place of a node-redis ' +
  "client, pass its URL. In place of a mock such as ioredis-mock, pass `store: 'memory'`.";
const URL_OBJECT = 'redis of createLocker is a URL object. Pass its `href`.';
const NODE_REDIS_OPTIONS =
  'redis of createLocker has options of node-redis. Pass the URL itself, or ioredis options ' +
  'such as { host, port, password }.';
const BAD_SENTINELS =
  'redis of createLocker has `sentinels`, so it needs at least one { host, port } in that list, ' +
  "and the master's `name`.";
const NOTHING_RETURNED =
  'The function in redis of createLocker returned nothing. It must return an ioredis client or ' +
  'a URL. Is REDIS_URL set?';
const PROMISE_RETURNED =
  'The function in redis of createLocker returned a promise. Return the ioredis client itself, ' +
  'which need not be connected yet.';

const SCHEME = /^rediss?:\/\//;

/** The mistakes that people make most get an error of their own, which names the way forward. */
const aTarget = rule<RedisTarget>(
  'an ioredis client, ioredis options such as { host, port }, or a redis:// URL',
  (value) => {
    if (typeof value !== 'string') return isClientOrOptions(value);
    if (SCHEME.test(value) && !isRedisUrl(value)) throw configError(BAD_URL);
    return SCHEME.test(value);
  },
);

export const aRedis = rule<NonNullable<LockerOptions['redis']>>(
  `${aTarget.expects}, or a function that returns one`,
  (value) => typeof value === 'function' || aTarget.accepts(value),
);

/** Calls the function form of the option, and checks its result. */
export function redisFrom(give: () => unknown): RedisTarget {
  const target = give();
  if (!target) throw configError(NOTHING_RETURNED);
  if (target instanceof Promise) {
    // Nobody else has this promise, and its rejection would end the process.
    target.catch(() => {});
    throw configError(PROMISE_RETURNED);
  }
  check(target, aTarget, 'The result of the function in redis of createLocker');
  return target;
}

/** Whether the text has the form redis[s]://[[user]:password@]host[:port][/db][?options]. */
export function isRedisUrl(text: string): boolean {
  try {
    const { username, password, hostname, pathname, searchParams, hash } = new URL(text);
    decodeURIComponent(`${username}:${password}`);
    // The start of a password such as 123/abc passes for a port, and the rest for what follows one.
    if ([...searchParams.keys(), hash].join().includes('@')) return false;
    return SCHEME.test(text) && hostname !== '' && /^(\/\d+)?\/?$/.test(pathname);
  } catch {
    // The parser's own error holds the URL, and so the password.
    return false;
  }
}

function isClientOrOptions(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  const given = value as Record<string, unknown>;
  if ('isCluster' in given && 'sendCommand' in given && 'status' in given) return true;
  if ('sendCommand' in given || 'eval' in given) throw configError(OTHER_CLIENT);
  if (value instanceof URL) throw configError(URL_OBJECT);
  if (given.url !== undefined || given.socket !== undefined) throw configError(NODE_REDIS_OPTIONS);
  if (given.sentinels && !given.Connector && !namesMaster(given)) throw configError(BAD_SENTINELS);
  // Only an object's own options reach ioredis.
  return ADDRESS_OPTIONS.some((name) => Object.hasOwn(given, name) && given[name]);
}

function namesMaster({ sentinels, name }: Record<string, unknown>): boolean {
  return Array.isArray(sentinels) && sentinels.length > 0 && !!name;
}
