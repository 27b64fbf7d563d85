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

/** Speed only: takes free keys and releases own ones, up to the first operation that does not. */
const SHORTCUT = `
for k = 1, inCluster and 0 or #KEYS do
  local key, name, owner, ms = KEYS[k], args[3 * k - 1], args[3 * k], args[3 * k + 1]
  if name == 'acquire' and try('exists', key) == 0
    and try('hset', key, owner, '1') == 1 and try('pexpire', key, ms) == 1 then
    replies[k] = 0
  elseif name == 'release' and ms == '0' and not key:find('{', 1, true)
    and try('hdel', key, owner) == 1 then
    local listeners = try('publish', LOCK_CHANNEL .. '{' .. key .. '}', '0')
    replies[k] = listeners == 0 and 1 or 1 + (tonumber(listeners) or 0)
  else
    break
  end
end
if #replies == #KEYS then return replies[2] and replies or replies[1] end
`;

export const plain: Format = {
  script: defineScript(PLAIN_LUA, { shortcut: SHORTCUT }),
  channel: LOCK_CHANNEL,
};
