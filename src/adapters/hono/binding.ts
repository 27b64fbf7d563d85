import type { Context, Next } from 'hono';
import type { LockError } from '../../errors.js';
import type { Replay } from '../../http/admission.js';
import type { Binding, BodyNeed } from '../../http/binding.js';
import { asLine, replayedValue, type ResponseCapture } from '../../http/capture.js';
import { withinCompressionTime } from '../../http/compression-time.js';
import type { Guard } from '../../http/guard.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import { serve } from '../../http/serve.js';
import { WebCapture } from '../../http/web/capture.js';
import { cloneOf } from '../../http/web/clone.js';
import { loadBody } from '../../http/web/request.js';
import { givenBody, isTaken, peekBody } from '../../http/web/response.js';
import { afterThisTurn } from '../../support/real-time.js';
import { FetchBinding, type Answer } from '../fetch/binding.js';
import { ConnectionCapture, preparedHeaders } from './capture.js';
import { onErrorResponse } from './error-response.js';
import { followStreamCallback } from './internals.js';
import { answerable, answerOn, callHandler, isOvertaken } from './later-handlers.js';
import { jobStreamOf, watchLaterHandlers } from './later-handlers.js';
import { nodeOf, type NodeBindings } from './request.js';

export type Fallback<Ctx> = (
  c: Ctx,
  next: Next,
  error: LockError,
) => Response | Promise<Response | void>;
export type Handler<Ctx = Context, Result = unknown> = (c: Ctx, next: Next) => Result;

/** Marks the Response of a handler that writes to Node's response itself. */
const ALREADY_SENT = 'x-hono-already-sent';
/** A stream that gives this much at once is only pulled, and has no job behind it. */
const PROBE_BYTES = 64 * 1024;

export function serveRequest(
  guard: Guard<Context, Fallback<Context>>,
  c: Context,
  next: Next,
  handler?: Handler,
): Promise<unknown> {
  return serve(guard, new HonoBinding(c, next, handler, guard.patience.silenceMs));
}

/**
 * On Node, the connection tells when the response is done, so a lock covers earlier middleware too and
 * leaves the Response as it is. Elsewhere, the Response is followed as that of a fetch handler is.
 */
class HonoBinding extends FetchBinding implements Binding<Context, Fallback<Context>> {
  readonly subject: Context;
  readonly #node: NodeBindings | undefined;
  readonly #next: Next;
  readonly #handler: Handler | undefined;
  #connectionCopy: ConnectionCapture | undefined;

  constructor(c: Context, next: Next, handler: Handler | undefined, silenceMs: number) {
    const node = nodeOf(c);
    super(c.req.raw, c, silenceMs, node && NodeExchange.of(node.incoming, node.outgoing));
    this.subject = c;
    this.#node = node;
    this.#next = next;
    this.#handler = handler;
  }

  get hasAnswer(): boolean {
    return this.subject.finalized;
  }

