import { LOCK_CHANNEL } from '../names.js';
import { defineScript } from '../script.js';
import type { Format } from './format.js';

/**
 * Redisson's RLock (RedissonLock): a hash of owner -> 1 whose TTL is the lease.
 * A cooldown is the same hash, held by the field 'cooldown'.
 */
export const PLAIN_LUA = `
function op.renew(key, owner, ms)
  if onHash('hexists', key, owner) ~= 1 then return 0 end
  lengthen(key, ms)
  return 1
end

function op.acquire(key, owner, ms)
  local ttl = call('pttl', key)
  if ttl == -2 then
    call('hset', key, owner, '1')
    call('pexpire', key, ms)
  elseif op.renew(key, owner, ms) == 0 then
    return refusal(key, ttl)
  end
  return 0
end

function op.leave(key, owner)
  return onHash('hdel', key, owner) == 1 and 1 or 0
end

function op.release(key, owner, ms)
  if ms ~= '0' and onHash('hexists', key, owner) == 1 then startCooldown(key, ms) end
  if onHash('hdel', key, owner) ~= 1 then return 0 end
  -- Announced before a cooldown too, or Java would sleep for the lease that it last saw.
  return announce(LOCK_CHANNEL, key, '0')
end
`;

export const plain: Format = { script: defineScript(PLAIN_LUA), channel: LOCK_CHANNEL };
