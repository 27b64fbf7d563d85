import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Replay } from '../admission.js';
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

  /** The application's parser has read the body. If it has not, the body may still be empty. */
  loadBody(): Promise<void> | undefined {
    return this.exchange.requestBody === 'unread' ? untilBodyShows(this.#req) : undefined;
  }

  capture(maxBytes: number, onWhole: () => void, holder: HeaderHolder = this.#res): NodeCapture {
    return (this.copy = new NodeCapture(this.#res, holder, maxBytes, onWhole));
  }

  /** Calls a function of the application, whose promise the request's locks wait for. */
  track<Result>(call: () => Result, isHandler: boolean, isCertain?: boolean): Result {
    return isHandler ? this.request.trackHandler(call, isCertain) : this.request.track(call);
  }

  replay(response: Replay): unknown {
    setStoredHeaders(this.#res, response.headers);
    return sendStoredBody(this.#res, response);
  }
}
