// Redisson's RFencedLock (RedissonFencedLock): the plain lock, and a permanent counter.
import type { Claim } from '../../store.js';
import { defineScript, tagged, type Format } from '../script.js';
import { plain } from './plain.js';
import { refuse } from './refusal.js';

const counterOf = ({ key }: Claim): string => `redisson_lock_token:${tagged(key)}`;

/**
 * Takes a free lock, and draws its token.
 *
 * KEYS   lock, counter
 * ARGV   owner, lease
 * Reply  {'granted', token}, or a refusal
 */
const acquire = defineScript(
  `
if redis.call('exists', KEYS[1]) == 1 and redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then
  ${refuse()}
end
local token = redis.call('incr', KEYS[2])
redis.call('hset', KEYS[1], ARGV[1], '1')
redis.call('pexpire', KEYS[1], ARGV[2])
return {'granted', token}`,
  counterOf,
);

/**
 * Draws a token for the holder of a plain lock.
 *
 * KEYS   lock, counter
 * ARGV   owner, the least token
 * Reply  {'drawn', token} or 'gone'
 */
export const drawToken = defineScript(
  `
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
  return 'gone'
end
local token, least = redis.call('incr', KEYS[2]), tonumber(ARGV[2])
if token < least then redis.call('set', KEYS[2], ARGV[2]) end
return {'drawn', math.max(token, least)}`,
  counterOf,
);

export const fenced: Format = { ...plain, acquire };
