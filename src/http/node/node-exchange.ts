import type { IncomingMessage, ServerResponse } from 'node:http';
import { beforeCall } from '../../support/methods.js';
import type { Ending, Exchange, ExchangeObserver } from '../exchange.js';
import { holdResponse } from './hold.js';
import { hookResponse, type ResponseHooks } from './hooks.js';
import { LastBytes } from './last-bytes.js';
import { bodyProgress, hasClientLeft, isUpgraded, wasClosedByServer } from './request.js';
import { hasEnded, isDroppedFromQueue, onClose } from './response.js';
import { followerOf, type FollowJob } from './source.js';

/** A registered symbol, so that the ESM and CommonJS builds share a response's hooks. */
const EXCHANGE = Symbol.for('reqlock.exchange');

/** Sees a Node response end, with or without its client, and holds its last bytes for its observers. */
export class NodeExchange implements Exchange, ResponseHooks {
  writes = 0;
  readonly #req: IncomingMessage;
  readonly #res: ServerResponse;
  readonly #lastBytes: LastBytes;
  readonly #stopListening: (() => void) | undefined;
  #observers: ExchangeObserver[] = [];
  #endCalled = false;
  #expectsEnd: boolean;
  #hasJobWritten = false;
  #isGivenUp = false;
  #isAnswerMade = false;
  #wasResetInUpload = false;
  #isClosed = false;
  #isDestroyed = false;
  #ending: Ending | undefined;
  /** For the stream that is being sent. An adapter's is nearer to the job than a piped one. */
  #source: { readonly follow: FollowJob; readonly isPiped: boolean } | undefined;
  #job: 'unknown' | 'working' | 'none' = 'unknown';

