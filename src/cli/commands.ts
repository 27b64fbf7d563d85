import { HOLD } from '../stores/owner.js';
import type { LockScanner } from '../stores/redis/ioredis/scan.js';
import type { Invocation } from './arguments.js';
import { KeyNames, type KeyName } from './key-names.js';
import { formatEntry, formatList, type Entry } from './table.js';
import { fromBytes, quote, toJson } from './text.js';

export const EXIT = { done: 0, noLock: 1, usage: 2, failed: 3 } as const;

export interface Report {
  readonly exitCode: number;
  /** For standard output. */
  readonly output?: string;
  /** One line for standard error. */
  readonly note?: string;
}

interface Found {
  readonly name: KeyName;
  readonly entry: Entry;
}

export class Commands {
  readonly #scanner: LockScanner;
  readonly #invocation: Invocation;
  readonly #names: KeyNames;

  constructor(scanner: LockScanner, invocation: Invocation) {
    this.#scanner = scanner;
    this.#invocation = invocation;
    this.#names = new KeyNames(scanner.keyPrefix, invocation);
  }

  async list(pattern: string): Promise<Report> {
    const prefix = this.#names.isFull(pattern) ? '' : this.#names.prefix;
    let entries = await this.#scan(this.#names.prefix, pattern);
    if (entries.length === 0 && prefix !== this.#names.prefix) {
      entries = await this.#scan(prefix, pattern);
    }
    if (entries.length > 0) return { exitCode: EXIT.done, ...this.#print(entries, formatList) };
    const note = `No lock matches ${quote(prefix + pattern)}.${this.#prefixHint(pattern)}`;
    return { exitCode: EXIT.done, ...this.#print(entries), note };
  }

  async show(key: string): Promise<Report> {
    const found = (await this.#find(key)) ?? (await this.#findAsFullKey(key));
    if (!found) return { ...this.#noLock(key), ...this.#print(null) };
    const entry = await this.#withProcesses(found.entry);
    const outcome = entry.kind === 'foreign' ? notALock(entry) : { exitCode: EXIT.done };
    return { ...outcome, ...this.#print(entry, formatEntry) };
  }

  async release(key: string): Promise<Report> {
    const found = await this.#find(key);
    // The store looks again as it deletes, so a value that has replaced the lock is safe.
    if (found && (await this.#scanner.forceUnlock(found.name.bytes))) {
      return { exitCode: EXIT.done, ...this.#released(found.entry) };
    }
    const output = this.#print({ key, released: false });
    if (found?.entry.kind === 'foreign') return { ...notALock(found.entry), ...output };
    if (found || !(await this.#findAsFullKey(key))) return { ...this.#noLock(key), ...output };
    const note =
      `No lock at ${quote(this.#names.likeliest(key).redisKey)}, but there is one at ` +
      `${quote(key)}. To release that one, add --namespace ''.`;
    return { exitCode: EXIT.noLock, note, ...output };
  }

  async #scan(prefix: string, pattern: string): Promise<Entry[]> {
    const glob = prefix.replace(/[\\*?[\]]/g, '\\$&') + pattern;
    const prefixBytes = Buffer.byteLength(prefix);
    // SCAN may give a key twice.
    const found = new Map<string, Entry>();
    await this.#scanner.scan(glob, (name, lock) => {
      const rest = fromBytes(name.subarray(prefixBytes));
      const { key, redisKey } = this.#names.full(prefix + rest);
      found.set(redisKey, { key, redisKey, ...lock });
    });
    const entries = [...found.keys()].sort().map((redisKey) => found.get(redisKey)!);
    return await Promise.all(entries.map((entry) => this.#withProcesses(entry)));
  }

  async #withProcesses(entry: Entry): Promise<Entry> {
    const holders = entry.holders.map(async (holder) =>
      holder.instance === HOLD
        ? holder
        : { ...holder, process: await this.#scanner.processStateOf(holder.owner) },
    );
    return { ...entry, holders: await Promise.all(holders) };
  }

  async #find(given: string): Promise<Found | undefined> {
    const likeliest = this.#names.likeliest(given).redisKey;
    for (const name of this.#names.candidates(given)) {
      const found = await (name.redisKey === likeliest ? this.#inspect(name) : this.#guess(name));
      if (found) return found;
    }
    return undefined;
  }

  /** With no flag that names a prefix, any key may be a full one, such as `shop:Billing:42`. */
  async #findAsFullKey(given: string): Promise<Found | undefined> {
    const { sysCode, namespace, scope } = this.#invocation;
    if (sysCode || namespace !== undefined || scope !== undefined) return undefined;
    const found = await this.#guess(this.#names.full(given));
    return found?.entry.kind === 'foreign' ? undefined : found;
  }

  async #inspect(name: KeyName): Promise<Found | undefined> {
    const lock = await this.#scanner.inspect(name.bytes);
    return lock ? { name, entry: { key: name.key, redisKey: name.redisKey, ...lock } } : undefined;
  }

  /** An ACL may keep the user out of a name that was only a guess, which is no failure. */
  async #guess(name: KeyName): Promise<Found | undefined> {
    try {
      return await this.#inspect(name);
    } catch (error) {
      const { cause } = error as Error;
      if (cause instanceof Error && cause.message.startsWith('NOPERM')) return undefined;
      throw error;
    }
  }

  #released({ key, kind }: Entry): Pick<Report, 'output'> {
    if (kind !== 'record' && kind !== 'unknown-outcome') {
      return this.#print({ key, released: true }, () => `Released ${quote(key)}.`);
    }
    const what = kind === 'record' ? 'record' : 'unknown outcome';
    const said = `Forgot the ${what} of ${quote(key)}. A retry will run the work again.`;
    return this.#print({ key, released: true, forgotten: true }, () => said);
  }

  #print<Result>(result: Result, format?: (result: Result) => string): Pick<Report, 'output'> {
    return { output: this.#invocation.json ? toJson(result) : format?.(result) };
  }

  #noLock(key: string): Report {
    const missing = this.#invocation.scope === undefined ? 'lock' : 'record';
    const { redisKey } = this.#names.likeliest(key);
    const note = `No ${missing} at ${quote(redisKey)}.${this.#prefixHint(key)}`;
    return { exitCode: EXIT.noLock, note };
  }

  #prefixHint(key: string): string {
    if (this.#invocation.sysCode || !this.#names.prefix || this.#names.isFull(key)) return '';
    return (
      ' If the application has a sysCode, pass --sys-code. ' +
      "`reqlock list --namespace ''` shows every lock by its whole name."
    );
  }
}

function notALock({ redisKey }: Entry): Report {
  const note = `${quote(redisKey)} holds a value that is not a lock. reqlock never deletes one.`;
  return { exitCode: EXIT.noLock, note };
}
