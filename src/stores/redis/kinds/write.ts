import { READ_WRITE_CHANNEL } from '../names.js';
import { defineScript } from '../script.js';
import type { Format } from './format.js';
import { FIT_TO_READERS_LUA } from './read.js';

/**
 * The write side of Redisson's RReadWriteLock (RedissonWriteLock): a hash of mode -> 'write' and
 * '<owner>:write' -> 1. A writer that also reads leaves the hash in read mode when it goes.
 */
const LUA = `${FIT_TO_READERS_LUA}
function op.renew(key, owner, ms)
  if onHash('hexists', key, owner .. ':write') ~= 1 then return 0 end
  lengthen(key, ms)
  return 1
end

function op.acquire(key, owner, ms)
  local ttl = call('pttl', key)
  if ttl == -2 then
    call('hset', key, 'mode', 'write', owner .. ':write', '1')
    call('pexpire', key, ms)
  elseif op.renew(key, owner, ms) == 0 then
    return refusal(key, ttl)
  end
  return 0
end

function op.leave(key, owner)
  if onHash('hdel', key, owner .. ':write') ~= 1 then return 0 end
  if fitToReaders(key) then call('hset', key, 'mode', 'read') end
  return 1
end

function op.release(key, owner, ms)
  local field = owner .. ':write'
  if ms ~= '0' and onHash('hexists', key, field) == 1 and call('hlen', key) == 2 then
    startCooldown(key, ms)
    call('hdel', key, field)
  elseif op.leave(key, owner) == 0 then
    return 0
  end
  return announce(READ_WRITE_CHANNEL, key, '1')
end
`;

export const write: Format = { script: defineScript(LUA), channel: READ_WRITE_CHANNEL };
