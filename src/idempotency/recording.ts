import type { HeldLock } from '../core/held-lock.js';
import type { Replay } from '../http/admission.js';
import type { Binding } from '../http/binding.js';
import type { ResponseCapture } from '../http/capture.js';
import type { Ending } from '../http/exchange.js';
import type { Retention } from './retention.js';
import { toMarker, toRecord } from './stored-response.js';

const NO_BODY = new Set([204, 304]);

/**
 * Turns a request's lock into the record of its response. That happens as soon as the response is
 * whole, even if the handler works on: no retry will run beside it. A key that is freed instead waits
 * for the handler, like any lock.
 */
export class Recording {
  readonly #lock: HeldLock;
  readonly #binding: Binding<unknown>;
  readonly #retention: Retention;
  readonly #acceptEncoding: string | undefined;
  readonly #capture: ResponseCapture;
  #isWhole = false;
  #isDecided = false;

  constructor(lock: HeldLock, binding: Binding<unknown>, retention: Retention) {
    this.#lock = lock;
    this.#binding = binding;
    this.#retention = retention;
    this.#acceptEncoding = binding.exchange.header('accept-encoding');
    this.#capture = binding.capture(retention.maxBytes, () => this.#responseWhole());
    binding.exchange.observe(this);
    lock.isOutcomeOpen = retention.unknownMs !== undefined;
  }

  /** For work that is over. Without a response its outcome is unknown, until a late one tells it. */
  readonly beforeRelease = (): void => {
    this.bodyCutOff();
    if (!this.#isDecided && !this.#mayHaveWorked(500)) this.#lock.isOutcomeOpen = false;
  };

  responseEnded(ending: Ending): void {
    if (ending !== 'complete') this.bodyCutOff();
  }

  /** The response has begun, and will never be whole. */
  bodyCutOff(): void {
    const status = this.#capture.status ?? this.#binding.exchange.status;
    if (status !== undefined && !this.#isDecided) this.#decide(status);
  }

  #responseWhole(): void {
    if (this.#isDecided) return;
    const status = this.#capture.status!;
    this.#isWhole = true;
    this.#decide(status);
    // A timeout can answer while middleware is still on its way to the handler.
    this.#binding.request.onHandlerStart(() => this.#lock.isReleased || this.#decide(status));
  }

  #decide(status: number): void {
    const lock = this.#lock;
    const hasStarted = this.#binding.request.handlerStarted !== 'no';
    this.#isDecided = true;
    if (this.#mayHaveWorked(status) && this.#retention.keeps(status, hasStarted)) {
      const response = this.#wholeResponse(status);
      const { size, data, marker } = response
        ? toRecord(response, this.#acceptEncoding)
        : toMarker(status);
      void lock.replaceWith({ status, size, data, marker, retentionMs: this.#retention.ms });
    } else if (lock.isReleased && lock.isOutcomeOpen) {
      // The key says that the outcome is unknown, and this late response frees it.
      void lock.replaceWith(undefined);
    } else {
      lock.isOutcomeOpen = false;
    }
  }

  #mayHaveWorked(status: number): boolean {
    const { isHeldBack, hasFallenBack, handlerStarted } = this.#binding.request;
    // A later guard has refused the request, so its handler has not run. A fallback that reports
    // success has taken the work on instead, for example by queueing it.
    if (isHeldBack && handlerStarted !== 'yes' && !(hasFallenBack && status < 400)) return false;
    // The failure is that the upload was cut off, and the retry will bring all of it.
    const hasFailed = !this.#isWhole || status >= 400;
    return !(hasFailed && this.#binding.exchange.isUploadCutOff);
  }

  /** Undefined if the body was too large, or has ended before its Content-Length. */
  #wholeResponse(status: number): Replay | undefined {
    if (!this.#isWhole) return undefined;
    const { headers, body } = this.#capture;
    if (!body) return undefined;
    const isShort = body.length < Number(headers['content-length']) && !NO_BODY.has(status);
    return isShort ? undefined : { status, headers, body };
  }
}
