import { CROWD } from './sweep.js';

/** Stands in a refusal for holders that are too many to read at every refusal. */
export const MANY = '*';

/**
 * Lua for a hash. `processIds` gives the process ids of its holders, each once and followed by a
 * space. Only a UUID of version 8 is one: Redisson and the earlier formats use version 4.
 */
export const PROCESS_IDS = `local function processIds()
  local fields, seen, ids = redis.call('hgetall', KEYS[1]), {}, ''
  for i = 1, #fields, 2 do
    local id = string.match(fields[i], '^(%x+%-%x+%-8%x+%-%x+%-%x+):')
    if id and not seen[id] then seen[id], ids = true, ids .. id .. ' ' end
  end
  return ids
end`;

/** Lua that returns {'busy' or 'cooling', `ttl`, [the holders' process ids, or MANY]}. */
export function refuse(ttl = `redis.call('pttl', KEYS[1])`): string {
  return `local size = redis.pcall('hlen', KEYS[1])
if type(size) ~= 'number' then return {'busy', ${ttl}} end
if redis.call('hexists', KEYS[1], 'cooldown') == 1 then return {'cooling', ${ttl}} end
if size > ${CROWD + 2} then
  return {'busy', ${ttl}, redis.call('hexists', KEYS[1], 'mode') == 1 and '${MANY}' or ''}
end
${PROCESS_IDS}
return {'busy', ${ttl}, processIds()}`;
}
