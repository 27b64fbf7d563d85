import { isGeneratorObject } from 'node:util/types';
import { isObservable } from 'rxjs';
import { Action } from '../../action/action.js';
import type { Engine } from '../../core/engine.js';
import { configError } from '../../errors.js';
import { callLocked, inheritMetadata, methodSources, perEngine } from '../../action/method.js';
import type { Instance, Method, MethodAction, MethodOptions } from '../../action/method.js';
import { httpOnlyRules } from '../../options/schemas.js';
import type { DecoratedMethod } from './decorated-method.js';
import { toException } from './refusal.js';

/** One `@LockAction` on a method that is not an HTTP route. */
export class MethodLock {
  readonly compile: (engine: Engine) => MethodAction;
  readonly #method: DecoratedMethod;
  readonly #inner: Method;

  constructor(method: DecoratedMethod, options: MethodOptions, inner: Method) {
    this.#method = method;
    this.#inner = refusingLazyWork(inner, method.label);
    this.compile = perEngine(({ settings }) => {
      const misplaced = Object.keys(httpOnlyRules).find((name) => name in options);
      if (misplaced) throw configError(`${misplaced} of @LockAction is for HTTP routes only.`);
      return new Action(settings, methodSources, options, method.label);
    });
  }

  async run(self: Instance, args: unknown[]): Promise<unknown> {
    const engine = this.#method.engineOf(self);
    const call = { method: this.#inner, self, args, lockArg: this.#method.lockArg };
    try {
      return await callLocked(engine, this.compile(engine), call);
    } catch (error) {
      throw toException(error);
    }
  }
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