  private constructor(req: IncomingMessage, res: ServerResponse) {
    this.#req = req;
    this.#res = res;
    this.#lastBytes = new LastBytes(res, () => this.#report('complete'));
    // Nothing calls `end` for a WebSocket.
    this.#expectsEnd = !isUpgraded(req);
    hookResponse(res, this);
    this.#stopListening = onClose(req, res, () => this.#close());
    // Node has destroyed a request that was read, so the application's own call then does nothing.
    if (req.readableEnded)
      beforeCall(req, 'destroy', () => (this.#isGivenUp ||= req.destroyed && !this.isClientGone));
    // Over HTTP/2, an upload that is cut off then ends like a whole one.
    if (req.httpVersionMajor === 2) {
      req.once('aborted', () => (this.#wasResetInUpload = this.requestBody === 'reading'));
    }
  }

  static of(req: IncomingMessage, res: ServerResponse): NodeExchange {
    return ((res as { [EXCHANGE]?: NodeExchange })[EXCHANGE] ??= new NodeExchange(req, res));
  }

  get method(): string {
    return this.#req.method!;
  }

  get requestBody(): Exchange['requestBody'] {
    return bodyProgress(this.#req, this.#res.writableFinished);
  }

  get isUploadCutOff(): boolean {
    return this.#wasResetInUpload || (this.isClientGone && this.requestBody === 'reading');
  }

  /** Compression and sessions put off the real `end`, so Node alone would tell this too late. */
  get isAnswered(): boolean {
    return this.#endCalled || hasEnded(this.#res);
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  get isOver(): boolean {
    return !!this.#ending || this.isAnswered || this.isClientGone;
  }

  get isClientGone(): boolean {
    return hasClientLeft(this.#req);
  }

  get hasBegun(): boolean {
    const hasWritten = this.status !== undefined || this.writes > 0 || this.#endCalled;
    const isGivenUp = this.isClientGone && (this.#isGivenUp || wasClosedByServer(this.#req));
    return hasWritten || this.#res.headersSent || isGivenUp;
  }

  get status(): number | undefined {
    return this.#lastBytes.status ?? (this.#source && this.#res.statusCode);
  }

  header(name: string): string | undefined {
    return this.#req.headers[name]?.toString();
  }

  observe(observer: ExchangeObserver): void {
    this.#observers.push(observer);
  }

  forget(observer: ExchangeObserver): void {
    this.#observers = this.#observers.filter((each) => each !== observer);
  }

  expectNoEnd(): void {
    this.#expectsEnd = false;
    this.#endIfCutOff();
  }

  /**
   * Says that the framework has the whole body. It may stop sending that when the client leaves, but
   * once it has begun, the response counts as complete.
   */
  answerMade(): void {
    this.#isAnswerMade = true;
    this.#endIfCutOff();
  }

  /** Names the stream that the framework is about to send. `isPulled` says that it has no job. */
  followSource(source: object, isPulled = false): void {
    this.#source = { follow: isPulled ? () => false : followerOf(source), isPiped: false };
    this.#endIfCutOff();
  }

  abandon(): void {
    this.#report('abandoned');
  }

  jobWrote(): void {
    this.#hasJobWritten = true;
    this.writes++;
  }

  jobEnded(): void {
    this.#job = 'none';
    this.#endIfCutOff();
  }

  writeHead(real: () => unknown, status: unknown, headers: unknown): unknown {
    const result = this.#lastBytes.writeHead(real, Number(status), headers);
    this.#endIfCutOff();
    return result;
  }

  flushHeaders(real: () => unknown): unknown {
    return this.#lastBytes.flushHeaders(real);
  }

  write(real: () => unknown, chunk: unknown, encoding: unknown): unknown {
    if (this.#isClosed) this.writes++;
    return this.#lastBytes.write(real, chunk, encoding);
  }

  end(real: () => unknown): unknown {
    // Some frameworks end a stream that they have cancelled as if it were complete.
    if (this.#lastBytes.isWriting || this.#job === 'working') return real();
    const result = this.#lastBytes.end(real);
    this.outermostEndCalled();
    return result;
  }

  /** Compression that is mounted later never passes this call on once the client has left. */
  outermostEndCalled(): void {
    if (this.#job === 'working') return;
    this.#endCalled = true;
    this.#endIfCutOff();
  }

  destroy(real: () => unknown, error: unknown): unknown {
    // Over HTTP/2, Node itself makes this call for each write after the client has left.
    if (this.#lastBytes.isWriting || isDroppedFromQueue(this.#res, error)) return real();
    const lift = holdResponse(this.#res);
    this.breakOff();
    try {
      return real();
    } finally {
      lift();
    }
  }

  piped(source: object): void {
    if (this.#source?.isPiped !== false)
      this.#source = { follow: followerOf(source), isPiped: true };
    this.#endIfCutOff();
  }

  /** Under `{ end: false }`, a source that has run dry gives the response back to the handler. */
  unpiped(): void {
    if (this.#source?.isPiped && !this.isClientGone && !this.#res.destroyed)
      this.#source = undefined;
  }

  /** Also for a body that has failed, where the framework neither ends nor destroys the response. */
  breakOff(): void {
    this.#isDestroyed ||= !this.isClientGone;
    this.#expectsEnd = false;
    this.#endIfCutOff();
  }

  #close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    // Compression stalls on a closed connection, so an answer that is still to come goes without it.
    if (!this.hasBegun) this.#req.headers['accept-encoding'] = 'identity';
    this.#endIfCutOff();
    // Compression that is mounted later passes no more writes on.
    if (!this.#ending) beforeCall(this.#res, 'write', () => this.writes++);
    // Also after a pipe was cut off: its handler may hang and still hold its lock.
    if (this.#ending !== 'complete')
      for (const observer of this.#observers) observer.clientLeft?.();
  }

  /** A closed connection alone does not end the response: the handler may still be at work. */
  #endIfCutOff(): void {
    if (this.#ending || this.#job === 'working' || !(this.#isClosed || this.#isDestroyed)) return;
    if (this.#endCalled) {
      // A session that is being saved will make the real call. Compression will not.
      const isSwallowed = this.#res.hasHeader('content-encoding') || this.#isDestroyed;
      if (isSwallowed || hasEnded(this.#res))
        this.#report(this.#isDestroyed ? 'broken' : 'complete');
    } else if (this.#isAnswerMade && !this.#isDestroyed && this.status !== undefined) {
      this.#report('complete');
    } else if (this.#source ? !this.#isJobAtWork(this.#source.follow) : !this.#expectsEnd) {
      this.#report(this.#isDestroyed ? 'broken' : 'abandoned');
    }
  }

  #isJobAtWork(follow: FollowJob): boolean {
    if (this.#job === 'none') return false;
    const pace = this.#res.writableLength > 0 ? 'behind' : 'waiting';
    const reader = this.#isDestroyed ? 'failed' : pace;
    this.#job = this.#hasJobWritten || follow(this, reader) ? 'working' : 'none';
    if (this.#job === 'working') for (const observer of this.#observers) observer.bodyCutOff?.();
    return this.#job !== 'none';
  }

  #report(ending: Ending): void {
    if (this.#ending) return;
    this.#ending = ending;
    const status = this.status ?? this.#res.statusCode;
    for (const observer of this.#observers) {
      const waited = observer.responseEnded?.(ending, status);
      if (waited && !this.#isClosed) void waited.finally(holdResponse(this.#res));
    }
    this.#lastBytes.stop();
    this.#stopListening?.();
  }
}
