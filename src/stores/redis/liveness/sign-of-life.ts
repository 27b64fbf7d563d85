// A process that holds locks has an id, which is the UUID in their owner ids, and a sign of life:
//   a channel  that it subscribes to. A paused process keeps its sockets, and a dead one does not.
//   a key      of the same name, which it writes again and again. That lets a living process reconnect.
// Both are on one server, so one script sees both. The key is a hash of server, period and ttl.
import { randomUUID } from 'node:crypto';
import { defineScript } from '../script.js';

const PROCESS_ID = /^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-[\da-f]{4}-[\da-f]{12}(?=:)/;

/** A UUID of version 8, so that an owner id shows whether its holder may have a sign of life. */
export function newProcessId(): string {
  const uuid = randomUUID();
  return `${uuid.slice(0, 14)}8${uuid.slice(15)}`;
}

export function processIdOf(owner: string): string | undefined {
  return PROCESS_ID.exec(owner)?.[0];
}

/** The name of the key and of the channel. */
export function signOf(processId: string): string {
  return `reqlock:process:${processId}`;
}

/**
 * Lua that sets `server`, `isHeard`, and `left`: the time until the key is overdue. A restart and a
 * failover end every subscription, and a paused process cannot subscribe again. So a key that
 * another server, or an earlier run of this one, has written is no evidence, and gives no `left`.
 */
const READ = `local server = string.match(redis.call('info', 'server'), 'run_id:(%x+)') ..
  string.match(redis.call('info', 'replication'), 'master_replid:(%x+)')
local isHeard = redis.call('pubsub', 'numsub', KEYS[1])[2] > 0
local left
if redis.call('hget', KEYS[1], 'server') == server then
  local age = redis.call('hget', KEYS[1], 'ttl') - redis.call('pttl', KEYS[1])
  left = redis.call('hget', KEYS[1], 'period') - age
end`;

/**
 * Writes the key, but only where the subscription shows. Elsewhere, as behind some proxies, the
 * lack of a subscriber would mean nothing. Without arguments it deletes the key.
 *
 * KEYS   sign of life
 * ARGV   [period, ttl]
 * Reply  'heard', 'unheard', or 'overdue' if the process could have been taken for dead
 */
export const beat = defineScript(`
${READ}
redis.call('del', KEYS[1])
if not (isHeard and ARGV[1]) then return left and left <= 0 and 'overdue' or 'unheard' end
redis.call('hset', KEYS[1], 'server', server, 'period', ARGV[1], 'ttl', ARGV[2])
redis.call('pexpire', KEYS[1], ARGV[2])
return 'heard'`);

/**
 * Tells whether a process is dead: its key is overdue, and nobody subscribes to its channel.
 *
 * KEYS   sign of life
 * Reply  {'alive', 'dead' or 'unknown', the time until the key is overdue or 0}
 */
export const judge = defineScript(`
${READ}
local state = isHeard and 'alive' or left and left <= 0 and 'dead' or 'unknown'
return {state, math.max(left or 0, 0)}`);
