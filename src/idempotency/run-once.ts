import type { Engine } from '../core/engine.js';
import type { LockEvent } from '../core/events.js';
import type { HeldLock } from '../core/held-lock.js';
import { NO_LOCKS } from '../core/scope.js';
import { fromStoreError, isLockError, labelError, LockError } from '../errors.js';
import { refuseAccident } from '../keys/accidents.js';
import { fingerprint } from '../keys/fingerprint.js';
import { checkKeyLength, toKeyText } from '../keys/names.js';
import type { Lock } from '../lock.js';
import { redisKeys, resolvePolicy, type Policy } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import { check } from '../options/validate.js';
import type { Refusal, WorkRecord } from '../stores/store.js';
import { DEFAULT_MAX_BYTES, DEFAULT_RETENTION_MS, recordSettings } from './options.js';
import { runOnceSchema, type RunOnceOptions } from './options.js';
import { decodeResult, encodeResult, type Replayed } from './stored-result.js';

export type RunOnceResult<Result> =
  | { outcome: 'ran'; result: Result }
  /** Reading `result` throws IDEMPOTENCY_NOT_REPLAYABLE if the first result could not be kept. */
  | { outcome: 'replayed'; result: Replayed<Result> }
  | { outcome: 'busy'; result?: undefined };

/** The names of `idempotent` are hexadecimal, so they never start with this. */
const PREFIX = 'once:';
const KEY = 'the key';
/** The data of a record without its result. It is JSON, because a reader of format 2 parses it. */
const LOST = '{"lost":true}';
/** What format 2 has both for a lost result and for `undefined`. */
const EMPTY = '{}';

export async function runOnce<Result>(
  engine: Engine,
  key: string,
  work: (lock: Lock) => Result | PromiseLike<Result>,
  given: RunOnceOptions = {},
): Promise<RunOnceResult<Result>> {
  check(work, aFunction, 'The second argument of runOnce');
  const options = readOptions(given, runOnceSchema, 'runOnce');
  const policy = resolvePolicy(recordSettings(engine.settings), [options], 'runOnce');
  const { name, own } = identify(key, options, policy);
  const differs = (refusal: Refusal): boolean =>
    !!own && !!refusal.fingerprint && refusal.fingerprint !== own;
  const startedAt = performance.now();

  let found: HeldLock | Refusal;
  try {
    // A nested call for the same key must not re-enter it, or the work would run twice.
    found = await engine.acquire([name], policy, NO_LOCKS, options.signal, {
      fingerprint: own,
      isAnswer: (refusal) => refusal.recorded !== undefined || differs(refusal),
    });
  } catch (error) {
    const isBusy = isLockError(error) && error.code === 'LOCK_BUSY';
    if (isBusy && error !== options.signal?.reason) return { outcome: 'busy' };
    throw error;
  }
  if ('granted' in found) {
    const keys = redisKeys(policy, [name]);
    const event = { keys, name: policy.name, waitedMs: performance.now() - startedAt };
    if (differs(found)) throw mismatch(engine, event);
    const data = found.recorded === EMPTY ? await emptyOrLost(engine, event) : found.recorded!;
    engine.events.emit('replayed', event);
    return replayOf(data, event);
  }

  const lock = found;
  return await engine.runAndRelease(engine.scopes.current, lock, async () => {
    const result = await work(engine.handleFor(lock));
    await lock.replaceWith(toRecord(result, options, lock));
    return { outcome: 'ran', result };
  });
}

/** The name of the work's record, and its own fingerprint, which is '' if any work matches. */
function identify(
  key: string,
  options: RunOnceOptions,
  policy: Policy,
): { name: string; own: string } {
  try {
    const name = PREFIX + refuseAccident(checkKeyLength(toKeyText(key, KEY), KEY), KEY);
    if (options.fingerprint === undefined) return { name, own: '' };
    return { name, own: fingerprint(options.fingerprint, 'the fingerprint') };
  } catch (error) {
    throw labelError(error, policy.name, []);
  }
}

function mismatch(engine: Engine, event: LockEvent): LockError {
  const message = 'This key was used for different work.';
  const error = new LockError('IDEMPOTENCY_MISMATCH', message, { status: 422 });
  engine.events.emit('replayRejected', { ...event, error });
  return labelError(error, event.name, event.keys);
}

/** Only the size in the record tells the two meanings of EMPTY apart. */
async function emptyOrLost({ store }: Engine, { name, keys }: LockEvent): Promise<string> {
  try {
    return (await store.inspect(keys[0]!))?.record?.size === null ? LOST : EMPTY;
  } catch (error) {
    throw labelError(fromStoreError(error), name, keys);
  }
}

function replayOf<Result>(data: string, { name, keys }: LockEvent): RunOnceResult<Result> {
  let cause: unknown;
  try {
    if (data !== LOST)
      return { outcome: 'replayed', result: decodeResult(data) as Replayed<Result> };
  } catch (error) {
    cause = error;
  }
  return {
    outcome: 'replayed',
    get result(): never {
      const message = 'This work has been done, but its result could not be kept.';
      const error = new LockError('IDEMPOTENCY_NOT_REPLAYABLE', message, { status: 410, cause });
      throw labelError(error, name, keys);
    },
  };
}

/** A result that cannot be kept is left out, and the record still says that the work is done. */
function toRecord(result: unknown, options: RunOnceOptions, lock: HeldLock): WorkRecord {
  const { maxBytes = DEFAULT_MAX_BYTES, retention = DEFAULT_RETENTION_MS } = options;
  const record = { status: 0, marker: LOST, retentionMs: Math.ceil(retention) };
  try {
    const { text, size } = encodeResult(result, maxBytes);
    return { ...record, size, data: text };
  } catch (error) {
    const warning = 'has a result that cannot be kept, so a repeat cannot read it.';
    lock.host.events.warn(lock.policy.name, warning, error);
    return { ...record, size: -1, data: LOST };
  }
}
