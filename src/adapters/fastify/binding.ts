import type { FastifyReply, FastifyRequest } from 'fastify';
import type { LockError } from '../../errors.js';
import { bodyFor, JSON_TYPE, type Replay } from '../../http/admission.js';
import { toFailure, type Binding } from '../../http/binding.js';
import type { Guard } from '../../http/guard.js';
import { sendStoredBody, setStoredHeaders } from '../../http/node/replay.js';
import { serve } from '../../http/serve.js';
import { routeContextOf, wrapSteps } from './internals.js';
import { originalBodyOf } from './original-body.js';
import { ReplyWatch } from './reply-watch.js';

export type Done = (error?: Error) => void;
export type Fallback<In = FastifyRequest, Out = FastifyReply> = (
  request: In,
  reply: Out,
  error: LockError,
) => unknown;
type FastifyGuard = Guard<FastifyRequest, Fallback>;

/**
 * It takes a callback, because an async hook would lose the async context, and Fastify can go on to
 * the handler while a refusal is still in an onSend hook.
 */
export function serveAsHook(
  guard: FastifyGuard,
  request: FastifyRequest,
  reply: FastifyReply,
  done: Done,
): void {
  const start = async (): Promise<void> => {
    watchSteps(request);
    const { passed } = ReplyWatch.of(reply);
    // `reply.callNotFound()` runs the application's hooks again. If this one took a turn, Fastify
    // could send an empty 200 in the meantime.
    if (passed.includes(guard) && request.is404) return done();
    const proceed = (): void => (passed.push(guard), done());
    await serve(guard, bind(request, reply, proceed));
  };
  start().catch((error: unknown) => done(toFailure(error)));
}

/** Resolving with `reply` tells Fastify not to answer by itself. */
export async function serveAsHandler(
  guard: FastifyGuard,
  request: FastifyRequest,
  reply: FastifyReply,
  handler: () => unknown,
): Promise<unknown> {
  watchSteps(request);
  let result: unknown;
  // It returns nothing, because `serve` would wait for a `reply` that the handler returns.
  const proceed = (): void => void (result = runHandler(reply, handler));
  await serve(guard, bind(request, reply, proceed));
  // A handler that returns nothing at once will call `reply.send` itself.
  return result === undefined ? reply : result;
}

/** Makes the request's locks wait for each function that Fastify calls for it from now on. */
function watchSteps(request: FastifyRequest): void {
  wrapSteps(routeContextOf(request), (step, isHandler) => (...args) => {
    // An error handler gets the error first.
    const reply = (typeof args[2] === 'object' ? args[2] : args[1]) as FastifyReply;
    const watch = ReplyWatch.find(reply);
    if (!watch) return step(...args);
    return isHandler
      ? runHandler(reply, () => step(...args))
      : watch.track(() => step(...args), false);
  });
}

function runHandler(reply: FastifyReply, handler: () => unknown): unknown {
  const watch = ReplyWatch.of(reply);
  if (!watch.request.mayGoOn) return undefined;
  const result = watch.track(handler, true);
  if (!(result instanceof Promise)) return result;
  return result.then((payload: unknown) => {
    // Fastify sends no empty response to a client that has left, but its retry needs one.
    if (payload === undefined && watch.exchange.isClientGone && !watch.isAwaited) sendResult(reply);
    return payload;
  });
}

/** Does what Fastify does with the value of a handler's promise. */
function sendResult(reply: FastifyReply, payload?: unknown): void {
  const isAnswered = ReplyWatch.of(reply).isSending || reply.sent || reply.raw.headersSent;
  if (payload !== undefined || !isAnswered) void reply.send(payload);
}

function bind(
  request: FastifyRequest,
  reply: FastifyReply,
  run: () => void,
): Binding<FastifyRequest, Fallback> {
  const watch = ReplyWatch.of(reply);
  return {
    subject: request,
    request: watch.request,
    exchange: watch.exchange,
    // Something may have answered during the wait, such as handlerTimeout, and be in its hooks.
    get hasAnswer() {
      return watch.isSending;
    },
    get originalBody() {
      return originalBodyOf(request);
    },
    loadBody: () => watch.loadBody(),
    capture: (maxBytes, onWhole) => watch.capture(maxBytes, onWhole),
    expose: (name, value) => Reflect.set(request, name, value),
    run,
    async fallback(fallback, error) {
      const result = watch.track(() => fallback(request, reply, error), false);
      if (result !== undefined && result !== reply)
        sendResult(reply, await Promise.resolve(result));
    },
    refuse: (error) => sendRefusal(reply, error),
    replay: (response) => watch.replay(response),
    forward(error) {
      throw error;
    },
  };
}

function sendRefusal(reply: FastifyReply, error: LockError): void {
  const { status } = error;
  const headers = { ...error.headers, 'content-type': JSON_TYPE };
  // Bytes pass a route's response schema, which would drop the fields that it does not list.
  const body = Buffer.from(JSON.stringify(bodyFor(error)));
  if (!reply.sent) return void reply.code(status).headers(headers).send(body);
  // A fallback that failed has hijacked the reply.
  setStoredHeaders(reply.raw, { ...reply.getHeaders(), ...headers } as Replay['headers']);
  sendStoredBody(reply.raw, { status, headers, body });
}
