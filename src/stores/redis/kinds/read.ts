// The read side of Redisson's RReadWriteLock (RedissonReadLock): a hash of mode -> 'read' and
// owner -> count, and for each count a hold key whose TTL is that reader's lease.
import type { Claim } from '../../store.js';
import { announce, defineScript, READ_CHANNEL, tagged, type Format } from '../script.js';
import { refuse } from './refusal.js';
import { CROWD, SWEEP_READERS, TURN_KEY } from './sweep.js';

const holdKeyOf = ({ key, owner }: Claim): string => `${tagged(key)}:${owner}:rwlock_timeout:1`;

/**
 * Joins the readers of a lock that no writer has or waits for, or whose writer is the caller.
 *
 * KEYS   lock, hold key
 * ARGV   owner, lease, the owner of the caller's own write lock or '', 'skip' or '' for a writer's turn
 * Reply  'granted', or a refusal
 */
const acquire = defineScript(
  `
local isFree = redis.call('exists', KEYS[1]) == 0
if isFree or redis.pcall('hget', KEYS[1], 'mode') == 'read' then
  local turn = ARGV[4] == '' and redis.pcall('pttl', ${TURN_KEY})
  if type(turn) == 'number' and turn > 0 and redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
    return {'busy', turn}
  end
elseif redis.pcall('hexists', KEYS[1], ARGV[3] .. ':write') ~= 1 then
  ${refuse()}
end
if isFree then redis.call('hset', KEYS[1], 'mode', 'read') end
redis.call('hset', KEYS[1], ARGV[1], '1')
redis.call('set', KEYS[2], '1', 'px', ARGV[2])
if redis.call('pttl', KEYS[1]) < tonumber(ARGV[2]) then redis.call('pexpire', KEYS[1], ARGV[2]) end
-- Readers who let their leases run out send no release, and their fields would pile up.
if redis.call('hlen', KEYS[1]) > ${CROWD + 1} and redis.call('hget', KEYS[1], 'mode') == 'read' then
  ${SWEEP_READERS}
  sweepReaders()
end
return 'granted'`,
  holdKeyOf,
);

/**
 * Makes the reader's remaining lease, and the lock's, at least this long.
 *
 * KEYS   lock, hold key
 * ARGV   owner, lease
 * Reply  'renewed' or 'gone'
 */
const renew = defineScript(
  `
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hexists', KEYS[1], ARGV[1]) == 0
  or redis.call('type', KEYS[2]).ok ~= 'string' then
  return 'gone'
end
if redis.call('pttl', KEYS[2]) < tonumber(ARGV[2]) then redis.call('pexpire', KEYS[2], ARGV[2]) end
if redis.call('pttl', KEYS[1]) < tonumber(ARGV[2]) then redis.call('pexpire', KEYS[1], ARGV[2]) end
return 'renewed'`,
  holdKeyOf,
);

/**
 * Removes a reader. The last one frees the lock and announces that, even if its own lease is over.
 *
 * KEYS   lock, hold key
 * ARGV   owner, messages
 * Reply  `released` or 'gone'
 */
const release = defineScript(
  `
local wasHeld = redis.call('type', KEYS[2]).ok == 'string' and redis.call('del', KEYS[2]) == 1
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hdel', KEYS[1], ARGV[1]) == 0 then
  return 'gone'
end
${SWEEP_READERS}
if redis.call('hget', KEYS[1], 'mode') ~= 'read' or not sweepReaders() then
  return wasHeld and 'released' or 'gone'
end
redis.call('del', KEYS[1])
${announce(READ_CHANNEL)}
return wasHeld and released or 'gone'`,
  holdKeyOf,
);

export const read: Format = {
  acquire,
  renew,
  release,
  channel: READ_CHANNEL,
  ownerSuffix: '',
  conditions: ({ writer = '', skipsTurn }) => [writer, skipsTurn ? 'skip' : ''],
};
