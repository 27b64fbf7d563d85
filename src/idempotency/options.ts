import { isAsyncFunction } from 'node:util/types';
import type { PolicyOptions, Settings } from '../options/policy.js';
import { aBoolean, aFunction, aLease, aString, either, oneOf } from '../options/rules.js';
import { rule, someText, wholeNumber } from '../options/rules.js';
import { aSignal, callRules, commonRules, hints, httpOnlyRules } from '../options/schemas.js';
import type { CallOptions, CommonOptions, HttpOnlyOptions } from '../options/types.js';
import type { Rules, Schema } from '../options/validate.js';

type FromRequest<Subject, Value> = (request: Subject) => Value | Promise<Value>;

interface RecordOptions extends Pick<
  CommonOptions,
  'timeUnit' | 'name' | 'maxWaiters' | 'minReplicas'
> {
  /** Milliseconds for which the result is kept. Default 24 hours. */
  retention?: number;
  /** The largest result that is kept. Default 262144. */
  maxBytes?: number;
  /** How long a duplicate waits for the first result. Default 5000, and 0 for `runOnce`. */
  timeOut?: number;
  /** The lease while the work runs. By default it is renewed until the work ends. */
  expireTime?: number;
  /** Middle part of the Redis key. Default 'Idempotency'. */
  namespace?: string;
}

export interface RunOnceOptions extends RecordOptions {
  /** Cancels the wait, which rejects with the signal's reason. */
  signal?: AbortSignal;
  /** What must be equal in a repeat: any value that `|fingerprint` takes. Default: nothing. */
  fingerprint?: unknown;
}

/** `Subject` is what functions of the request receive, such as Express's `req` or Koa's `ctx`. */
export interface IdempotencyOptions<Subject>
  extends RecordOptions, HttpOnlyOptions, Pick<CallOptions<[Subject]>, 'skip' | 'errorMsg'> {
  /** Whose keys these are, such as '<user.id>'. Fixed text shares the keys among all callers. */
  scope: string | FromRequest<Subject, string | number | undefined>;
  /** One template, or a function. Default: the Idempotency-Key header. */
  key?: string | FromRequest<Subject, string | number | null | undefined>;
  /** False lets a request without a key run unprotected. Default true. */
  required?: boolean;
  /** What must be equal in a retry, or false for nothing. Default: method, path, query and body. */
  fingerprint?: false | FromRequest<Subject, unknown>;
  /** Whether a response is kept. 'success' keeps those below 400. Default: all of the handler's. */
  remember?: 'success' | ((status: number) => boolean);
}

export const DEFAULT_RETENTION_MS = 24 * 3_600_000;
/** Longer than most work, and shorter than the time for which most clients wait. */
export const DEFAULT_WAIT_MS = 5000;
export const DEFAULT_MAX_BYTES = 256 * 1024;
/** Redis takes no value over 512 MiB, and base64 adds a third. */
const LARGEST_MAX_BYTES = 256 * 1024 * 1024;

/** `remember` is asked as the response ends, which cannot wait. Its promise would count as true. */
const aPlainFunction = rule<(status: number) => boolean>(
  'a function that is not async',
  (value) => typeof value === 'function' && !isAsyncFunction(value),
);

const { timeOut, expireTime, timeUnit, name, maxWaiters, minReplicas } = commonRules;
const recordRules: Rules<RecordOptions> = {
  retention: aLease,
  maxBytes: wholeNumber(0, LARGEST_MAX_BYTES),
  namespace: aString,
  ...{ timeOut, expireTime, timeUnit, name, maxWaiters, minReplicas },
};
const recordHints = { ...hints, ttl: 'Did you mean "retention"?' };

export const runOnceSchema: Schema<RunOnceOptions> = {
  rules: { ...recordRules, signal: aSignal, fingerprint: rule('any value', () => true) },
  hints: { ...recordHints, key: 'The key is the first argument.' },
};
export const idempotentSchema: Schema<IdempotencyOptions<unknown>> = {
  rules: {
    scope: either(someText, aFunction),
    key: either(someText, aFunction),
    required: aBoolean,
    fingerprint: either(oneOf(false), aFunction),
    remember: either(oneOf('success'), aPlainFunction),
    skip: callRules.skip,
    errorMsg: callRules.errorMsg,
    ...recordRules,
    ...httpOnlyRules,
  },
  hints: { ...recordHints, fallback: 'Answer in your error handler, with forwardErrors.' },
};

/**
 * The locker's settings as `idempotent` and `runOnce` see them. Its other `defaults` were chosen
 * for locks: a short fixed lease, say, would let a retry run beside slow work.
 */
export function recordSettings(settings: Settings): Settings {
  const { name, errorMsg, maxWaiters, minReplicas } = settings.defaults;
  const { onUnavailable, forwardErrors, abortGrace } = settings.defaults;
  const defaults = {
    ...{ name, errorMsg, maxWaiters, minReplicas, onUnavailable, forwardErrors, abortGrace },
    ...({ kind: 'once', namespace: 'Idempotency', status: 409 } as PolicyOptions),
  };
  return { ...settings, defaults: defaults as Settings['defaults'] };
}
