import type { LockInfo } from '../store.js';
import { defineScript } from './script.js';

/**
 * Looks at a key without knowing its kind.
 *
 * inspect  0 if the key is free; else {kind, remaining ms or -1, {{owner, count}, ...}}
 * force    1 if the key was a lock, which is now gone and announced (Redisson's forceUnlock).
 *          `owner` lists the holders that the caller saw, each between spaces. Unless one of them
 *          remains, nothing happens: run twice, it would free the next holder's lock too
 */
export const inspectionScript = defineScript(`
-- An application's own hash must never pass for a lock, so an owner has to look like one.
local function isOwner(field, count, ttl)
  if not string.find(count, '^%d+$') then return false end
  return string.find(field, '^%x+%-%x+%-%x+%-%x+%-%x+:%d+') or ttl >= 0 and string.find(field, '.:.')
end

local function isAlive(key, mode, field, count)
  if mode == 'permits' then
    local time = call('time')
    return tonumber(count) > time[1] * 1000 + time[2] / 1000
  end
  if mode ~= 'read' then return true end
  return try('exists', tagged(key) .. ':' .. field .. ':rwlock_timeout:1') ~= 0
end

function op.inspect(key)
  local ttl = call('pttl', key)
  if ttl == -2 then return 0 end
  local foreign = {'foreign', ttl, {}}
  if call('type', key).ok ~= 'hash' then return foreign end
  local mode = call('hget', key, 'mode')
  local shared = mode == 'read' or mode == 'write' or mode == 'permits'
  if (call('hlen', key) > 1) ~= shared then return foreign end

  local kind, holders, fields = mode or 'plain', {}, call('hgetall', key)
  for i = 1, #fields, 2 do
    local field, count = fields[i], fields[i + 1]
    if field == 'cooldown' and count == '1' and ttl >= 0 then
      kind = 'cooldown'
    elseif isOwner(field, count, ttl) then
      if isAlive(key, mode, field, count) then
        holders[#holders + 1] = {(string.gsub(field, ':write$', '')), mode == 'permits' and 1 or count}
      end
    elseif field ~= 'mode' or not shared then
      return foreign
    end
  end
  return {kind, ttl, holders}
end

-- Bytes that are not UTF-8 do not survive the trip through the caller.
local function ascii(text)
  return (string.gsub(text, '[\\128-\\255]', ''))
end

local function isAmong(holders, seen)
  for _, holder in ipairs(holders) do
    if string.find(seen, ' ' .. ascii(holder[1]) .. ' ', 1, true) then return true end
  end
  return #holders == 0
end

function op.force(key, seen)
  local found = op.inspect(key)
  if found == 0 or found[1] == 'foreign' or not isAmong(found[3], ascii(seen)) then return 0 end
  call('del', key)
  if found[1] == 'read' or found[1] == 'write' then
    for _, holder in ipairs(found[3]) do
      for count = 1, holder[2] do
        if try('del', tagged(key) .. ':' .. holder[1] .. ':rwlock_timeout:' .. count) ~= 1 then break end
      end
    end
  end
  announce(LOCK_CHANNEL, key, '0')
  announce(READ_WRITE_CHANNEL, key, '1')
  return 1
end
`);

type Inspection = [kind: LockInfo['kind'], ttl: unknown, holders: [string, unknown][]];

export function toLockInfo(reply: unknown): LockInfo | null {
  if (!Array.isArray(reply)) return null;
  const [kind, ttl, holders] = reply as Inspection;
  return {
    kind,
    holders: holders.map(([owner, count]) => ({ owner, count: Number(count) })),
    remainingMs: Number(ttl) < 0 ? null : Number(ttl),
  };
}