  get #hasBegunOnWire(): boolean {
    return this.#connectionCopy?.wire.status !== undefined;
  }

  /** Hono keeps a copy of a body that was read through `c.req`. */
  override loadBody(need: BodyNeed): Promise<void> {
    const { req } = this.subject;
    return loadBody(req.raw, need, Object.keys(req.bodyCache).length > 0 ? req : undefined);
  }

  override capture(maxBytes: number, onWhole: () => void): ResponseCapture {
    const c = this.subject;
    const copy = super.capture(maxBytes, onWhole, preparedHeaders(c));
    if (!this.#node) return copy;
    this.#connectionCopy = new ConnectionCapture(c, this.#node.outgoing, copy, maxBytes, onWhole);
    return this.#connectionCopy;
  }

  expose(name: string, value: unknown): void {
    this.subject.set(name, value);
  }

  async run(isLocked: boolean): Promise<Response | undefined> {
    const { subject: c, request } = this;
    const handler = this.#handler;
    watchLaterHandlers(c);
    try {
      if (!handler) await request.track(this.#next);
      else keepResponse(c, await request.trackHandler(() => callHandler(handler, c, this.#next)));
    } catch (error) {
      await this.#failed();
      throw answerable(error, c);
    }
    if (isOvertaken(c)) this.copy?.keepBodyHeadersOnly();
    if (!c.finalized) await this.#failed();
    else if (isLocked || this.#node) await this.#follow(c.res);
    else await this.finish(false);
    return this.#result;
  }

  async fallback(
    fallback: Fallback<Context>,
    error: LockError,
    passOn: () => unknown,
  ): Promise<Response | undefined> {
    const c = this.subject;
    try {
      keepResponse(c, await this.request.track(() => fallback(c, passOn as Next, error)));
      return this.#result;
    } finally {
      void this.finish(false);
    }
  }

  /** The stored response is the one that this guard got, so earlier middleware works on it again. */
  override replay(response: Replay): Response {
    const c = this.subject;
    const prepared = preparedHeaders(c);
    const headers = { ...response.headers };
    for (const [name, stored] of Object.entries(headers)) {
      const fresh = prepared.get(name) ?? this.#node?.outgoing.getHeader(name)?.toString();
      const value = (headers[name] = replayedValue(name, stored, fresh));
      c.header(name, value === null ? undefined : asLine(value));
      if (value === null) this.#node?.outgoing.removeHeader(name);
    }
    return super.replay({ ...response, headers });
  }

  override forward(error: LockError): never {
    throw answerable(error, this.subject);
  }

  protected override answer(...answer: Answer): Response {
    return answerOn(this.subject, answer);
  }

  /** Hono finds the Response on `c`, but a function around a wrapped handler expects to get it. */
  get #result(): Response | undefined {
    return this.#handler && this.subject.finalized ? this.subject.res : undefined;
  }

  async #follow(response: Response): Promise<void> {
    const { subject: c, exchange } = this;
    // An earlier timeout has answered. If its client has left, the server drops that body unended.
    if (c.error && exchange.status !== undefined) return exchange.expectNoEnd();
    if (exchange.isAnswered || this.#hasBegunOnWire) return;
    const stream = jobStreamOf(c, response);
    if (stream) followStreamCallback(stream, exchange);
    if (exchange instanceof NodeExchange) await this.#followOnNode(exchange, response, stream);
    else if (c.error || isTaken(response)) await this.#copyShared(response);
    else replaceResponse(c, await this.pass(response));
  }

  async #followOnNode(
    exchange: NodeExchange,
    response: Response,
    stream: ReadableStream | undefined,
  ): Promise<void> {
    const connectionCopy = this.#connectionCopy;
    if (peekBody(response) === null && response.headers.has(ALREADY_SENT)) {
      if (connectionCopy) connectionCopy.isSentByHandler = true;
      return;
    }
    // The server would cancel this stream unread. Reading it for a moment may show that it has no job.
    const isUnread = !!stream && exchange.isClientGone;
    if (isUnread) this.copy ??= new WebCapture(new Map(), PROBE_BYTES, () => {});
    const { copy } = this;
    if (copy) {
      if (connectionCopy) copy.headers = connectionCopy.wire.changes();
      const sent = await this.pass(response);
      if (isUnread) await new Promise<void>(afterThisTurn);
      replaceResponse(this.subject, sent);
    }
    if (stream && !copy?.isWhole)
      return exchange.followSource(stream, !!copy && copy.wantedBytes < 0);
    if (copy) void this.request.track(() => withinCompressionTime(copy.done));
    exchange.answerMade();
  }

  /** The Response for an error or a timeout may have gone to the server already. */
  async #copyShared(response: Response): Promise<void> {
    const given = givenBody(response);
    if (typeof given === 'string') await this.pass(new Response(given, response));
    else if (isTaken(response)) await this.finish(true);
    else await this.pass(cloneOf(response));
  }

  /** Hono makes the Response for the error after this guard has returned. */
  async #failed(): Promise<void> {
    const { subject: c, request, exchange, copy } = this;
    // An outer `idempotent` waits for that Response, even if no client will read it.
    if (!request.idempotency) exchange.expectNoEnd();
    if (!copy) return await this.finish(true);
    onErrorResponse(c, (response) => {
      if (this.#hasBegunOnWire) return;
      const copied = request.track(() => this.#copyShared(response));
      void copied.catch(() => {}).then(() => exchange.expectNoEnd());
    });
    afterThisTurn(() => void this.finish(true));
  }
}

/** Hono would merge the new Response with the old one. */
function replaceResponse(c: Context, response: Response): void {
  c.res = undefined;
  c.res = response;
}

/** Does what Hono does with a handler's result. */
function keepResponse(c: Context, result: unknown): void {
  if (result && !c.finalized) c.res = result as Response;
}
