import { configError, type LockError } from '../errors.js';
import type { Replay } from './admission.js';
import type { ResponseCapture } from './capture.js';
import type { Exchange } from './exchange.js';
import type { GuardedRequest } from './guarded-request.js';

export type BodyNeed = 'fields' | 'whole';

/** One request at one guard, in the terms of its framework. It is all that an adapter provides. */
export interface Binding<Subject, Fallback = never> {
  /** What the application's functions, such as `key`, receive. */
  readonly subject: Subject;
  readonly request: GuardedRequest;
  readonly exchange: Exchange;
  /** True if the framework has an answer that has not reached the exchange yet. */
  readonly hasAnswer?: boolean;
  /** Makes the source `body` ready, for something that needs its fields or all of its bytes. */
  loadBody(need: BodyNeed): Promise<void> | undefined;
  /** The body as it was sent, if the framework has changed the parsed one since. */
  readonly originalBody?: unknown;
  /** Starts to copy the response, without changing it. */
  capture(maxBytes: number, onWhole: () => void): ResponseCapture;
  /** Puts a value where the handler finds it. */
  expose(name: 'lock' | 'idempotency', value: unknown): void;
  /** Starts what follows the guard, through `request.track`. `serve` resolves with its result. */
  run(isLocked: boolean): unknown;
  /** Calls the fallback with the framework's arguments. `passOn` runs the handler after all. */
  fallback(fallback: Fallback, error: LockError, passOn: () => unknown): unknown;
  refuse(error: LockError): unknown;
  replay(response: Replay): unknown;
  /** Gives an error to the application's error handler. */
  forward(error: LockError): unknown;
  /** For a framework that needs a result even if the request needs no answer. */
  drop?(): unknown;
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
export function toFailure(error: unknown): Error {
  return (error as Error | undefined) || new Error('Rejected with no reason');
}
