import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Engine } from '../core/engine.js';
import { lostError } from '../core/errors.js';
import type { HeldLock } from '../core/held-lock.js';
import type { Scope } from '../core/reentry.js';
import { Timer } from '../timer.js';
import { ResponseWatch, type ResponseObserver } from './response-watch.js';

export interface Exchange {
  readonly req: IncomingMessage;
  readonly res: ServerResponse;
}

/** Ties a lock to its request: it ends once both the response and the tracked handler have. */
export class RequestLock implements ResponseObserver {
  readonly lock: HeldLock;
  readonly #engine: Engine;
  readonly #scope: Scope;
  readonly #res: ServerResponse;
  readonly #watch: ResponseWatch;
  readonly #abortGrace: number | undefined;
  /** While pinned, an outer lock that lent its key outlasts this one's response too. */
  #unpin: (() => void) | undefined;

  constructor(
    engine: Engine,
    scope: Scope,
    lock: HeldLock,
    { req, res }: Exchange,
    abortGrace?: number,
  ) {
    this.lock = lock;
    this.#engine = engine;
    this.#scope = scope;
    this.#res = res;
    this.#abortGrace = abortGrace;
    this.#unpin = lock.pin();
    this.#watch = ResponseWatch.of(req, res);
    this.#watch.observe(this);
  }

  /** Runs what the lock guards. */
  run<Result>(handler: () => Result): Result {
    return this.#engine.within(this.#scope, this.lock, handler);
  }

  /** Keeps the lock past the response, for a handler, until the returned function is called. */
  keep(): () => void {
    const unpin = this.lock.pin();
    return () => {
      unpin();
      if (!this.#unpin) this.#engine.flush();
    };
  }

  expectNoEnd(): void {
    this.#watch.expectNoEnd();
  }

  /** Says that the response needs the lock no longer. Returns the release, if this started one. */
  end(succeeded: boolean): Promise<unknown> | undefined {
    const unpin = this.#unpin;
    this.#unpin = undefined;
    void this.lock.finish(succeeded);
    unpin?.();
    return this.lock.finish(succeeded);
  }

  produced(ended: boolean): void {
    void this.end(ended && this.#res.statusCode < 400);
    this.#engine.flush();
  }

  abandoned(): void {
    if (this.#abortGrace === undefined || !this.lock.isHeld) return;
    const grace = Timer.background(performance.now() + this.#abortGrace, () => {
      this.lock.lose(
        lostError('its client left, and its handler did not finish within abortGrace'),
      );
      void this.lock.unlock();
      void this.end(false);
    });
    this.lock.onOver(() => grace.cancel());
  }
}
