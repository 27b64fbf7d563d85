import { Action } from './action.js';
import { ENGINE, engineOf } from '../core/engine.js';
import { configError } from '../errors.js';
import type { Locker } from '../locker.js';
import { callLocked, checkFallback, decoratorSchema, inheritMetadata } from './method.js';
import { methodSources, type DecoratorOptions, type Instance, type Method } from './method.js';
import { perEngine, type MethodOptions } from './method.js';
import { DEFAULT_SETTINGS } from '../options/policy.js';
import { readOptions } from '../options/schemas.js';

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;

/** Fits both standard decorators and `experimentalDecorators`. */
export interface LockDecorator {
  <This, Method extends AsyncMethod>(
    method: Method,
    context: ClassMethodDecoratorContext<This>,
  ): Method;
  <Method extends AsyncMethod>(
    prototype: object,
    name: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): TypedPropertyDescriptor<Method>;
}

type LockerSource = Locker | ((self: Instance) => Locker);

const WHERE = '@LockAction';

/** Runs an async method under a lock. `locker` may be a function of the instance, for injection. */
export function LockAction<Self = { locker: Locker }, Args extends unknown[] = never[]>(
  locker: (self: Self) => Locker,
  options?: DecoratorOptions<Args>,
): LockDecorator;
export function LockAction<Args extends unknown[] = never[]>(
  locker: Locker,
  options?: DecoratorOptions<Args>,
): LockDecorator;
export function LockAction(locker: LockerSource, given: MethodOptions = {}): unknown {
  const options = readOptions(given, decoratorSchema, WHERE);
  return (
    target: unknown,
    context: string | symbol | DecoratorContext | undefined,
    descriptor?: PropertyDescriptor,
  ) => {
    if (typeof context === 'object' && context.kind === 'method') {
      // A standard decorator first sees the class's other methods when an instance is made.
      context.addInitializer(function () {
        checkFallback(this as Instance, options);
      });
      return lockMethod(target as Method, String(context.name), locker, options);
    }
    if (typeof context === 'object' || typeof descriptor?.value !== 'function') {
      throw configError(`${WHERE} decorates methods only.`);
    }
    checkFallback(target as Instance, options);
    descriptor.value = lockMethod(descriptor.value as Method, String(context), locker, options);
    return descriptor;
  };
}

function lockMethod(
  method: Method,
  name: string,
  locker: LockerSource,
  options: MethodOptions,
): Method {
  const actionFor = perEngine(({ settings }) => new Action(settings, methodSources, options, name));
  // An injected locker is not known yet, but every mistake that does not depend on it throws now.
  if (typeof locker === 'function') new Action(DEFAULT_SETTINGS, methodSources, options, name);
  else actionFor(engineOf(locker, WHERE));

  const { lockArg } = options;
  async function locked(this: Instance, ...args: unknown[]): Promise<unknown> {
    const own = typeof locker === 'function' ? inject(locker, this, name) : locker;
    const engine = engineOf(own, WHERE);
    return await callLocked(engine, actionFor(engine), { method, self: this, args, lockArg });
  }
  return inheritMetadata(locked, method);
}

function inject(getLocker: (self: Instance) => Locker, self: Instance, name: string): Locker {
  const locker: unknown = self && getLocker(self);
  if (typeof locker === 'object' && locker !== null && ENGINE in locker) {
    return locker as unknown as Locker;
  }
  throw configError(
    `${WHERE} on ${name} found no locker on the instance. Inject one from createLocker() ` +
      'before the first call, and call the method on its instance.',
  );
}
