import type { ServerResponse } from 'node:http';
import type { Context } from 'hono';
import { headerChanges, type HeaderMap, type ResponseCapture } from '../../http/capture.js';
import { GuardedRequest } from '../../http/guarded-request.js';
import { NodeCapture } from '../../http/node/capture.js';
import { setMethod } from '../../support/methods.js';

/** Reading `c.res` would change how Hono merges headers into the handler's Response. */
export function preparedHeaders(c: Context): HeaderMap {
  return new Map(c.newResponse(null).headers);
}

/**
 * On Node, an answer may go out without coming through the guard, as that of a timeout does. This is
 * the copy of the guard's Response if there is one, and otherwise a copy of what the connection sends.
 */
export class ConnectionCapture implements ResponseCapture {
  readonly wire: NodeCapture;
  /** Whether the handler writes to Node's response itself. */
  isSentByHandler = false;
  readonly #copy: ResponseCapture;

  constructor(
    c: Context,
    outgoing: ServerResponse,
    copy: ResponseCapture,
    maxBytes: number,
    onWhole: () => void,
  ) {
    this.#copy = copy;
    const onWireWhole = (): unknown => this.#used === this.wire && onWhole();
    this.wire = new NodeCapture(outgoing, outgoing, maxBytes, onWireWhole);
    // Of an answer that overtakes the handler, only the headers from between guard and handler are kept.
    const before = preparedHeaders(c);
    let own = {};
    GuardedRequest.of(c).onHandlerStart(() => (own = headerChanges(before, preparedHeaders(c))));
    setMethod(this.wire, 'ownIfOvertaken', () =>
      c.finalized && !this.isSentByHandler ? own : undefined,
    );
  }

  get status(): ResponseCapture['status'] {
    return this.#used.status;
  }

  get headers(): ResponseCapture['headers'] {
    return this.#used.headers;
  }

  get body(): ResponseCapture['body'] {
    return this.#used.body;
  }

  get #used(): ResponseCapture {
    return this.#copy.status === undefined ? this.wire : this.#copy;
  }
}
