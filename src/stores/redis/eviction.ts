import { detached } from '../../support/async-context.js';
import type { Connection } from './ioredis/connection.js';
import { defineScript } from './script.js';

/**
 * Tells whether the server of a key may evict. It is a script, because a proxy that passes scripts
 * on may close the connection at a bare INFO.
 *
 * KEYS   any lock
 * Reply  the eviction policy, or '' if the server evicts nothing or does not say
 */
const evictionPolicy = defineScript(`
local info = redis.pcall('info', 'memory')
if type(info) ~= 'string' or not string.find(info, '\\nmaxmemory:[1-9]') then return '' end
local policy = string.match(info, 'maxmemory_policy:([%w-]+)') or ''
return policy == 'noeviction' and '' or policy`);

/** No code can keep a lock that Redis evicts, so the application is warned if it might. */
export class EvictionCheck {
  readonly #connection: Connection;
  #hasChecked = false;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  checkOnce(key: string): void {
    if (this.#hasChecked) return;
    this.#hasChecked = true;
    const run = { script: evictionPolicy, keys: [key], args: [] };
    // A server that does not say is no reason for a warning.
    detached(() => this.#connection.runOptional(run, warnOfEviction)).catch(() => {});
  }
}

function warnOfEviction(policy: unknown): void {
  if (typeof policy !== 'string' || !/^(allkeys|volatile)-/.test(policy)) return;
  const message =
    `Redis has the maxmemory-policy ${policy}, so it may evict locks and records when it is ` +
    'full. A second holder then gets in, and a retry runs again. Set it to noeviction.';
  process.emitWarning(message, 'ReqlockWarning');
}
