import type { Reject, RunUnlocked } from '../action/action.js';
import { configError, type LockError } from '../errors.js';
import type { HeaderChanges } from './exchange.js';
import type { RequestLock } from './request-lock.js';

/** What an adapter does next with a request. */
export type Admission<Fallback> = Accepted | Reject | RunHttpFallback<Fallback>;

/** The admissions of a request that has met no error. */
export type Accepted =
  | RunUnlocked
  | { readonly step: 'run'; readonly held: RequestLock }
  | { readonly step: 'replay'; readonly response: Replay }
  /** The request needs no answer, so nothing runs. */
  | { readonly step: 'drop' };

export interface RunHttpFallback<Fallback> {
  readonly step: 'fallback';
  readonly fallback: Fallback;
  readonly error: LockError;
  /** Reports that the fallback has passed the request on to the handler. */
  passedOn(): void;
  /** Reports that the fallback failed. Returns the error to answer with, if an answer is due. */
  failed(cause: unknown): LockError | undefined;
}

/** An earlier response, to be sent again as it is. */
export interface Replay {
  readonly status: number;
  readonly headers: HeaderChanges;
  readonly body: Buffer;
}

/** The JSON body of a rejection. */
export function bodyFor({ code, message }: LockError): { code: string; errorMsg: string } {
  return { code, errorMsg: message };
}

/** All adapters export the same names. `isOwn` says whether the arguments are this framework's. */
export function checkFramework(isOwn: boolean, entry: string): void {
  if (!isOwn) throw misplacedError(entry);
}

export function misplacedError(entry: string, advice = ''): LockError {
  return configError(
    `This middleware is from ${entry}. Import it from your framework's entry.${advice}`,
  );
}

/** A callback takes a falsy error to mean "carry on", which would run the handler unlocked. */
export function toFailure(error: unknown): unknown {
  return error || new Error('Rejected with no reason');
}
