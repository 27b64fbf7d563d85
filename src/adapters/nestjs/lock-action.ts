import { ENGINE } from '../../core/engine.js';
import { configError } from '../../errors.js';
import { checkFallback, decoratorRules, inheritMetadata } from '../../action/method.js';
import type { Method } from '../../action/method.js';
import { hints, httpOnlyRules, readOptions } from '../../options/schemas.js';
import type { CallOptions, CommonOptions, HttpOnlyOptions } from '../../options/types.js';
import { DecoratedMethod, type Locking } from './decorated-method.js';
import { methodLock } from './method-lock.js';
import { routeLock, type RouteOptions } from './route-lock.js';

/** On a route its functions receive the request, and on any other method the arguments. */
export interface LockActionOptions extends CommonOptions, HttpOnlyOptions, CallOptions<never[]> {
  /** Runs instead when the lock is busy, with the arguments and then the error: a method's name. */
  fallback?: string | ((...args: never[]) => unknown);
}

const WHERE = '@LockAction';
const schema = {
  rules: { ...decoratorRules, ...httpOnlyRules },
  hints: { ...hints, lockArg: 'Put @CurrentLock() on the parameter.' },
};

/** Locks a route until its handler and its response are done, or an async method while it runs. */
export function LockAction(given: LockActionOptions = {}): MethodDecorator {
  if (typeof given === 'function' || ENGINE in Object(given)) {
    throw configError(`${WHERE} of reqlock/nestjs takes no locker. ReqlockModule provides it.`);
  }
  const options = readOptions(given as RouteOptions, schema, WHERE);
  return (prototype, name, descriptor: PropertyDescriptor) => {
    const method = DecoratedMethod.of(prototype, name, WHERE);
    checkFallback(method.prototype, options);
    const inner = descriptor.value as Method;
    const onRoute = routeLock(method, options, inner);
    const elsewhere = methodLock(method, options, inner);
    const lock = (): Locking => (method.isRoute ? onRoute : elsewhere);
    method.checks.push((engine) => lock().compile(engine));
    descriptor.value = inheritMetadata(async function (...args) {
      return await lock().run(this, args);
    }, inner);
  };
}
