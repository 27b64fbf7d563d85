import { StreamableFile, type ArgumentsHost } from '@nestjs/common';
import { RESPONSE_PASSTHROUGH_METADATA, SSE_METADATA } from '@nestjs/common/constants.js';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Engine } from '../../core/engine.js';
import { configError } from '../../errors.js';
import type { Binding } from '../../http/binding.js';
import { isThenable } from '../../http/guarded-request.js';
import type { NodeBinding } from '../../http/node/node-binding.js';
import { withLockAt, type Instance, type Method } from '../../action/method.js';
import type { DecoratedMethod } from './decorated-method.js';
import { watchResponse, type NestRequest, type NestResponse } from './platform.js';
import { Stop } from './stop.js';

/** One pass through a `@LockAction`. */
interface Attempt {
  /** Nothing listens to an attempt once a retry has begun, which may happen during its wait. */
  isReplaced: boolean;
  readonly detach: () => void;
}

/** What differs between the guards of a route. */
export type Steps<Fallback> = Pick<
  Binding<NestRequest, Fallback>,
  'subject' | 'originalBody' | 'run' | 'fallback' | 'refuse'
>;

const calls = new WeakMap<object, RouteCall>();

/** One request to a decorated route, from Nest's guards to its handler. */
export class RouteCall {
  readonly method: DecoratedMethod;
  readonly engine: Engine;
  readonly request: NestRequest;
  readonly response: NestResponse;
  #watch: NodeBinding | undefined;
  /** Set once `@Idempotent` has let the request pass. */
  claim: 'locked' | 'unlocked' | undefined;
  /** For each `@LockAction`, outermost first, its latest attempt. An interceptor may retry. */
  readonly #attempts = new Map<object, Attempt>();
  /** What the handler is given. */
  lock: unknown;
  idempotency: unknown;

  /** From now on, `of` and `from` find it by its request. */
  constructor(method: DecoratedMethod, engine: Engine, host: ArgumentsHost) {
    this.method = method;
    this.engine = engine;
    this.request = host.switchToHttp().getRequest();
    this.response = host.switchToHttp().getResponse();
    calls.set(this.request, this);
  }

  /** Nest passes the request to a wired route after the handler's own arguments. */
  static from(method: DecoratedMethod, args: unknown[]): RouteCall {
    const call = calls.get(args.at(-1) as object);
    if (call?.method === method) return call;
    throw configError(
      `${method.label} is a locked route, and did not run because it was not called for an HTTP ` +
        'request. Move the work, with its @LockAction, to a provider and call that.',
    );
  }

  static of(request: object): RouteCall | undefined {
    return calls.get(request);
  }

  /** It starts when it is first read, so a request that a guard refuses costs nothing. */
  get watch(): NodeBinding {
    return (this.#watch ??= watchResponse(this.request, this.response));
  }

  get isSse(): boolean {
    return isSse(this.method.handler);
  }

  /**
   * A new attempt must not re-enter the lock of an earlier one, which may still be at work, and that
   * lock must not wait for the new attempt's response. `id` tells the route's decorators apart.
   */
  startAttempt(id: object): Attempt {
    while (this.#attempts.has(id)) {
      const [innermost, earlier] = [...this.#attempts].at(-1)!;
      this.#attempts.delete(innermost);
      earlier.isReplaced = true;
      earlier.detach();
    }
    const attempt = { isReplaced: false, detach: this.watch.request.startAttempt() };
    this.#attempts.set(id, attempt);
    return attempt;
  }

  /** In Nest, a guard or a handler can only keep the request from going on by throwing. */
  bind<Fallback>(steps: Steps<Fallback>, attempt?: Attempt): Binding<NestRequest, Fallback> {
    const { watch } = this;
    const stop = (): never => {
      throw new Stop();
    };
    return {
      ...steps,
      request: watch.request,
      exchange: watch.exchange,
      get hasAnswer() {
        return !!attempt?.isReplaced;
      },
      loadBody: () => watch.loadBody(),
      capture: (maxBytes, onWhole) => watch.capture(maxBytes, onWhole),
      expose: (name, value) => (this[name] = value),
      replay: async (response) => {
        watch.replay(response);
        // Fastify would answer by itself if its hooks were still at work on the replay.
        await Promise.resolve(this.response).catch(() => {});
        stop();
      },
      forward: steps.refuse,
      drop: stop,
    };
  }

  /** Calls the application's handler. It settles when the handler's work has ended. */
  async runHandler(handler: Method, self: Instance, args: unknown[]): Promise<unknown> {
    const own = withLockAt(args.slice(0, -1), this.method.lockArg, this.lock);
    // Nest unsubscribes when the client leaves, while a promise behind the Observable works on.
    const drain = (result: unknown): unknown =>
      isObservable(result) && !this.isSse ? lastValueFrom(result) : result;
    // It is not async, because a handler that returns no promise may answer from a callback.
    const run = (): unknown => {
      const result = handler.apply(self, own);
      return result !== this.response && isThenable(result)
        ? Promise.resolve(result).then(drain)
        : drain(result);
    };
    // Only a handler that takes the response, and does not leave the answer to Nest, can do that.
    const passesThrough: unknown = Reflect.getMetadata(
      RESPONSE_PASSTHROUGH_METADATA,
      this.method.prototype.constructor,
      this.method.name,
    );
    if (passesThrough || !own.includes(this.response)) this.watch.callbackEnded();
    // After a timeout's answer, an idempotency key is free or done.
    if (this.claim === 'locked' && this.watch.exchange.isAnswered) throw new Stop();
    const result = await this.watch.track(run, true, true);
    // Nest answers a client that has left, but it never starts an event stream for one.
    if (this.isSse) this.watch.exchange.expectNoEnd();
    if (result instanceof StreamableFile) this.watch.exchange.followSource(result.getStream());
    return result;
  }
}

export function isSse(handler: object): boolean {
  return Reflect.hasMetadata(SSE_METADATA, handler);
}

/** What a new decorator of `method` wraps on a route: the decorators below it, or the handler. */
export function nextOnRoute(method: DecoratedMethod, inner: Method): Method {
  if (method.checks.length > 0) return inner;
  return function (...args) {
    return RouteCall.from(method, args).runHandler(inner, this, args);
  };
}
