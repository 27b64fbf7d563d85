// Redisson's RLock (RedissonLock): a hash of owner -> 1, whose TTL is the lease.
// A cooldown is the same hash, held by the field 'cooldown'.
import { announce, defineScript, LOCK_CHANNEL, type Format } from '../script.js';
import { refuse } from './refusal.js';

/**
 * Takes a free lock, as Redisson's tryLockInnerAsync does.
 *
 * KEYS   lock
 * ARGV   owner, lease
 * Reply  'granted', or a refusal
 */
const acquire = defineScript(`
if redis.call('exists', KEYS[1]) == 0 then
  redis.call('hset', KEYS[1], ARGV[1], '1')
elseif redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then
  ${refuse()}
end
redis.call('pexpire', KEYS[1], ARGV[2])
return 'granted'`);

/**
 * Makes the remaining lease at least this long. Redisson's renewal may also shorten it.
 *
 * KEYS   lock
 * ARGV   owner, lease
 * Reply  'renewed' or 'gone'
 */
const renew = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
  return 'gone'
end
if redis.call('pttl', KEYS[1]) < tonumber(ARGV[2]) then redis.call('pexpire', KEYS[1], ARGV[2]) end
return 'renewed'`);

/**
 * Frees the lock, as Redisson's unlockInnerAsync does, or starts its cooldown. A cooldown is
 * announced too, or Java would sleep for the lease that it last saw.
 *
 * KEYS   lock
 * ARGV   owner, messages, [cooldown]
 * Reply  `released` or 'gone'
 */
const release = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' then return 'gone' end
-- The owner's field goes last, because a migrating slot lets no script recreate a key.
if ARGV[3] and redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
  redis.call('pexpire', KEYS[1], ARGV[3])
  redis.call('hset', KEYS[1], 'cooldown', '1')
end
if redis.call('hdel', KEYS[1], ARGV[1]) == 0 then return 'gone' end
${announce(LOCK_CHANNEL)}
return released`);

export const plain: Format = { acquire, renew, release, channel: LOCK_CHANNEL, ownerSuffix: '' };
