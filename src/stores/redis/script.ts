import { createHash } from 'node:crypto';
import { LOCK_CHANNEL, READ_WRITE_CHANNEL } from './names.js';

export interface Script {
  readonly source: string;
  readonly sha: string;
  /** Whether each operation brings a second key. */
  readonly hasSideKey: boolean;
  /** Whether each operation brings a fourth argument. */
  readonly hasDetail: boolean;
}

const OPENING = `
local call, try = redis.call, redis.pcall
local LOCK_CHANNEL, READ_WRITE_CHANNEL = '${LOCK_CHANNEL}', '${READ_WRITE_CHANNEL}'
local args = ARGV[2] and ARGV or cjson.decode(ARGV[1])
local inCluster, replies = args[1] == 'cluster', {}
`;

/** Functions that every kind may use. */
const HELPERS = `
local op = {}

-- A hash command on a key that may hold a stranger's value of another type, which gives nil.
-- Any other error is raised: taken for "not held", it would report a loss and leave an orphan.
local function onHash(command, key, field)
  local reply = try(command, key, field)
  if reply == 1 or type(reply) ~= 'table' then return reply end
  if not string.find(reply.err, 'WRONGTYPE') then error(reply) end
end

local function tagged(key)
  return string.find(key, '{', 1, true) and key or '{' .. key .. '}'
end

-- Wakes the waiters on a key, and returns 1 more than the number of listeners.
-- A channel that the ACL forbids, or that is in another slot, must not fail a release.
local function announce(channel, key, message)
  channel = channel .. tagged(key)
  if inCluster then try('spublish', channel, message) end
  local listeners = try('publish', channel, message)
  return listeners == 0 and 1 or 1 + (tonumber(listeners) or 0)
end

local function refusal(key, ttl)
  return {ttl, onHash('hexists', key, 'cooldown') == 1 and 1 or 0}
end

local function lengthen(key, ms)
  if call('pttl', key) < tonumber(ms) then call('pexpire', key, ms) end
end

-- Called while the owner's field is still there: a migrating slot lets no script recreate a key.
local function startCooldown(key, ms)
  call('pexpire', key, ms)
  call('hset', key, 'cooldown', '1')
end
`;

/**
 * Makes a script that runs a batch of operations, each a function that `lua` adds to `op` and that
 * is called as (key, owner, ms, sideKey, detail). Running one twice must do no harm: ioredis
 * sends a command again when the connection drops before its reply. A `shortcut` runs first, and may
 * answer the leading operations of a kind that has no side key or detail.
 *
 * KEYS     per operation: key [, sideKey]
 * ARGV     'cluster' or '', then per operation: name, owner, ms [, detail]; or all that as one
 *          JSON array
 * Reply    one entry per operation; an error in one does not stop the others. READONLY fails the
 *          script itself, which is how a client's `reconnectOnError` learns of a failover. A lone
 *          number comes bare, since an array costs Redis more than the lock does
 *
 * Out of memory, Redis lets a script grow a key only after some other write. So whatever serves
 * a holder starts with PEXPIRE or HDEL, and only an acquire is refused.
 *
 * The operations of every lock kind, and their replies:
 * acquire  the fencing token or 0 if granted; {remaining ms or -1, 1 if cooling} if refused
 * renew    1 if held, and then for at least `ms`; else 0
 * release  0 if not held; else what `announce` returns. An `ms` above 0 starts a cooldown
 * leave    as release, but wakes nobody: the next operation hands the key on
 */
export function defineScript(
  lua: string,
  { hasSideKey = false, hasDetail = false, shortcut = '' } = {},
): Script {
  const source = `${OPENING}${shortcut}${HELPERS}${lua}
local keys, k = KEYS, 1 + #replies
for a = 2 + 3 * #replies, #args, ${hasDetail ? 4 : 3} do
  local ok, reply = pcall(op[args[a]], keys[k], args[a + 1], args[a + 2], keys[k + 1], args[a + 3])
  if not ok then
    reply = redis.error_reply(type(reply) == 'table' and reply.err or reply)
    if string.find(reply.err, 'READONLY') then return reply end
  end
  replies[#replies + 1] = reply
  k = k + ${hasSideKey ? 2 : 1}
end
return #replies == 1 and type(replies[1]) == 'number' and replies[1] or replies`;
  return { source, sha: createHash('sha1').update(source).digest('hex'), hasSideKey, hasDetail };
}
