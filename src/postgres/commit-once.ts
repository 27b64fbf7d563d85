import { busyError, LockError } from '../errors.js';
import { DEFAULT_MAX_BYTES } from '../idempotency/options.js';
import { decodeResult, encodeResult, type Replayed } from '../idempotency/stored-result.js';
import { aFunction } from '../options/rules.js';
import { check } from '../options/validate.js';
import { readKey, type CommitKey, type StoredKey } from './commit-key.js';
import { call, toQuery, type Queryable } from './database.js';

/**
 * Runs `work`, and records its result in the open transaction `tx`, so that both commit or neither
 * does. Resolves with a copy of that result, from this call or from the one that committed.
 */
export async function commitOnce<Result>(
  tx: Queryable,
  key: string | CommitKey | undefined,
  work: () => Result | PromiseLike<Result>,
): Promise<Replayed<Result>> {
  const query = toQuery(tx, 'The first argument of commitOnce');
  const stored = readKey(key);
  check(work, aFunction, 'The third argument of commitOnce');

  const reply = await call(query, 'claim', `${stored.hash} ${stored.fingerprint}`);
  if (reply !== 'claimed') return replay(reply, stored) as Replayed<Result>;

  // If either throws, the claim stays unfinished, and the transaction cannot commit.
  const text = toText(await work());
  const base64 = Buffer.from(text).toString('base64');
  await call(query, 'finish', `${stored.hash} ${stored.retentionMs} ${base64}`);
  // The first caller gets what a retry would, so code that needs more fails on its first run.
  return decodeResult(text) as Replayed<Result>;
}

function toText(result: unknown): string {
  try {
    return encodeResult(result, DEFAULT_MAX_BYTES).text;
  } catch (cause) {
    const message =
      'reqlock: commitOnce cannot keep the result, so its work cannot commit. ' +
      `Return plain data of up to ${DEFAULT_MAX_BYTES} bytes, such as an id. ${String(cause)}`;
    throw new LockError('LOCK_CONFIG_INVALID', message, { cause });
  }
}

function replay(reply: string, own: StoredKey): unknown {
  const [state, fingerprint, base64] = reply.split(' ');
  if (state !== 'done') {
    const details = { status: 409, retryAfter: 1, cause: undefined };
    throw busyError('The work under this idempotency key is still running.', details);
  }
  if (fingerprint && own.fingerprint && fingerprint !== own.fingerprint) {
    const message = 'This idempotency key was used for a different request.';
    throw new LockError('IDEMPOTENCY_MISMATCH', message, { status: 422 });
  }
  try {
    return decodeResult(Buffer.from(base64!, 'base64').toString());
  } catch (cause) {
    const message = 'This work has been carried out, but its result cannot be read.';
    throw new LockError('IDEMPOTENCY_NOT_REPLAYABLE', message, { status: 410, cause });
  }
}
