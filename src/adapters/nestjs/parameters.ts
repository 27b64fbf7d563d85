import { createParamDecorator, Inject } from '@nestjs/common';
import { configError } from '../../errors.js';
import { DecoratedMethod, LOCKER } from './decorated-method.js';
import { RouteCall } from './route-call.js';

/** Injects the locker of ReqlockModule. */
export function InjectLocker(): PropertyDecorator & ParameterDecorator {
  return Inject(LOCKER);
}

/** Marks the parameter that receives the request's `{ key, fingerprint, retention }`, if it has a key. */
export function CurrentIdempotency(): ParameterDecorator {
  return createParamDecorator(
    (_data, context) => RouteCall.of(context.switchToHttp().getRequest())?.idempotency,
  )();
}

/** Marks the parameter that receives the lock. It is undefined if the method runs without one. */
export function CurrentLock(): ParameterDecorator {
  return (prototype, name, index) => {
    const method = DecoratedMethod.of(prototype, name, '@CurrentLock');
    if (method.lockArg !== undefined) throw configError(`${method.label} takes its lock twice.`);
    method.lockArg = index;
  };
}
