import type { Engine } from '../../core/engine.js';
import { Guard } from '../../http/guard.js';
import { serve } from '../../http/serve.js';
import { callFallback, perEngine } from '../../action/method.js';
import type { Instance, Method, MethodFallback, MethodOptions } from '../../action/method.js';
import type { HttpOnlyOptions } from '../../options/types.js';
import type { DecoratedMethod } from './decorated-method.js';
import { pipedRequest, routeParameters } from './piped-request.js';
import { sources, type NestRequest } from './platform.js';
import { refuse, toException } from './refusal.js';
import { nextOnRoute, RouteCall, type Attempt } from './route-call.js';
import { Stop } from './stop.js';

export type RouteOptions = MethodOptions & HttpOnlyOptions;

const FINGERPRINT = /\|\s*fingerprint/;

/**
 * One `@LockAction` on an HTTP route. It wraps the handler itself, because an interceptor would see
 * neither what the pipes make of the key nor a handler that works on after a timeout.
 */
export class RouteLock {
  readonly compile: (engine: Engine) => Guard<NestRequest, MethodFallback>;
  readonly #method: DecoratedMethod;
  readonly #inner: Method;
  readonly #next: Method;

  constructor(method: DecoratedMethod, options: RouteOptions, inner: Method) {
    this.#method = method;
    this.#inner = inner;
    this.#next = nextOnRoute(method, inner);
    this.compile = perEngine(
      (engine) =>
        new Guard<NestRequest, MethodFallback>(
          engine,
          engine.settings,
          sources,
          options,
          method.label,
        ),
    );
  }

  async run(self: Instance, args: unknown[]): Promise<unknown> {
    const call = RouteCall.from(this.#method, args);
    const attempt = this.#startAttempt(call);
    const guard = this.compile(call.engine);
    const parameters = routeParameters(self.constructor, this.#method);
    const isFingerprinted = FINGERPRINT.test(guard.action.keys.written);
    const request = pipedRequest(call.request, parameters, args, isFingerprinted);
    const { watch } = call;
    // A retry may begin during the wait, and nothing listens to this attempt then.
    const isStale = (): boolean => call.attempts.get(this) !== attempt;
    const methodCall = {
      method: this.#inner,
      self,
      args: args.slice(0, -1),
      lockArg: this.#method.lockArg,
    };
    const binding = call.bind<MethodFallback>(
      {
        subject: request,
        run: (isLocked) => {
          if (isStale()) throw new Stop();
          if (isLocked) attempt.work = watch.request.works.at(-1);
          return watch.track(() => this.#next.apply(self, args), false);
        },
        fallback: (fallback, error) =>
          watch.track(() => callFallback({ fallback, error }, methodCall), false),
        // Every route but an event stream has the interceptor that sets a refusal's headers.
        refuse(error) {
          throw call.isSse ? refuse(call.response, error) : toException(error);
        },
      },
      isStale,
    );
    return await serve(guard, binding);
  }

  /**
   * An interceptor may retry the handler. The new attempt must not re-enter the lock of an earlier
   * one, which may still be at work, and that lock must not wait for the new attempt's response.
   */
  #startAttempt({ attempts, watch }: RouteCall): Attempt {
    while (attempts.has(this)) {
      const [innermost, { work }] = [...attempts].at(-1)!;
      attempts.delete(innermost);
      if (work) watch.request.detach(work);
    }
    const attempt = {};
    attempts.set(this, attempt);
    return attempt;
  }
}
