// A sweep reads every holder of a shared lock, to remove the dead ones and to fit the lock's TTL to
// the living. Its cost grows with their number, so a crowd is not swept at every release.
import { TAGGED } from '../script.js';

/** More holders than this are a crowd. */
export const CROWD = 16;
/** A crowd's next sweep is due after this long, or when its first lease may have ended. */
const SWEEP_MS = 1000;
/** But it waits a millisecond for every so many holders, so sweeps take a small share of Redis. */
const HOLDERS_PER_MS = 20;

/** Lua that names a reader's hold key, whose TTL is that reader's lease. */
export const HOLD_KEY = `local function holdKey(owner, count)
  return ${TAGGED} .. ':' .. owner .. ':rwlock_timeout:' .. count
end`;

/**
 * A Lua expression for the key whose TTL is a waiting writer's turn. It is no field of the hash, so
 * Redisson and earlier versions never see it. Use it with pcall: in a Cluster it may be out of reach.
 */
export const TURN_KEY = `${TAGGED} .. ':writer:rwlock_timeout:1'`;

/**
 * Lua for a read/write lock without a writer. `sweepReaders` returns true if it found that no
 * reader is left. A crowd's next sweep is due when the hold key of the name 'sweep' expires. That
 * name is no field of the hash, so Redisson and earlier versions never see it.
 */
export const SWEEP_READERS = `${HOLD_KEY}
local function sweepReaders()
  local notDue = holdKey('sweep', 1)
  local isCrowd = redis.call('hlen', KEYS[1]) > ${CROWD + 1}
  if isCrowd and redis.pcall('exists', notDue) ~= 0 then return false end
  local fields, readers, first, last = redis.call('hgetall', KEYS[1]), 0, ${SWEEP_MS}, 0
  for i = 1, #fields, 2 do
    local lease = 0
    for count = 1, tonumber(fields[i + 1]) or 0 do
      local key = holdKey(fields[i], count)
      local ttl = redis.pcall('pttl', key)
      -- While the slot migrates, a hold key that is missing here may be alive on the other node.
      -- Only a command of two keys reveals that, by failing.
      if type(ttl) ~= 'number' or ttl == -2 and redis.pcall('exists', KEYS[1], key) ~= 1 then
        return false
      end
      lease = math.max(lease, ttl)
    end
    if lease > 0 then
      readers, first, last = readers + 1, math.min(first, lease), math.max(last, lease)
    elseif fields[i] ~= 'mode' then
      redis.call('hdel', KEYS[1], fields[i])
    end
  end
  if readers > 0 then redis.call('pexpire', KEYS[1], last) end
  local pause = math.max(first, math.ceil(readers / ${HOLDERS_PER_MS}))
  if readers > ${CROWD} then redis.pcall('set', notDue, '1', 'px', pause) else redis.pcall('del', notDue) end
  return readers == 0
end`;

/**
 * Lua for permits. `sweepHolders` returns their number, and their first and last expiry. The field
 * 'sweep:due' has the time of a crowd's next sweep, in hundredths of a second. Read as milliseconds
 * that is long past, so every version drops the field as it drops a dead holder.
 */
export const SWEEP_HOLDERS = `local function setDue(time)
  redis.call('hset', KEYS[1], 'sweep:due', math.ceil(time / 10))
end
local function getDue()
  return 10 * (redis.call('hget', KEYS[1], 'sweep:due') or 0)
end
local function sweepHolders(now)
  local fields, holders, first, last = redis.call('hgetall', KEYS[1]), 0, math.huge, 0
  for i = 1, #fields, 2 do
    local expiry = tonumber(fields[i + 1])
    if expiry and expiry <= now then
      redis.call('hdel', KEYS[1], fields[i])
    elseif expiry then
      holders, first, last = holders + 1, math.min(first, expiry), math.max(last, expiry)
    end
  end
  local pause = math.max(math.min(first - now, ${SWEEP_MS}), holders / ${HOLDERS_PER_MS})
  if holders > ${CROWD} then setDue(now + pause) end
  return holders, first, last
end`;
