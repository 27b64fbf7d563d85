import { LOCK_CHANNEL, tagged } from '../names.js';
import { defineScript } from '../script.js';
import type { Format } from './format.js';
import { PLAIN_LUA } from './plain.js';

/**
 * Redisson's RFencedLock (RedissonFencedLock): the plain lock, and a permanent counter.
 *
 * sideKey  the counter. It is declared so that a migrating slot refuses the script rather than
 *          letting it count from 0 on the node that does not have the counter yet
 * draw     replies with a new token if the owner holds the key, else 0
 */
const LUA = `${PLAIN_LUA}
local acquire = op.acquire

function op.acquire(key, owner, ms, counter)
  local refused = acquire(key, owner, ms)
  return refused == 0 and call('incr', counter) or refused
end

function op.draw(key, owner, _, counter)
  return onHash('hexists', key, owner) == 1 and call('incr', counter) or 0
end
`;

export const fenced: Format = {
  script: defineScript(LUA, { hasSideKey: true }),
  channel: LOCK_CHANNEL,
  sideKey: ({ key }) => `redisson_lock_token:${tagged(key)}`,
};
