import type { CanActivate } from '@nestjs/common';
import { configError } from '../../errors.js';
import { serve } from '../../http/serve.js';
import { IdempotencyGuard } from '../../idempotency/guard.js';
import { idempotentSchema, type IdempotencyOptions } from '../../idempotency/options.js';
import { inheritMetadata, perEngine, type Method } from '../../action/method.js';
import { readOptions } from '../../options/schemas.js';
import { DecoratedMethod } from './decorated-method.js';
import { sources, type NestRequest } from './platform.js';
import { refuse } from './refusal.js';
import { nextOnRoute, RouteCall } from './route-call.js';

/** Its functions receive the platform's request, whose type the application writes on them. */
export type IdempotentOptions = IdempotencyOptions<never>;

type Options = IdempotencyOptions<NestRequest>;

const WHERE = '@Idempotent';

/** Runs a route once for each idempotency key, and answers a retry with the first response. */
export function Idempotent(given: IdempotentOptions): MethodDecorator {
  const options = readOptions((given ?? {}) as Options, idempotentSchema, WHERE);
  return (prototype, name, descriptor: PropertyDescriptor) => {
    const method = DecoratedMethod.of(prototype, name, WHERE);
    if (method.idempotencyGuard) throw configError(`${method.label} has ${WHERE} twice.`);
    const inner = descriptor.value as Method;
    descriptor.value = inheritMetadata(underClaim(method, nextOnRoute(method, inner)), inner);
    method.idempotencyGuard = perEngine((engine) => {
      if (!method.isRoute) throw configError(`${WHERE} is for HTTP routes. Use locker.runOnce.`);
      const targetOf = (request: NestRequest): string => request.originalUrl;
      return new IdempotencyGuard(engine, sources, targetOf, options, method.label);
    });
    method.checks.push(method.idempotencyGuard);
  };
}

/**
 * The last of the route's guards. A stored response has been through the interceptors, so a replay
 * must not meet them again, and only a guard comes before all of them.
 */
export const idempotencyGate: CanActivate = {
  async canActivate(context) {
    const call = context.getType() === 'http' && RouteCall.of(context.switchToHttp().getRequest());
    // The handler's wrapper refuses a call that has no claim.
    if (!call) return true;
    const binding = call.bind<never>({
      subject: call.request,
      run: (isLocked) => (call.claim = isLocked ? 'locked' : 'unlocked'),
      fallback() {},
      refuse(error) {
        throw refuse(call.response, error);
      },
    });
    await serve(call.method.idempotencyGuard!(call.engine), binding);
    return true;
  },
};

function underClaim(method: DecoratedMethod, next: Method): Method {
  return async function (...args) {
    const { claim } = RouteCall.from(method, args);
    if (!claim) throw configError(`${method.label} did not run, as its ${WHERE} was bypassed.`);
    return await next.apply(this, args);
  };
}
