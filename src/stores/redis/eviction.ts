import { defineScript } from './script.js';

/**
 * Tells whether the server of a key may evict. It is a script, because a proxy that passes scripts
 * on may close the connection at a bare INFO.
 *
 * KEYS   any lock
 * Reply  the eviction policy, or '' if the server evicts nothing or does not say
 */
export const evictionPolicy = defineScript(`
local info = redis.pcall('info', 'memory')
if type(info) ~= 'string' or not string.find(info, '\\nmaxmemory:[1-9]') then return '' end
local policy = string.match(info, 'maxmemory_policy:([%w-]+)') or ''
return policy == 'noeviction' and '' or policy`);

export function warnOfEviction(policy: unknown): void {
  if (typeof policy !== 'string' || !/^(allkeys|volatile)-/.test(policy)) return;
  const message =
    `Redis has the maxmemory-policy ${policy}, so it may evict locks and records when it is ` +
    'full. A second holder then gets in, and a retry runs again. Set it to noeviction.';
  process.emitWarning(message, 'ReqlockWarning');
}
