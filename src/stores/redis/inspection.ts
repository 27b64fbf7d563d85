import { LAPSE, RECORD_VERSION } from './kinds/once.js';
import { HOLD_KEY } from './kinds/sweep.js';
import { announce, defineScript, LOCK_CHANNEL, WRITE_CHANNEL } from './script.js';

const UUID = [8, 4, 4, 4, 12].map((digits) => '[0-9a-f]'.repeat(digits)).join('%-');

/**
 * Lua that tells the kind of a key, and its holders as {{owner, count}, ...}. The caller may delete
 * what passes for a lock, so every field has to be one that reqlock or Redisson writes. An owner is
 * `<uuid>:<number>`, where Java's number may be negative, or `<uuid>:<16 digits>@<instance>`.
 * The default namespace is for locks alone, so there any text may follow the number.
 */
const EXAMINE = `${HOLD_KEY}
local suffix = string.find(KEYS[1], 'RedisLock:', 1, true) and '' or '$'
local function isOwner(id)
  local rest = string.match(id, '^${UUID}:(.+)$') or ''
  return string.find(rest, '^%-?%d+' .. suffix) or string.find(rest, '^${'%d'.repeat(16)}@.')
end
local function isAlive(mode, owner, value)
  if mode == 'read' then return redis.pcall('exists', holdKey(owner, 1)) ~= 0 end
  if mode ~= 'permits' then return true end
  local time = redis.call('time')
  return tonumber(value) > time[1] * 1000 + time[2] / 1000
end
local function examine()
  local found, expires = redis.call('type', KEYS[1]).ok, redis.call('pttl', KEYS[1]) >= 0
  if found ~= 'hash' then return found == 'none' and 'free' or 'foreign', {} end
  local size, mode = redis.call('hlen', KEYS[1]), redis.call('hget', KEYS[1], 'mode')
  local isOnce = redis.call('hexists', KEYS[1], 'fingerprint') == 1
  if isOnce and size == 5 and expires and redis.call('hget', KEYS[1], 'record') == '${RECORD_VERSION}'
    and redis.call('hexists', KEYS[1], 'data') == 1 and tonumber(redis.call('hget', KEYS[1], 'status'))
    and tonumber(redis.call('hget', KEYS[1], 'size')) then
    return 'record', {}
  end
  local isShared = (mode == 'read' or mode == 'write' or mode == 'permits') and not isOnce
  ${LAPSE}
  local mayLapse = isOnce and expires and unknown > 0
  if not isShared and (mode or size ~= (mayLapse and 3 or isOnce and 2 or 1)) then
    return 'foreign', {}
  end

  local kind, hasOwner, holders, fields = mode or 'plain', false, {}, redis.call('hgetall', KEYS[1])
  for i = 1, #fields, 2 do
    local field, value = fields[i], fields[i + 1]
    local owner = mode == 'write' and string.match(field, '^(.*):write$') or field
    if field == 'cooldown' and value == '1' and expires and not isOnce then
      kind = 'cooldown'
    elseif isOwner(owner) and string.find(value, '^[1-9]%d*$') then
      -- Readers may share a write lock, but its writer has to be there.
      hasOwner = hasOwner or mode ~= 'write' or owner ~= field
      if isAlive(mode, owner, value) then
        holders[#holders + 1] = {owner, mode == 'permits' and 1 or value}
      end
    elseif field ~= 'mode' and field ~= 'fingerprint' and (field ~= 'unknown' or not mayLapse)
      and (field ~= 'sweep:due' or mode ~= 'permits') then
      return 'foreign', {}
    end
  end
  local isCooldown = kind == 'cooldown' and (not mode or mode == 'write')
  if hasOwner and hasLapsed then return 'unknown-outcome', holders end
  if hasOwner or isCooldown then return kind, holders, unknown end
  return 'foreign', {}
end
local kind, holders, beyondLease = examine()`;

/**
 * Looks at a key without knowing its kind.
 *
 * KEYS   lock
 * Reply  {kind or 'free', the time left, holders, [a record's status, its size]}
 */
export const inspect = defineScript(`
${EXAMINE}
local ttl = redis.call('pttl', KEYS[1]) - (beyondLease or 0)
if kind ~= 'record' then return {kind, ttl, holders} end
return {kind, ttl, holders, redis.call('hget', KEYS[1], 'status'), redis.call('hget', KEYS[1], 'size')}`);

/**
 * Deletes a lock or a record, as Redisson's forceUnlock does. It must still be what the caller saw:
 * a command that is sent twice would otherwise free the next holder's lock too.
 *
 * KEYS   lock
 * ARGV   the owners that the caller saw or the word record, each between spaces; messages
 * Reply  `released` or 'gone'
 */
export const forceUnlock = defineScript(`
${EXAMINE}
-- Bytes that are not UTF-8 do not survive the trip through the caller.
local function ascii(text) return (string.gsub(text, '[\\128-\\255]', '')) end
local seen = ascii(ARGV[1])
local wasSeen = #holders == 0 and (kind == 'record') == (seen == ' record ')
for _, holder in ipairs(holders) do
  wasSeen = wasSeen or string.find(seen, ' ' .. ascii(holder[1]) .. ' ', 1, true)
end
if kind == 'free' or kind == 'foreign' or not wasSeen then return 'gone' end

redis.call('del', KEYS[1])
if kind == 'read' or kind == 'write' then
  redis.pcall('del', holdKey('sweep', 1))
  for _, holder in ipairs(holders) do
    for count = 1, holder[2] do
      if redis.pcall('del', holdKey(holder[1], count)) ~= 1 then break end
    end
  end
end
${announce(WRITE_CHANNEL)}
${announce(LOCK_CHANNEL)}
return released`);
