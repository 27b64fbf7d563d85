import { READ_WRITE_CHANNEL, tagged } from '../names.js';
import { defineScript } from '../script.js';
import type { Format } from './format.js';

/** Gives a hash the longest lease among its readers. With no reader, deletes it and is false. */
export const FIT_TO_READERS_LUA = `
local function fitToReaders(key)
  local fields, longest = call('hgetall', key), 0
  for i = 1, #fields, 2 do
    for count = 1, tonumber(fields[i + 1]) or 0 do
      local holdKey = tagged(key) .. ':' .. fields[i] .. ':rwlock_timeout:' .. count
      -- While the slot migrates, a hold key that is missing here may be alive on the other node.
      -- Only a command of two keys reveals that.
      if type(try('exists', key, holdKey)) ~= 'number' then return true end
      longest = math.max(longest, call('pttl', holdKey))
    end
  end
  if longest == 0 then call('del', key) else call('pexpire', key, longest) end
  return longest > 0
end
`;

/**
 * The read side of Redisson's RReadWriteLock (RedissonReadLock): a hash of mode -> 'read' and
 * owner -> count, and for each count a hold key whose TTL is that reader's lease.
 *
 * sideKey  this reader's hold key
 * detail   the owner of the caller's own write hold, or ''
 */
const LUA = `${FIT_TO_READERS_LUA}
function op.renew(key, owner, ms, holdKey)
  if onHash('hexists', key, owner) ~= 1 or call('exists', holdKey) == 0 then return 0 end
  lengthen(holdKey, ms)
  lengthen(key, ms)
  return 1
end

function op.acquire(key, owner, ms, holdKey, writer)
  local ttl = call('pttl', key)
  if ttl == -2 then
    call('hset', key, 'mode', 'read')
  elseif onHash('hget', key, 'mode') ~= 'read'
    and onHash('hexists', key, writer .. ':write') ~= 1 then
    return refusal(key, ttl)
  end
  call('hset', key, owner, '1')
  call('set', holdKey, '1', 'px', ms)
  lengthen(key, ms)
  return 0
end

function op.release(key, owner, _, holdKey)
  local held = call('del', holdKey)
  if onHash('hdel', key, owner) ~= 1 then return 0 end
  if call('hget', key, 'mode') ~= 'read' then return held end
  if fitToReaders(key) then return held end
  return held * announce(READ_WRITE_CHANNEL, key, '0')
end
`;

export const read: Format = {
  script: defineScript(LUA, { hasSideKey: true, hasDetail: true }),
  channel: READ_WRITE_CHANNEL,
  sideKey: ({ key, owner }) => `${tagged(key)}:${owner}:rwlock_timeout:1`,
  detail: ({ writer }) => writer ?? '',
};
