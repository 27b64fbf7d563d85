// reqlock's own format: one hash that is first a lock, and then the record of its work's result.
//   running  owner -> 1, fingerprint, [unknown -> milliseconds]
//   done     record -> the format's version, fingerprint, status, size, data
// With the field `unknown`, the key outlives its lease by that long, and says meanwhile that the
// outcome is unknown. Format 2 does not read that field, and so finds the key busy all the while.
import { announce, defineScript, LOCK_CHANNEL, type Format } from '../script.js';
import { plain } from './plain.js';
import { PROCESS_IDS, refuse } from './refusal.js';

export const RECORD_VERSION = '1';

/** Lua for a hash. It sets `unknown`, which is 0 without that field, and `hasLapsed`. */
export const LAPSE = `local unknown = tonumber(redis.call('hget', KEYS[1], 'unknown')) or 0
local hasLapsed = unknown > 0 and redis.call('pttl', KEYS[1]) <= unknown`;

/**
 * Takes a free key, or tells what work has it. A record of another version gives no data.
 *
 * KEYS   lock
 * ARGV   owner, lease, fingerprint or '', how long an unknown outcome is kept or 0
 * Reply  'granted', {'unknown', the key's TTL, '', fingerprint}, or a refusal with the remaining
 *        lease or retention, followed by [fingerprint, [the record's data]]
 */
const acquire = defineScript(`
local found = redis.call('type', KEYS[1]).ok
if found == 'none' or found == 'hash' and redis.call('hexists', KEYS[1], ARGV[1]) == 1 then
  redis.call('hset', KEYS[1], ARGV[1], '1', 'fingerprint', ARGV[3])
  if ARGV[4] ~= '0' then redis.call('hset', KEYS[1], 'unknown', ARGV[4]) end
  redis.call('pexpire', KEYS[1], string.format('%d', ARGV[2] + ARGV[4]))
  return 'granted'
end
local ttl = redis.call('pttl', KEYS[1])
local fingerprint = found == 'hash' and redis.call('hget', KEYS[1], 'fingerprint')
if not fingerprint then
  ${refuse('ttl')}
end
${LAPSE}
if hasLapsed then return {'unknown', ttl, '', fingerprint} end
local version = redis.call('hget', KEYS[1], 'record')
if version then
  local data = version == '${RECORD_VERSION}' and redis.call('hget', KEYS[1], 'data') or nil
  return {'busy', ttl, '', fingerprint, data}
end
${PROCESS_IDS}
return {'busy', ttl - unknown, processIds(), fingerprint}`);

/**
 * Makes the remaining lease at least this long. A lease that has ended stays so.
 *
 * KEYS   lock
 * ARGV   owner, lease
 * Reply  'renewed' or 'gone'
 */
const renew = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
  return 'gone'
end
${LAPSE}
if hasLapsed then return 'gone' end
local ttl = ARGV[2] + unknown
if redis.call('pttl', KEYS[1]) < ttl then redis.call('pexpire', KEYS[1], string.format('%d', ttl)) end
return 'renewed'`);

/**
 * Frees the key, leaves its outcome unknown, or turns it into a record. A caller that has lost its
 * lease still does so if the key has its name, or is free.
 *
 * KEYS   lock
 * ARGV   owner, messages, [how long the key is kept, fingerprint or '', [status, size, data]]
 * Reply  `released` or 'gone'
 */
const release = defineScript(`
local found = redis.call('type', KEYS[1]).ok
local isOwn = found == 'hash' and redis.call('hexists', KEYS[1], ARGV[1]) == 1
if not isOwn and not (ARGV[3] and found == 'none') then return 'gone' end
${LAPSE}
if not ARGV[3] then
  redis.call('del', KEYS[1])
elseif ARGV[7] or not hasLapsed then
  -- The first PEXPIRE is the write after which a full Redis accepts the rest.
  redis.call('pexpire', KEYS[1], ARGV[3])
  if ARGV[7] then
    redis.call('hset', KEYS[1], 'record', '${RECORD_VERSION}', 'fingerprint', ARGV[4],
      'status', ARGV[5], 'size', ARGV[6], 'data', ARGV[7])
    redis.call('hdel', KEYS[1], ARGV[1], 'unknown')
  else
    redis.call('hset', KEYS[1], ARGV[1], '1', 'fingerprint', ARGV[4], 'unknown', ARGV[3])
  end
  if not isOwn then redis.call('pexpire', KEYS[1], ARGV[3]) end
end
${announce(LOCK_CHANNEL)}
return isOwn and not hasLapsed and released or 'gone'`);

export const once: Format = {
  ...plain,
  acquire,
  renew,
  release,
  conditions: ({ fingerprint = '', unknownMs = 0 }) => [fingerprint, `${Math.ceil(unknownMs)}`],
};
