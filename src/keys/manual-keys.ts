// The keys that an application passes to the methods of its locker.
import { labelError } from '../errors.js';
import { prefixOf, requireOneKey, type Policy, type Settings } from '../options/policy.js';
import { checkKeyLength, literalKeys, toKeyText } from './names.js';

export type Keys = string | readonly string[];

const KEY = 'the key';

/** Checks the key, or the keys, of a call that takes a lock. */
export function keysOf(key: Keys, policy: Policy): string[] {
  let keys: string[];
  try {
    keys = literalKeys(key, KEY);
  } catch (error) {
    throw labelError(error, policy.name, []);
  }
  if (keys.length > 1) requireOneKey(policy);
  return keys;
}

/**
 * The Redis key for a key as the application writes it. A second one follows if the text is plainly
 * a full Redis key of this locker. Other text may be another service's key, which must stay alone.
 */
export function redisNamesOf(
  key: string,
  settings: Settings,
  namespace?: string,
): [string, string?] {
  const text = toKeyText(key, KEY);
  const start = { keyPrefix: settings.keyPrefix(), sysCode: settings.sysCode };
  const prefixes = [namespace, 'RedisLock', 'Idempotency'].map((each) => prefixOf(start, each));
  // All that starts with the sysCode is this service's own, whatever its namespace.
  if (start.sysCode) prefixes.push(prefixOf(start, ''));
  const found = prefixes.find((prefix) => prefix !== '' && text.startsWith(prefix));
  checkKeyLength(text.slice(found?.length), KEY);
  return found ? [prefixes[0] + text, text] : [prefixes[0] + text];
}
