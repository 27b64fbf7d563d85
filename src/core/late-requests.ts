import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';

const REQUEST_ARRIVES = 'http.server.request.start';

/**
 * Marks the async context of each request that Node's HTTP server receives from now on.
 *
 * A drain has to tell a call by a handler that it waits for from a call by a new request, such as a
 * readiness probe. Marking the new requests costs nothing before the drain. Marking the handlers
 * would need an AsyncLocalStorage at all times, which slows every promise on Node 20 and 22.
 */
export class LateRequests {
  readonly #mark = new AsyncLocalStorage<true>();
  readonly #onRequest = (): void => this.#mark.enterWith(true);

  constructor() {
    subscribe(REQUEST_ARRIVES, this.#onRequest);
  }

  /** Whether the code that is running belongs to such a request. */
  get isCaller(): boolean {
    return this.#mark.getStore() ?? false;
  }

  stop(): void {
    unsubscribe(REQUEST_ARRIVES, this.#onRequest);
    this.#mark.disable();
  }
}
