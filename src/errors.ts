import { StoreError } from './stores/store.js';

export type LockErrorCode =
  | 'LOCK_BUSY'
  | 'LOCK_KEY_INVALID'
  | 'LOCK_UNAVAILABLE'
  | 'LOCK_CLOSED'
  | 'LOCK_LOST'
  | 'LOCK_CONFIG_INVALID'
  | 'IDEMPOTENCY_MISMATCH'
  | 'IDEMPOTENCY_NOT_REPLAYABLE'
  | 'IDEMPOTENCY_OUTCOME_UNKNOWN';

/** A registered symbol, so that the ESM and CommonJS builds know each other's errors. */
export const BRAND = Symbol.for('reqlock.error');

interface Details {
  status?: number;
  retryAfter?: number;
  cause?: unknown;
}

interface BusyDetails extends Required<Details> {
  busyKey?: string | undefined;
}

/** Carries the fields that the error handlers of Express and Koa read. */
export class LockError extends Error {
  override readonly name = 'LockError';
  readonly code: LockErrorCode;
  readonly status: number;
  /** The same, under the name that NestJS reads. */
  readonly statusCode: number;
  readonly headers: Record<string, string>;
  /** Whether the message is meant for the client. */
  readonly expose: boolean;
  /** The Redis keys of the lock that it is about. Not enumerable, so serialising reveals none. */
  declare readonly keys?: readonly string[];
  /** The `name` of that lock. Not enumerable. */
  declare readonly lockName?: string;
  /** For LOCK_BUSY: the one of `keys` that was taken. Not enumerable. */
  declare readonly busyKey?: string;

  constructor(code: LockErrorCode, message: string, { status, retryAfter, cause }: Details = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.status = this.statusCode = status ?? 500;
    this.headers = retryAfter ? { 'Retry-After': String(retryAfter) } : {};
    this.expose = status !== undefined;
  }
}
Object.defineProperty(LockError.prototype, BRAND, { value: true });

export function isLockError(error: unknown): error is LockError {
  return typeof error === 'object' && error !== null && BRAND in error;
}

/** Notes on a LockError which lock it is about, unless it has that already. Returns the error. */
export function labelError<Thrown>(error: Thrown, name: string, keys: readonly string[]): Thrown {
  if (!isLockError(error) || error.lockName !== undefined) return error;
  return Object.defineProperties(error, { lockName: { value: name }, keys: { value: keys } });
}

export function busyError(message: string, details: BusyDetails): LockError {
  const error = new LockError('LOCK_BUSY', message, details);
  return Object.defineProperty(error, 'busyKey', { value: details.busyKey });
}

/** The same busy answer with another message or cause. */
export function restateBusy(busy: LockError, message: string, cause: unknown): LockError {
  const retryAfter = Number(busy.headers['Retry-After']);
  const error = busyError(message, {
    status: busy.status,
    retryAfter,
    cause,
    busyKey: busy.busyKey,
  });
  return labelError(error, busy.lockName!, busy.keys!);
}

export function keyError(problem: string): LockError {
  return new LockError('LOCK_KEY_INVALID', `Cannot build the lock key: ${problem}.`, {
    status: 400,
  });
}

export function closedError(): LockError {
  return new LockError('LOCK_CLOSED', 'The service is shutting down.', { status: 503 });
}

export function lostError(why: string, cause?: unknown): LockError {
  return new LockError('LOCK_LOST', `The lock was lost: ${why}.`, { cause });
}

export function configError(message: string): LockError {
  return new LockError('LOCK_CONFIG_INVALID', `reqlock: ${message}`);
}

/** What Redis said may name keys and addresses, so it stays in `cause`, out of the answer. */
export function fromStoreError(error: unknown): unknown {
  if (!(error instanceof StoreError)) return error;
  if (error.reason === 'key') return keyError(error.message);
  const details = { status: 503, retryAfter: 1, cause: error };
  return new LockError('LOCK_UNAVAILABLE', 'The lock service is unavailable.', details);
}

/** True if Redis could not be reached; false if it answered with an error. */
export function isUnreachable(error: LockError): boolean {
  return (error.cause as StoreError | undefined)?.reason === 'unreachable';
}
