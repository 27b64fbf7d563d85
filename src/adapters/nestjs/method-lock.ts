import { isGeneratorObject } from 'node:util/types';
import { isObservable } from 'rxjs';
import { Action } from '../../action/action.js';
import { configError } from '../../errors.js';
import { callLocked, inheritMetadata, methodSources, perEngine } from '../../action/method.js';
import type { Method, MethodAction, MethodOptions } from '../../action/method.js';
import { httpOnlyRules } from '../../options/schemas.js';
import type { DecoratedMethod, Locking } from './decorated-method.js';
import { toException } from './refusal.js';

/** One `@LockAction` on a method that is not an HTTP route. */
export function methodLock(
  method: DecoratedMethod,
  options: MethodOptions,
  inner: Method,
): Locking {
  const eager = refusingLazyWork(inner, method.label);
  const compile = perEngine(({ settings }): MethodAction => {
    const misplaced = Object.keys(httpOnlyRules).find((name) => name in options);
    if (misplaced) throw configError(`${misplaced} of @LockAction is for HTTP routes only.`);
    return new Action(settings, methodSources, options, method.label);
  });
  const run: Locking['run'] = async (self, args) => {
    const engine = method.engineOf(self);
    const call = { method: eager, self, args, lockArg: method.lockArg };
    try {
      return await callLocked(engine, compile(engine), call);
    } catch (error) {
      throw toException(error);
    }
  };
  return { compile, run };
}

function refusingLazyWork(method: Method, label: string): Method {
  return inheritMetadata(async function (...args) {
    const result = await method.apply(this, args);
    if (!isObservable(result) && !isGeneratorObject(result)) return result;
    throw configError(
      `${label} returned an Observable or a generator, which would run after its lock is ` +
        'released. Return a promise, such as that of lastValueFrom().',
    );
  }, method);
}
