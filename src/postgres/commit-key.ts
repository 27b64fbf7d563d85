import { createHash } from 'node:crypto';
import { configError } from '../errors.js';
import { keepsFailures } from '../idempotency/idempotency.js';
import { DEFAULT_RETENTION_MS } from '../idempotency/options.js';
import { refuseAccident } from '../keys/accidents.js';
import { fingerprint } from '../keys/fingerprint.js';
import { checkKeyLength, toKeyText } from '../keys/names.js';
import { aLease, rule } from '../options/rules.js';
import { validate, type Schema } from '../options/validate.js';

/** Names one piece of work. A request's `idempotency` is such an object. */
export interface CommitKey {
  key: string;
  /** What must be equal in a retry: any plain data. Without it, or with '', any work matches. */
  fingerprint?: unknown;
  /** Milliseconds for which the result is kept. Default 24 hours. */
  retention?: number;
}

/** A key as the schema's functions take it. No field has a space. */
export interface StoredKey {
  readonly hash: string;
  /** '' if any work matches. */
  readonly fingerprint: string;
  readonly retentionMs: number;
}

const KEY = 'the key of commitOnce';
const KEEPS_FAILURES =
  "commitOnce needs remember: 'success' on its idempotent route. " +
  'Otherwise a retry would get a stored failure, even where the transaction has committed.';

/** `toKeyText` and `fingerprint` check these values, and say what is wrong with them. */
const checkedLater = rule<never>('any value', () => true);
const keySchema: Schema<CommitKey> = {
  rules: { key: checkedLater, fingerprint: checkedLater, retention: aLease },
  hints: { ttl: 'Did you mean "retention"?' },
};

export function readKey(given: string | CommitKey | undefined): StoredKey {
  const isObject = typeof given === 'object' && given !== null;
  if (isObject && keepsFailures(given)) throw configError(KEEPS_FAILURES);
  const fields: Partial<CommitKey> = isObject ? validate(given, keySchema, KEY) : { key: given };
  const { key, fingerprint: described = '', retention = DEFAULT_RETENTION_MS } = fields;
  const text = refuseAccident(checkKeyLength(toKeyText(key, KEY), KEY), KEY);
  return {
    // Rows are stored under this hash, so it must never change.
    hash: createHash('sha256').update(text).digest('hex'),
    fingerprint: described === '' ? '' : fingerprint(described, 'the fingerprint of commitOnce'),
    retentionMs: Math.ceil(retention),
  };
}
