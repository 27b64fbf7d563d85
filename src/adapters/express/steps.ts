// Calls one function of an Express application, and tells the request's locks when it is done.
import type { NextFunction } from 'express';
import { toFailure } from '../../http/binding.js';
import { isThenable } from '../../http/guarded-request.js';
import type { NodeBinding } from '../../http/node/node-binding.js';
import { afterThisTurn } from '../../support/real-time.js';
import type { Layer } from './router.js';

type Call = (next: NextFunction) => unknown;

export function trackHandler(binding: NodeBinding, handler: Call, next: NextFunction): unknown {
  let hasPassedOn = false;
  const ownNext: NextFunction = (signal?: unknown) => {
    // As after a throw, Express closes a response that has begun, and never ends it.
    const hasFailed = !hasPassedOn && signal instanceof Error;
    if (hasFailed && binding.exchange.hasBegun) binding.exchange.expectNoEnd();
    hasPassedOn = true;
    // What it passes on to has to start before the lock ends.
    const ended = binding.callbackEnded();
    next(signal);
    ended?.();
  };
  const turn = binding.request.handlerCount + 1;
  const result = binding.track(() => handler(ownNext), true);
  if (result instanceof Promise) followAfter(result, binding, turn);
  return result;
}

export function trackMiddleware(binding: NodeBinding, step: Call, next: NextFunction): unknown {
  const ownNext: NextFunction = (signal?: unknown) => {
    const ended = binding.callbackEnded();
    if (!ended) return next(signal);
    // A timeout has answered. The lock ends first, so that the handler does not start for nobody.
    ended();
    afterThisTurn(() => next(signal));
  };
  const turn = binding.request.handlerCount;
  const result = binding.track(() => step(ownNext), false);
  if (result instanceof Promise) followAfter(result, binding, turn);
  else binding.followCallback(turn);
  return result;
}

/** An async function, or a wrapper's promise, can settle while a callback has yet to answer. */
function followAfter(result: Promise<unknown>, binding: NodeBinding, turn: number): void {
  const follow = (): unknown =>
    binding.exchange.hasBegun || binding.isMarkedTimedOut || binding.followCallback(turn);
  result.then(follow, () => {});
}

/**
 * Express 4 ignores a result. A rejection that the lock has seen would be lost, so it goes to `next`,
 * unless a library has done that.
 */
export function callOnExpress4(handle: Layer['handle'], self: unknown, args: unknown[]): unknown {
  const next = args.at(-1) as NextFunction;
  let hasPassedError = false;
  const ownNext: NextFunction = (signal?: unknown) => {
    hasPassedError ||= !!signal;
    next(signal);
  };
  const result = handle.apply(self, args.with(-1, ownNext));
  // A promise of any library. Another thenable, such as a query, would be run by awaiting it.
  if (!isThenable(result) || !('race' in Object(result.constructor))) return undefined;
  result.then(undefined, (error: unknown) => hasPassedError || next(toFailure(error)));
  return result;
}
