import type { FastifyInstance, FastifyPluginCallback, FastifyReply, FastifyRequest } from 'fastify';
import { checkFramework, misplacedError } from '../../http/binding.js';
import { lockActionGuard, type Guard } from '../../http/guard.js';
import type { HttpOptions, RouteMatch } from '../../http/options.js';
import { RouteTable } from '../../http/routes/route-table.js';
import { idempotencyGuard } from '../../idempotency/guard.js';
import type { Idempotency } from '../../idempotency/idempotency.js';
import type { IdempotencyOptions } from '../../idempotency/options.js';
import type { Sources } from '../../keys/placeholder.js';
import type { Lock } from '../../lock.js';
import type { Locker } from '../../locker.js';
import { serveAsHandler, serveAsHook, type Done, type Fallback } from './binding.js';
import type { AnyHandler, Handler, Hook, Or, ReplyOf, RequestOf, Wrapped } from './route-types.js';
import { withSetUp } from './set-up.js';
import { applyTables, tablePlugin } from './table-plugin.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** The innermost lock of this request. */
    lock?: Lock;
    /** Set for a request that has an idempotency key. */
    idempotency?: Idempotency;
  }
}

type HookOrHandler = (request: FastifyRequest, reply: FastifyReply, done: Done) => unknown;

/** `In` and `Out` are the route's own types of `request` and `reply`. */
export type LockActionOptions<In = FastifyRequest, Out = FastifyReply> = HttpOptions<
  In,
  Fallback<In, Out>
>;
export type LockRoute<In = FastifyRequest, Out = FastifyReply> = LockActionOptions<In, Out> &
  RouteMatch;
export type IdempotentOptions<In = FastifyRequest> = IdempotencyOptions<In>;

const ENTRY = 'reqlock/fastify';
const HOOK_ADVICE = ' On Fastify, give it as a preHandler hook, or pass it the handler.';
const sources: Sources<[FastifyRequest]> = {
  params: ([request]) => request.params,
  query: ([request]) => request.query,
  body: ([request]) => request.body,
  headers: ([request]) => request.headers,
  user: ([request]) => (request as { user?: unknown }).user,
  state: ([request]) => request,
};

/** A preHandler hook that locks its route until the response is done and its handler has settled. */
export function lockAction<In = FastifyRequest, Out = FastifyReply>(
  locker: Locker,
  options?: LockActionOptions<Or<In, FastifyRequest>, Or<Out, FastifyReply>>,
): Hook<In, Out>;
/** The same around `handler`. */
export function lockAction<Own extends AnyHandler>(
  locker: Locker,
  options: LockActionOptions<RequestOf<Own>, ReplyOf<Own>>,
  handler: Own,
): Wrapped<Own>;
export function lockAction(
  locker: Locker,
  options: LockActionOptions = {},
  handler?: Handler,
): HookOrHandler {
  const guard = lockActionGuard(locker, sources, options, handler);
  return withSetUp(mount(guard, handler, applyTables), guard.hashesBody);
}

/** A plugin that locks each request by the first rule that matches it. */
export function lockRoutes<In = FastifyRequest, Out = FastifyReply>(
  locker: Locker,
  routes: readonly LockRoute<In, Out>[],
  shared?: LockActionOptions<In, Out>,
): FastifyPluginCallback;
export function lockRoutes(
  locker: Locker,
  routes: readonly LockRoute[],
  shared: LockActionOptions = {},
): FastifyPluginCallback {
  return tablePlugin(new RouteTable(locker, sources, routes, shared));
}

/** A preHandler hook that runs its route once for each idempotency key, and replays the response. */
export function idempotent<In = FastifyRequest, Out = FastifyReply>(
  locker: Locker,
  options: IdempotentOptions<Or<In, FastifyRequest>>,
): Hook<In, Out>;
/** The same for `handler`. */
export function idempotent<Own extends AnyHandler>(
  locker: Locker,
  options: IdempotentOptions<RequestOf<Own>>,
  handler: Own,
): Wrapped<Own>;
export function idempotent(
  locker: Locker,
  options: IdempotentOptions,
  handler?: Handler,
): HookOrHandler {
  const targetOf = (request: FastifyRequest): string => request.originalUrl;
  const guard = idempotencyGuard(locker, sources, targetOf, options, handler);
  return withSetUp(mount(guard, handler), true);
}

function mount(
  guard: Guard<FastifyRequest, Fallback>,
  handler: Handler | undefined,
  first: typeof applyTables = (_request, _reply, done) => done(),
): HookOrHandler {
  if (handler) {
    return function reqlock(this: FastifyInstance, request, reply) {
      checkFramework(isReply(reply), ENTRY);
      return serveAsHandler(guard, request, reply, () => handler.call(this, request, reply));
    };
  }
  return function reqlock(request, reply, done) {
    if (typeof done !== 'function') throw misplacedError(ENTRY, HOOK_ADVICE);
    // Registered as a plugin, it must fail through `done`: Fastify would not catch a throw.
    if (!isReply(reply)) return done(misplacedError(ENTRY, HOOK_ADVICE));
    first(request, reply, (error) =>
      error ? done(error) : serveAsHook(guard, request, reply, done),
    );
  };
}

function isReply(reply: Partial<FastifyReply>): boolean {
  return typeof reply.hijack === 'function';
}
