import type { Engine } from '../../core/engine.js';
import type { RunHttpFallback } from '../../http/admission.js';
import { Guard } from '../../http/guard.js';
import type { RequestLock } from '../../http/request-lock.js';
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
    const admission = await guard.admit(request, call.watch.exchange);
    if (call.attempts.get(this) !== attempt) {
      // A retry has begun during the wait, and nothing listens to this attempt any more.
      if (admission.step === 'run') admission.held?.cancel();
      throw new Stop();
    }
    if (admission.step === 'reject') throw refusal(call, admission.error);
    if (admission.step === 'fallback') return await this.#fallBack(admission, call, self, args);
    if (admission.step !== 'run') throw new Stop();
    const next = (): unknown => this.#next.apply(self, args);
    if (!admission.held) return await next();
    attempt.held = admission.held;
    call.lock = admission.held.lock;
    return await runLocked(admission.held, call, next);
  }

  /**
   * An interceptor may retry the handler. The new attempt must not re-enter the lock of an earlier
   * one, which may still be at work, and that lock must not wait for the new attempt's response.
   */
  #startAttempt({ attempts }: RouteCall): Attempt {
    while (attempts.has(this)) {
      const [innermost, { held }] = [...attempts].at(-1)!;
      attempts.delete(innermost);
      held?.detach();
    }
    const attempt = {};
    attempts.set(this, attempt);
    return attempt;
  }

  async #fallBack(
    admission: RunHttpFallback<MethodFallback>,
    call: RouteCall,
    self: Instance,
    args: unknown[],
  ): Promise<unknown> {
    const { lockArg } = this.#method;
    try {
      return await callFallback(admission, {
        method: this.#inner,
        self,
        args: args.slice(0, -1),
        lockArg,
      });
    } catch (cause) {
      const busy = admission.failed(cause);
      throw busy ? refusal(call, busy) : new Stop();
    }
  }
}

async function runLocked(
  held: RequestLock,
  call: RouteCall,
  next: () => unknown,
): Promise<unknown> {
  try {
    const result = await held.run(next);
    // Nest answers a client that has left, but it never starts an event stream for one.
    void held.handlerSettled(call.isSse ? 'finished' : 'returned');
    return result;
  } catch (error) {
    void held.handlerSettled('failed');
    throw error;
  }
}

/** Every route but an event stream has the interceptor that sets a refusal's headers. */
function refusal(call: RouteCall, error: unknown): unknown {
  return call.isSse ? refuse(call.response, error) : toException(error);
}
