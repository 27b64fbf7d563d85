// The write side of Redisson's RReadWriteLock (RedissonWriteLock): a hash of mode -> 'write' and
// '<owner>:write' -> 1.
import { turnMsOf } from '../../writers-turn.js';
import { announce, defineScript, WRITE_CHANNEL, type Format } from '../script.js';
import { plain } from './plain.js';
import { refuse } from './refusal.js';
import { CROWD, SWEEP_READERS, TURN_KEY } from './sweep.js';

/**
 * Takes a lock that is free, or that has only a crowd of dead readers. If readers refuse a writer
 * that waits, it claims the next turn.
 *
 * KEYS   lock
 * ARGV   '<owner>:write', lease, the length of its turn or 0
 * Reply  'granted', or a refusal
 */
const acquire = defineScript(`
if redis.call('exists', KEYS[1]) == 1 and redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then
  ${SWEEP_READERS}
  local hasReaders = redis.pcall('hget', KEYS[1], 'mode') == 'read'
  if not (hasReaders and redis.call('hlen', KEYS[1]) > ${CROWD + 1} and sweepReaders()) then
    local turn = hasReaders and ARGV[3] ~= '0' and redis.pcall('pttl', ${TURN_KEY})
    if type(turn) == 'number' and turn < tonumber(ARGV[3]) then
      redis.pcall('set', ${TURN_KEY}, '1', 'px', ARGV[3])
    end
    ${refuse()}
  end
end
redis.call('hset', KEYS[1], 'mode', 'write', ARGV[1], '1')
redis.call('pexpire', KEYS[1], ARGV[2])
if ARGV[3] ~= '0' then redis.pcall('del', ${TURN_KEY}) end
return 'granted'`);

/**
 * Frees the lock or starts its cooldown. A writer that also reads leaves the lock in read mode.
 *
 * KEYS   lock
 * ARGV   '<owner>:write', messages, [cooldown]
 * Reply  `released` or 'gone'
 */
const release = defineScript(`
if redis.call('type', KEYS[1]).ok ~= 'hash' or redis.call('hexists', KEYS[1], ARGV[1]) == 0 then
  return 'gone'
end
if redis.call('hlen', KEYS[1]) > 2 then
  redis.call('hdel', KEYS[1], ARGV[1])
  redis.call('hset', KEYS[1], 'mode', 'read')
  ${SWEEP_READERS}
  if sweepReaders() then redis.call('del', KEYS[1]) end
elseif ARGV[3] then
  redis.call('pexpire', KEYS[1], ARGV[3])
  redis.call('hset', KEYS[1], 'cooldown', '1')
  redis.call('hdel', KEYS[1], ARGV[1])
else
  redis.call('del', KEYS[1])
end
${announce(WRITE_CHANNEL)}
return released`);

export const write: Format = {
  ...plain,
  acquire,
  release,
  channel: WRITE_CHANNEL,
  ownerSuffix: ':write',
  conditions: (claim) => [`${turnMsOf(claim)}`],
};
