import { Guard } from '../../http/guard.js';
import { serve } from '../../http/serve.js';
import { callFallback, perEngine } from '../../action/method.js';
import type { Method, MethodFallback, MethodOptions } from '../../action/method.js';
import type { HttpOnlyOptions } from '../../options/types.js';
import type { DecoratedMethod, Locking } from './decorated-method.js';
import { pipedRequest, routeParameters } from './piped-request.js';
import { sources, type NestRequest } from './platform.js';
import { refuse, toException } from './refusal.js';
import { nextOnRoute, RouteCall, type Steps } from './route-call.js';
import { Stop } from './stop.js';

export type RouteOptions = MethodOptions & HttpOnlyOptions;

/**
 * One `@LockAction` on an HTTP route. It wraps the handler itself, because an interceptor would see
 * neither what the pipes make of the key nor a handler that works on after a timeout.
 */
export function routeLock(method: DecoratedMethod, options: RouteOptions, inner: Method): Locking {
  const next = nextOnRoute(method, inner);
  const compile = perEngine(
    (engine): Guard<NestRequest, MethodFallback> =>
      new Guard(engine, engine.settings, sources, options, method.label),
  );
  const run: Locking['run'] = (self, args) => {
    const call = RouteCall.from(method, args);
    const { watch } = call;
    const attempt = call.startAttempt(run);
    const guard = compile(call.engine);
    const hashed = guard.action.keys.placeholders
      .filter(({ isFingerprinted }) => isFingerprinted)
      .map(({ source }) => source);
    const parameters = routeParameters(self.constructor, method);
    const methodCall = { method: inner, self, args: args.slice(0, -1), lockArg: method.lockArg };
    const steps: Steps<MethodFallback> = {
      subject: pipedRequest(call.request, parameters, args, hashed),
      originalBody: call.request.body,
      run() {
        if (attempt.isReplaced) throw new Stop();
        return watch.track(() => next.apply(self, args), false);
      },
      fallback: (fallback, error) =>
        watch.track(() => callFallback({ fallback, error }, methodCall), false),
      // Every route but an event stream has the interceptor that sets a refusal's headers.
      refuse(error) {
        throw call.isSse ? refuse(call.response, error) : toException(error);
      },
    };
    return serve(guard, call.bind(steps, attempt));
  };
  return { compile, run };
}
