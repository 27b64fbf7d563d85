import { SSE_METADATA } from '@nestjs/common/constants.js';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Engine } from '../../core/engine.js';
import { configError } from '../../errors.js';
import type { RequestLock } from '../../http/request-lock.js';
import type { Lock } from '../../lock.js';
import { withLockAt, type Instance, type Method } from '../../action/method.js';
import type { DecoratedMethod } from './decorated-method.js';
import {
  watchResponse,
  type NestRequest,
  type NestResponse,
  type ResponseWatch,
} from './platform.js';

export interface Attempt {
  held?: RequestLock | undefined;
}

const calls = new WeakMap<object, RouteCall>();

/** One request to a decorated route, from Nest's guards to its handler. */
export class RouteCall {
  readonly method: DecoratedMethod;
  readonly engine: Engine;
  readonly request: NestRequest;
  readonly response: NestResponse;
  #watch: ResponseWatch | undefined;
  /** Set once `@Idempotent` has let the request pass. `held` is its lock, if it took one. */
  claim: Attempt | undefined;
  /** For each `@LockAction`, outermost first, its latest attempt. An interceptor may retry. */
  readonly attempts = new Map<object, Attempt>();
  /** The lock that the handler is given. */
  lock: Lock | undefined;

  private constructor(
    method: DecoratedMethod,
    engine: Engine,
    request: NestRequest,
    response: NestResponse,
  ) {
    this.method = method;
    this.engine = engine;
    this.request = request;
    this.response = response;
  }

  static open(
    method: DecoratedMethod,
    engine: Engine,
    request: NestRequest,
    response: NestResponse,
  ): void {
    calls.set(request, new RouteCall(method, engine, request, response));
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
  get watch(): ResponseWatch {
    return (this.#watch ??= watchResponse(this.request, this.response));
  }

  get isSse(): boolean {
    return isSse(this.method.handler);
  }

  /** Calls the application's handler. It settles when the handler's work has ended. */
  async runHandler(handler: Method, self: Instance, args: unknown[]): Promise<unknown> {
    const own = withLockAt(args.slice(0, -1), this.method.lockArg, this.lock);
    const stalled = own.includes(this.response) && this.watch.stalled();
    const returned = handler.apply(self, own);
    const result = await (stalled ? Promise.race([returned, stalled]) : returned);
    // Nest unsubscribes when the client leaves, while a promise behind the Observable works on.
    return isObservable(result) && !this.isSse ? await lastValueFrom(result) : result;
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
