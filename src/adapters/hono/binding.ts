import type { Context, Next } from 'hono';
import type { StatusCode } from 'hono/utils/http-status';
import type { LockError } from '../../errors.js';
import type { Replay } from '../../http/admission.js';
import type { Binding, BodyNeed } from '../../http/binding.js';
import {
  COMPRESSION_MS,
  headerChanges,
  outranksStored,
  type ResponseCapture,
} from '../../http/capture.js';
import type { Guard } from '../../http/guard.js';
import { NodeCapture } from '../../http/node/capture.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import { serve } from '../../http/serve.js';
import { isByteStream, within } from '../../http/web/body.js';
import { WebCapture } from '../../http/web/capture.js';
import { loadBody } from '../../http/web/request.js';
import { afterThisTurn } from '../../support/real-time.js';
import { setMethod } from '../../support/methods.js';
import { FetchBinding } from '../fetch/binding.js';
import { givenBody, peekBody } from '../fetch/node-server.js';
import { onErrorResponse } from './error-response.js';
import { followStreamCallback } from './internals.js';
import { answerable, handlerBodies, watchLaterHandlers } from './later-handlers.js';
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
  /** A copy of what goes out on the connection, for an answer that does not come through this guard. */
  #wireCopy: NodeCapture | undefined;
  #isSentByHandler = false;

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

  /** Hono keeps a copy of a body that was read through `c.req`. */
  override loadBody(need: BodyNeed): Promise<void> {
    const { req } = this.subject;
    return loadBody(req.raw, need, Object.keys(req.bodyCache).length > 0 ? req : undefined);
  }

  override capture(maxBytes: number, onWhole: () => void): ResponseCapture {
    const c = this.subject;
    // Reading `c.res` would change how Hono merges headers into the handler's Response.
    const prepared = (): Map<string, string> => new Map(c.newResponse(null).headers);
    const before = prepared();
    const copy = super.capture(maxBytes, onWhole, before);
    if (!this.#node) return copy;
    const { outgoing } = this.#node;
    const used = (): ResponseCapture => (copy.status === undefined ? wire : copy);
    const wire: NodeCapture = new NodeCapture(
      outgoing,
      outgoing,
      maxBytes,
      () => used() === wire && onWhole(),
    );
    let own = {};
    this.request.onHandlerStart(() => (own = headerChanges(before, prepared())));
    setMethod(wire, 'ownIfOvertaken', () =>
      c.finalized && !this.#isSentByHandler ? own : undefined,
    );
    this.#wireCopy = wire;
    return new Proxy(copy, { get: (_, name: keyof ResponseCapture) => used()[name] });
  }

  expose(name: string, value: unknown): void {
    this.subject.set(name, value);
  }

  async run(isLocked: boolean): Promise<void> {
    const { subject: c, request } = this;
    const handler = this.#handler;
    watchLaterHandlers(c);
    try {
      if (!handler) await request.track(this.#next);
      else keepResponse(c, await request.trackHandler(() => handler(c, this.#next)));
    } catch (error) {
      await this.#failed();
      throw answerable(error, c);
    }
    if (!c.finalized) await this.#failed();
    else if (isLocked || this.#node) await this.#follow(c.res);
    else await this.finish(false);
  }

  async fallback(
    fallback: Fallback<Context>,
    error: LockError,
    passOn: () => unknown,
  ): Promise<void> {
    const c = this.subject;
    try {
      keepResponse(c, await this.request.track(() => fallback(c, passOn as Next, error)));
    } finally {
      void this.finish(false);
    }
  }

  /** The stored response is the one that this guard got, so earlier middleware works on it again. */
  override replay(response: Replay): Response {
    const c = this.subject;
    const prepared = c.newResponse(null).headers;
    const headers = { ...response.headers };
    for (const [name, value] of Object.entries(headers)) {
      if (outranksStored(name) && prepared.has(name)) delete headers[name];
      else c.header(name, value === null ? undefined : [value].flat().join(', '));
      if (value === null) this.#node?.outgoing.removeHeader(name);
    }
    return super.replay({ ...response, headers });
  }

  override forward(error: LockError): never {
    throw answerable(error, this.subject);
  }

  protected override answer(
    body: string | Uint8Array<ArrayBuffer> | null,
    status: number,
    headers: Record<string, string>,
  ): Response {
    return this.subject.newResponse(body, status as StatusCode, headers);
  }

  async #follow(response: Response): Promise<void> {
    const { subject: c, exchange } = this;
    // An earlier timeout has answered. If its client has left, the server drops that body unended.
    if (c.error && exchange.status !== undefined) return exchange.expectNoEnd();
    if (exchange.isAnswered || this.#wireCopy?.status !== undefined) return;
    const body = peekBody(response);
    this.#isSentByHandler = body === null && response.headers.has(ALREADY_SENT);
    if (this.#isSentByHandler && this.#node) return;
    // Compression makes a stream of any body, and hides the stream of a job.
    const isEncoded = body instanceof ReadableStream && response.headers.has('content-encoding');
    const source = isEncoded && (handlerBodies.has(c) || c.error) ? handlerBodies.get(c) : body;
    const stream = source instanceof ReadableStream && !isByteStream(source) ? source : undefined;
    if (stream) followStreamCallback(stream, exchange);

    // The server would cancel this stream unread. Reading it for a moment may show that it has no job.
    const isUnread = !!stream && !!this.#node && exchange.isClientGone;
    if (isUnread) this.copy ??= new WebCapture(new Map(), PROBE_BYTES, () => {});
    const { copy } = this;

    if (this.webExchange && (c.error || isTaken(response))) await this.#copyShared(response);
    else if (copy || this.webExchange) {
      if (this.#wireCopy) copy!.headers = this.#wireCopy.changes();
      const sent = await this.pass(response);
      if (isUnread) await new Promise<void>(afterThisTurn);
      // Hono would merge the two.
      c.res = undefined;
      c.res = sent;
    }
    if (!(exchange instanceof NodeExchange)) return;
    if (stream && !copy?.isWhole)
      return exchange.followSource(stream, !!copy && copy.wantedBytes < 0);
    if (copy) void this.request.track(() => within(COMPRESSION_MS, copy.done));
    exchange.answerMade();
  }

  /** The Response for an error or a timeout may have gone to the server already. */
  async #copyShared(response: Response): Promise<void> {
    const given = givenBody(response);
    if (typeof given === 'string') await this.pass(new Response(given, response));
    else if (isTaken(response)) await this.finish(true);
    else await this.pass(response.clone());
  }

  /** Hono makes the Response for the error after this guard has returned. */
  async #failed(): Promise<void> {
    const { subject: c, request, exchange, copy } = this;
    // An outer `idempotent` waits for that Response, even if no client will read it.
    if (!request.idempotency) exchange.expectNoEnd();
    if (!copy) return await this.finish(true);
    onErrorResponse(c, (response) => {
      if (this.#wireCopy?.status !== undefined) return;
      const copied = request.track(() => this.#copyShared(response));
      void copied.catch(() => {}).then(() => exchange.expectNoEnd());
    });
    afterThisTurn(() => void this.finish(true));
  }
}

function isTaken(response: Response): boolean {
  return givenBody(response) === undefined && (response.bodyUsed || !!response.body?.locked);
}

/** Does what Hono does with a handler's result. */
function keepResponse(c: Context, result: unknown): void {
  if (result && !c.finalized) c.res = result as Response;
}
