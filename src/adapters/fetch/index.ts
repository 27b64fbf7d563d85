import type { LockError } from '../../errors.js';
import { lockActionGuard } from '../../http/guard.js';
import type { HttpOptions } from '../../http/options.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { Idempotency } from '../../idempotency/idempotency.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { aFunction } from '../../options/rules.js';
import { check } from '../../options/validate.js';
import { targetOf } from '../../http/web/request.js';
import { EXPOSED, guarded, sources, type Call, type Exposing, type Handler } from './handler.js';

/** The options whose functions get the handler's arguments. */
const OF_REQUEST = ['key', 'scope', 'skip', 'errorMsg', 'permits', 'fingerprint'] as const;

type Spread<Option, Args extends unknown[]> = Option extends (call: never) => infer Value
  ? (...args: Args) => Value
  : Option;
type ForArgs<Options, Args extends unknown[]> = {
  [Name in keyof Options]: Name extends (typeof OF_REQUEST)[number]
    ? Spread<Options[Name], Args>
    : Options[Name];
};
/** A server passes a second argument, also to a handler that does not name it. */
type Fallback<Args extends unknown[]> = (
  request: Args[0],
  context: Args extends [unknown] ? unknown : Args[1],
  error: LockError,
) => Response | Promise<Response>;

/**
 * The condition always holds. Without it, TypeScript would infer a nested call too late for the
 * functions in the options of the guard around it.
 */
type Guarded<In, Rest extends unknown[], Out> = [In] extends [Request]
  ? (request: In, ...rest: Rest) => Promise<Awaited<Out> | Response>
  : never;

/** `Args` are the handler's arguments. */
export type LockActionOptions<Args extends unknown[] = [Request]> = ForArgs<
  HttpOptions<never, Fallback<Args>>,
  Args
>;
export type IdempotentOptions<Args extends unknown[] = [Request]> = ForArgs<
  IdempotencyOptions<never>,
  Args
>;

/** Locks `handler` until it has settled and its response is done. */
export function lockAction<In extends Request, Rest extends unknown[], Out>(
  locker: Locker,
  options: NoInfer<LockActionOptions<[In, ...Rest]>>,
  handler: (request: In, ...rest: Rest) => Out,
): Guarded<In, Rest, Out>;
export function lockAction(locker: Locker, options: object, handler: Handler): Handler {
  check(handler, aFunction, 'The third argument of lockAction');
  const guard = lockActionGuard<Call, Handler>(locker, sources, forCall(options), handler);
  return guarded(guard, handler);
}

/** Runs `handler` once for each idempotency key, and answers a retry with the first response. */
export function idempotent<In extends Request, Rest extends unknown[], Out>(
  locker: Locker,
  options: NoInfer<IdempotentOptions<[In, ...Rest]>>,
  handler: (request: In, ...rest: Rest) => Out,
): Guarded<In, Rest, Out>;
export function idempotent(locker: Locker, options: object, handler: Handler): Handler {
  check(handler, aFunction, 'The third argument of idempotent');
  const own = forCall(options) as IdempotencyOptions<Call>;
  const guard = idempotencyGuard(locker, sources, ({ args }) => targetOf(args[0]), own, handler);
  return guarded(guard, handler);
}

/** The innermost lock of a request. It is undefined if the handler runs without one. */
export function lockOf(request: Request): Lock | undefined {
  return (request as Exposing)[EXPOSED]?.lock as Lock | undefined;
}

/** It is undefined for a request without an idempotency key. */
export function idempotencyOf(request: Request): Idempotency | undefined {
  return (request as Exposing)[EXPOSED]?.idempotency as Idempotency | undefined;
}

/** A guard gives the functions among its options one subject, which here holds all arguments. */
function forCall(options: object): object {
  const adapted = OF_REQUEST.flatMap((name) => {
    const given = (options as Record<string, unknown> | undefined)?.[name];
    const spread = ({ args }: Call): unknown => (given as Handler)(...args);
    return typeof given === 'function' ? [[name, spread] as const] : [];
  });
  return adapted.length === 0 ? options : { ...options, ...Object.fromEntries(adapted) };
}
