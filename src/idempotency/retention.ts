import { DEFAULT_MAX_BYTES, DEFAULT_RETENTION_MS, type IdempotencyOptions } from './options.js';

type Options = Pick<IdempotencyOptions<never>, 'maxBytes' | 'retention' | 'remember'>;

/** From a validator, an authorisation or a rate limiter, these say that no work was attempted. */
const REFUSALS = new Set([400, 401, 403, 408, 422, 429]);
/** The status for which an unknown outcome counts. */
const UNKNOWN = 500;
/** What a duplicate of running work gets from `commitOnce`. */
const BUSY = 409;

/** Which responses of one `idempotent` are kept, and for how long. */
export class Retention {
  readonly ms: number;
  readonly maxBytes: number;
  readonly #remember: Options['remember'];
  readonly #warn: (text: string, cause: unknown) => void;
  #keepsUnknown: boolean | undefined;
  #keepsFailures: boolean | undefined;

  constructor(options: Options, warn: (text: string, cause: unknown) => void) {
    this.ms = Math.ceil(options.retention ?? DEFAULT_RETENTION_MS);
    this.maxBytes = options.maxBytes ?? DEFAULT_MAX_BYTES;
    this.#remember = options.remember;
    this.#warn = warn;
  }

  /** Undefined if a retry runs again after a crash. A dead process cannot be asked, so it asks first. */
  get unknownMs(): number | undefined {
    this.#keepsUnknown ??= this.keeps(UNKNOWN, true);
    return this.#keepsUnknown ? this.ms : undefined;
  }

  /** Whether a failure that a retry could mend would be kept. */
  get keepsFailures(): boolean {
    return (this.#keepsFailures ??= this.unknownMs !== undefined || this.keeps(BUSY, true));
  }

  keeps(status: number, hasHandlerStarted: boolean): boolean {
    const remember = this.#remember;
    if (!remember) return hasHandlerStarted || !REFUSALS.has(status);
    if (remember === 'success') return status < 400;
    try {
      return remember(status) !== false;
    } catch (error) {
      // This runs inside the call that ends the response, which must not fail for it.
      this.#warn('has a remember function that threw, so the response is kept.', error);
      return true;
    }
  }
}
