// What `idempotent` needs of Koa, beyond what a lock needs. All requests share the two accessors:
// V8 slows every access to an object with an accessor of its own, which cost 12% of a request.
import type { ParameterizedContext as Context, Response } from 'koa';
import type { Replay } from '../../http/admission.js';
import { NodeExchange } from '../../http/node/node-exchange.js';
import { sendReplay } from '../../http/node/replay.js';

const REPLAY = Symbol('reqlock.replay');
let isReportingReset = false;

const writableUntilAnswered: PropertyDescriptor = {
  configurable: true,
  get(this: Response): boolean {
    return !isReportingReset && !NodeExchange.of(this.req, this.res).isAnswered;
  },
};

/** Koa writes no response once its client has left, but the retry of that client will need it. */
export function respondWithoutClient(ctx: Context): void {
  Object.defineProperty(ctx.response, 'writable', writableUntilAnswered);

  // Koa would answer a reset connection with a 500, which would be kept in place of the response.
  const onerror = ctx.onerror.bind(ctx);
  ctx.onerror = (error) => {
    isReportingReset = error === ctx.req.socket.errored;
    try {
      onerror(error);
    } finally {
      isReportingReset = false;
    }
  };
}

const respondWithReplay: PropertyDescriptor = {
  configurable: true,
  get(this: Context & { [REPLAY]: Replay }): false {
    if (this.headerSent) return false;
    this.status = this[REPLAY].status;
    sendReplay(this.res, this[REPLAY]);
    return false;
  },
  set() {},
};

/**
 * Earlier middleware has wrapped or compressed the stored body already, so it must not do that again.
 * It may still set headers. So the replay is sent when Koa, after all middleware, reads `respond`.
 */
export function replay(ctx: Context & { [REPLAY]?: Replay }, response: Replay): void {
  // Earlier middleware often takes a response without a body for a route that was not found.
  ctx.status = response.status;
  ctx.body = response.body;
  ctx[REPLAY] = response;
  Object.defineProperty(ctx, 'respond', respondWithReplay);
}
