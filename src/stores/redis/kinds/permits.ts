import { LOCK_CHANNEL } from '../names.js';
import { defineScript } from '../script.js';
import type { Format } from './format.js';

/**
 * reqlock's own format: a hash of mode -> 'permits' and owner -> the end of its lease, in epoch
 * milliseconds by Redis's clock. The key expires with the last lease. Being a hash with a mode,
 * it is busy to Redisson's RLock and RReadWriteLock.
 *
 * detail  how many holders the caller allows
 */
const LUA = `
local time = call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Drops holders whose lease is over. Returns how many remain, and their first and last expiry.
local function prune(key)
  local fields, count, first, last = call('hgetall', key), 0, math.huge, 0
  for i = 1, #fields, 2 do
    local expiry = tonumber(fields[i + 1])
    if expiry and expiry <= now then
      call('hdel', key, fields[i])
    elseif expiry then
      count, first, last = count + 1, math.min(first, expiry), math.max(last, expiry)
    end
  end
  return count, first, last
end

local function expiryOf(key, owner)
  return tonumber(onHash('hget', key, owner)) or 0
end

function op.renew(key, owner, ms)
  local expiry = expiryOf(key, owner)
  if expiry <= now then return 0 end
  call('pexpire', key, math.max(call('pttl', key), tonumber(ms)))
  call('hset', key, owner, math.max(expiry, now + ms))
  return 1
end

function op.acquire(key, owner, ms, _, permits)
  local ttl = call('pttl', key)
  if ttl ~= -2 then
    if onHash('hget', key, 'mode') ~= 'permits' then return refusal(key, ttl) end
    if op.renew(key, owner, ms) == 1 then return 0 end
    if call('hlen', key) > tonumber(permits) then
      local count, first = prune(key)
      if count >= tonumber(permits) then return {first - now, 0} end
    end
  end
  call('hset', key, 'mode', 'permits', owner, now + ms)
  lengthen(key, ms)
  return 0
end

function op.leave(key, owner)
  local expiry = expiryOf(key, owner)
  if expiry == 0 then return 0 end
  call('hdel', key, owner)
  local count, _, last = prune(key)
  if count == 0 then call('del', key) else call('pexpire', key, last - now) end
  return expiry > now and 1 or 0
end

function op.release(key, owner)
  if op.leave(key, owner) == 0 then return 0 end
  return announce(LOCK_CHANNEL, key, '0')
end
`;

export const permits: Format = {
  script: defineScript(LUA, { hasDetail: true }),
  channel: LOCK_CHANNEL,
  detail: (claim) => String(claim.permits),
};
