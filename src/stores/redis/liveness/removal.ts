import { LAPSE } from '../kinds/once.js';
import { permits } from '../kinds/permits.js';
import { plain } from '../kinds/plain.js';
import { read } from '../kinds/read.js';
import { PROCESS_IDS } from '../kinds/refusal.js';
import { HOLD_KEY } from '../kinds/sweep.js';
import { write } from '../kinds/write.js';
import { announce, defineScript, LOCK_CHANNEL } from '../script.js';

/**
 * Lists the processes that hold a lock.
 *
 * KEYS   lock
 * Reply  their ids, each followed by a space
 */
export const listProcesses = defineScript(`
${PROCESS_IDS}
return redis.call('type', KEYS[1]).ok == 'hash' and processIds() or ''`);

/**
 * Releases what one process holds of a lock, with the release script of each holder's own kind.
 * Idempotent work that has asked for it is left with an unknown outcome, and its key stays.
 *
 * KEYS   lock
 * ARGV   process id, messages
 * Reply  the fields of the holders that it has removed
 */
export const removeProcess = defineScript(`
${HOLD_KEY}
local function release(KEYS, ARGV)
  local mode = redis.call('hget', KEYS[1], 'mode')
  if redis.call('hexists', KEYS[1], 'fingerprint') == 1 then
    ${LAPSE}
    if hasLapsed then return 'gone' end
    if unknown == 0 then redis.call('del', KEYS[1])
    else redis.call('pexpire', KEYS[1], string.format('%d', unknown)) end
    ${announce(LOCK_CHANNEL)}
    return released
  elseif mode == 'permits' then ${permits.release.source}
  elseif string.find(ARGV[1], ':write$') then ${write.release.source}
  elseif mode then ${read.release.source}
  else ${plain.release.source}
  end
end
if redis.call('type', KEYS[1]).ok ~= 'hash' then return {} end
local fields, removed = redis.call('hgetall', KEYS[1]), {}
for i = 1, #fields, 2 do
  if string.find(fields[i], ARGV[1] .. ':', 1, true) == 1
    and release({KEYS[1], holdKey(fields[i], 1)}, {fields[i], ARGV[2]}) ~= 'gone' then
    removed[#removed + 1] = fields[i]
  end
end
return removed`);
