import type { Reject, RunFallback, RunUnlocked } from '../action/action.js';
import type { HeldLock } from '../core/held-lock.js';
import type { LockError } from '../errors.js';
import type { HeaderChanges } from './exchange.js';

/** What happens next to a request. */
export type Admission<Fallback> = Accepted | Reject | RunFallback<Fallback>;

/** The admissions of a request that has met no error. */
export type Accepted =
  | RunUnlocked
  | RunLocked
  | { readonly step: 'replay'; readonly response: Replay }
  /** The request needs no answer, so nothing runs. */
  | { readonly step: 'drop' };

export interface RunLocked {
  readonly step: 'run';
  readonly held: HeldLock;
  /** Is called when the request's work is over, just before the release. */
  readonly beforeRelease?: () => void;
}

/** A whole response, to be sent as it is. */
export interface Replay {
  readonly status: number;
  readonly headers: HeaderChanges;
  readonly body: Buffer;
}

export const JSON_TYPE = 'application/json; charset=utf-8';

/** The JSON body of a refusal. */
export function bodyFor({ code, message }: LockError): { code: string; errorMsg: string } {
  return { code, errorMsg: message };
}
