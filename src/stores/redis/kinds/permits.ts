// reqlock's own format: a hash of mode -> 'permits' and owner -> the end of its lease, in epoch
// milliseconds by Redis's clock. Being a hash with a mode, it is busy to Redisson's locks.
import { announce, defineScript, LOCK_CHANNEL, type Format } from '../script.js';
import { refuse } from './refusal.js';
import { CROWD, SWEEP_HOLDERS } from './sweep.js';

const NOW = `local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/**
 * Joins the holders, if there are fewer than the caller allows.
 *
 * KEYS   lock
 * ARGV   owner, lease, permits
 * Reply  'granted', or a refusal with the time until a lease may end
 */
const acquire = defineScript(`
${NOW}
local ttl, lease, permits = redis.call('pttl', KEYS[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
if redis.call('exists', KEYS[1]) == 0 then
  ttl = 0
elseif redis.pcall('hget', KEYS[1], 'mode') ~= 'permits' then
  ${refuse('ttl')}
elseif tonumber(redis.call('hget', KEYS[1], ARGV[1]) or 0) <= now then
  ${SWEEP_HOLDERS}
  local due = getDue()
  local holders = redis.call('hlen', KEYS[1]) - (due > 0 and 2 or 1)
  if holders >= permits and due <= now then holders, due = sweepHolders(now) end
  if holders >= permits then
    ${refuse('due - now')}
  end
  if getDue() > now + lease then setDue(now + lease) end
end
redis.call('hset', KEYS[1], 'mode', 'permits', ARGV[1], now + lease)
if ttl < lease then redis.call('pexpire', KEYS[1], ARGV[2]) end
return 'granted'`);

/**
 * Makes the holder's remaining lease, and the lock's, at least this long.
 *
 * KEYS   lock
 * ARGV   owner, lease
 * Reply  'renewed' or 'gone'
 */
const renew = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' then return 'gone' end
${NOW}
local expiry, lease = tonumber(redis.call('hget', KEYS[1], ARGV[1])) or 0, tonumber(ARGV[2])
if expiry <= now then return 'gone' end
redis.call('pexpire', KEYS[1], math.max(redis.call('pttl', KEYS[1]), lease))
redis.call('hset', KEYS[1], ARGV[1], math.max(expiry, now + lease))
return 'renewed'`);

/**
 * Removes a holder. The lock then expires with the last lease, or goes if there is none.
 *
 * KEYS   lock
 * ARGV   owner, messages
 * Reply  `released` or 'gone'
 */
const release = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' then return 'gone' end
local expiry = tonumber(redis.call('hget', KEYS[1], ARGV[1]))
if not expiry then return 'gone' end
${NOW}
redis.call('hdel', KEYS[1], ARGV[1])
${SWEEP_HOLDERS}
if redis.call('hlen', KEYS[1]) <= ${CROWD + 2} or getDue() <= now then
  local holders, _, last = sweepHolders(now)
  if holders == 0 then redis.call('del', KEYS[1]) else redis.call('pexpire', KEYS[1], last - now) end
end
${announce(LOCK_CHANNEL)}
return expiry > now and released or 'gone'`);

export const permits: Format = {
  acquire,
  renew,
  release,
  channel: LOCK_CHANNEL,
  ownerSuffix: '',
  conditions: (claim) => [String(claim.permits)],
};
