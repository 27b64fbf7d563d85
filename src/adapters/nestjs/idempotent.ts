import type { CanActivate } from '@nestjs/common';
import { configError } from '../../errors.js';
import { IdempotencyGuard } from '../../idempotency/guard.js';
import { idempotentSchema, type IdempotencyOptions } from '../../idempotency/options.js';
import { inheritMetadata, perEngine, type Method } from '../../action/method.js';
import { readOptions } from '../../options/schemas.js';
import { DecoratedMethod } from './decorated-method.js';
import { sources, type NestRequest } from './platform.js';
import { refuse } from './refusal.js';
import { nextOnRoute, RouteCall } from './route-call.js';
import { Stop } from './stop.js';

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
    const guard = call.method.idempotencyGuard!(call.engine);
    const admission = await guard.admit(call.request, call.watch.exchange);
    if (admission.step === 'reject') throw refuse(call.response, admission.error);
    if (admission.step === 'replay') call.watch.sendReplay(admission.response);
    if (admission.step !== 'run') throw new Stop();
    // A pipe or an interceptor may answer in the handler's place, so only the response is certain.
    void admission.held?.handlerSettled('returned');
    call.claim = admission;
    call.lock = admission.held?.lock;
    return true;
  },
};

/** A key whose response is not kept, such as a timeout's 408, stays taken while the handler works. */
function underClaim(method: DecoratedMethod, next: Method): Method {
  return async function (...args) {
    const { claim, watch } = RouteCall.from(method, args);
    if (!claim) throw configError(`${method.label} did not run, as its ${WHERE} was bypassed.`);
    // After the response, the key is free or done.
    if (claim.held && watch.exchange.isAnswered) throw new Stop();
    // The handler starts after `waitUntil`, because it may answer before its first await.
    const work = Promise.resolve().then(() => next.apply(this, args));
    claim.held?.lock.waitUntil(work);
    return await work;
  };
}
