import type { Engine } from '../core/engine.js';
import type { HeldLock } from '../core/held-lock.js';
import { NO_LOCKS } from '../core/scope.js';
import { isLockError, labelError } from '../errors.js';
import { checkKeyLength, toKeyText } from '../keys/names.js';
import type { Lock } from '../lock.js';
import { redisKeys, resolvePolicy, type Policy } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import { check } from '../options/validate.js';
import type { Refusal, WorkRecord } from '../stores/store.js';
import { DEFAULT_MAX_BYTES, DEFAULT_RETENTION_MS, recordSettings } from './options.js';
import { runOnceSchema, type RunOnceOptions } from './options.js';

export type RunOnceResult<Result> =
  | { outcome: 'ran'; result: Result }
  /** The first run's result, through JSON. It is undefined if that could not be kept. */
  | { outcome: 'replayed'; result: Result | undefined }
  | { outcome: 'busy'; result?: undefined };

/** The names of `idempotent` are hexadecimal, so they never start with this. */
const PREFIX = 'once:';
const KEY = 'the key';
const IS_DONE = { fingerprint: '', isAnswer: ({ recorded }: Refusal) => recorded !== undefined };

export async function runOnce<Result>(
  engine: Engine,
  key: string,
  work: (lock: Lock) => Result | PromiseLike<Result>,
  given: RunOnceOptions = {},
): Promise<RunOnceResult<Result>> {
  check(work, aFunction, 'The second argument of runOnce');
  const options = readOptions(given, runOnceSchema, 'runOnce');
  const policy = resolvePolicy(recordSettings(engine.settings), [options], 'runOnce');
  const keys = [nameOf(key, policy)];
  const startedAt = performance.now();

  let found: HeldLock | Refusal;
  try {
    // A nested call for the same key must not re-enter it, or the work would run twice.
    found = await engine.acquire(keys, policy, NO_LOCKS, options.signal, IS_DONE);
  } catch (error) {
    const isBusy = isLockError(error) && error.code === 'LOCK_BUSY';
    if (isBusy && error !== options.signal?.reason) return { outcome: 'busy' };
    throw error;
  }
  if ('granted' in found) {
    const waitedMs = performance.now() - startedAt;
    engine.events.emit('replayed', { keys: redisKeys(policy, keys), name: policy.name, waitedMs });
    const { result } = JSON.parse(found.recorded!) as { result?: Result };
    return { outcome: 'replayed', result };
  }

  const lock = found;
  return await engine.runAndRelease(engine.scopes.current, lock, async () => {
    const result = await work(engine.handleFor(lock));
    await lock.replaceWith(toRecord(result, options, lock));
    return { outcome: 'ran', result };
  });
}

function nameOf(key: string, { name }: Policy): string {
  try {
    return PREFIX + checkKeyLength(toKeyText(key, KEY), KEY);
  } catch (error) {
    throw labelError(error, name, []);
  }
}

/** A result that cannot be kept is left out, and the record still says that the work is done. */
function toRecord(result: unknown, options: RunOnceOptions, lock: HeldLock): WorkRecord {
  const { maxBytes = DEFAULT_MAX_BYTES, retention = DEFAULT_RETENTION_MS } = options;
  const record = { status: 0, marker: '{}', retentionMs: Math.ceil(retention) };
  try {
    const json = JSON.stringify(result) as string | undefined;
    const size = Buffer.byteLength(json ?? '');
    if (size > maxBytes) throw new RangeError(`The result is over maxBytes, ${maxBytes}.`);
    return { ...record, size, data: json === undefined ? '{}' : `{"result":${json}}` };
  } catch (error) {
    const warning = 'has a result that cannot be kept, so a repeat gets undefined in its place.';
    lock.host.events.warn(lock.policy.name, warning, error);
    return { ...record, size: -1, data: '{}' };
  }
}
