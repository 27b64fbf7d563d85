import type { IncomingMessage, ServerResponse } from 'node:http';
import { beforeCall } from '../../support/methods.js';
import type { Replay } from '../admission.js';
import { isTimeout, type Ending } from '../exchange.js';
import { GuardedRequest } from '../guarded-request.js';
import { NodeCapture, type HeaderHolder } from './capture.js';
import { shareHiddenClass } from './hidden-class.js';
import { NodeExchange } from './node-exchange.js';
import { sendStoredBody, setStoredHeaders } from './replay.js';
import { untilBodyShows } from './request.js';

/** The part of a Binding that is the same for all frameworks on Node's request and response. */
export class NodeBinding {
  readonly request: GuardedRequest;
  readonly exchange: NodeExchange;
  /** Set if this guard copies the response. */
  protected copy: NodeCapture | undefined;
  readonly #req: IncomingMessage;
  readonly #res: ServerResponse;
  #hasCallbackEnded = false;
  #endUnseenWait: (() => void) | undefined;

  constructor(req: IncomingMessage, res: ServerResponse) {
    if (!GuardedRequest.find(req)) {
      shareHiddenClass(req, 'url');
      shareHiddenClass(res, 'sendDate');
    }
    this.request = GuardedRequest.of(req);
    this.exchange = NodeExchange.of(req, res);
    this.#req = req;
    this.#res = res;
  }

  /** connect-timeout sets this, and the application's error handler may then send any status. */
  get isMarkedTimedOut(): boolean {
    return (this.#req as { timedout?: unknown }).timedout === true;
  }

  /** The application's parser has read the body. If it has not, the body may still be empty. */
  loadBody(): Promise<void> | undefined {
    return this.exchange.requestBody === 'unread' ? untilBodyShows(this.#req) : undefined;
  }

  capture(maxBytes: number, onWhole: () => void, holder: HeaderHolder = this.#res): NodeCapture {
    const copy = new NodeCapture(this.#res, holder, maxBytes, onWhole);
    const responseEnded = (ending: Ending): void => {
      const flushed = copy.flush(ending);
      if (flushed) void this.request.track(() => flushed);
    };
    this.exchange.observe({ responseEnded });
    return (this.copy = copy);
  }

  /** Calls a function of the application, whose promise the request's locks wait for. */
  track<Result>(call: () => Result, isHandler: boolean, isCertain?: boolean): Result {
    if (!isHandler) return this.request.track(call);
    const turn = this.request.handlerCount + 1;
    const result = this.request.trackHandler(call, isCertain);
    if (!(result instanceof Promise)) this.followCallback(turn);
    return result;
  }

  /** Says that a handler that takes a callback is done. What it returns ends the locks' wait for that. */
  callbackEnded(): (() => void) | undefined {
    this.#hasCallbackEnded = true;
    return this.#endUnseenWait;
  }

  /**
   * The answer of a handler that takes a callback is the only sign of its end. If a timeout answers in
   * its place, the locks wait until the handler tries to answer too.
   */
  followCallback(turn: number): void {
    if (this.#hasCallbackEnded || this.exchange.isAnswered) return;
    // A status that is set already is the function's own, as in `res.status(503).sendFile(page)`.
    const ownStatus = this.#res.statusCode;
    let hasFired = false;
    // A first listener would keep Node from closing the socket.
    if (this.#res.listenerCount('timeout') > 0)
      this.#res.prependOnceListener('timeout', () => (hasFired = true));
    const responseEnded = (ending: Ending, status: number): void => {
      const hasTimedOut =
        hasFired || this.isMarkedTimedOut || (isTimeout(status) && status !== ownStatus);
      const isAtWork = !this.#hasCallbackEnded && turn === this.request.handlerCount;
      if (!isAtWork || ending !== 'complete' || !hasTimedOut) return;
      const ended = (this.#endUnseenWait = this.request.awaitUnseenHandler());
      // A `write` can complete the timeout's answer, and the `end` in its next line is not the handler's.
      void Promise.resolve().then(() => {
        for (const name of ['setHeader', 'writeHead', 'write', 'end'])
          beforeCall(this.#res, name, ended);
      });
    };
    this.exchange.observe({ responseEnded });
  }

  replay(response: Replay): unknown {
    setStoredHeaders(this.#res, response.headers);
    return sendStoredBody(this.#res, response);
  }
}
