import type { IncomingMessage } from 'node:http';
import { NO_LOCKS, type Engine } from '../core/engine.js';
import { isLockError, isUnreachable, restateBusy, type LockError } from '../core/errors.js';
import type { HeldLock } from '../core/held-lock.js';
import { DEFAULT_LEASE_MS, resolvePolicy, type Policy } from '../core/policy.js';
import type { Scope } from '../core/reentry.js';
import { KeyBuilder } from '../keys/key-builder.js';
import type { Sources } from '../keys/placeholder.js';
import { hasClientLeft, onClose } from './connection.js';
import type { HttpOptions } from './options.js';
import { RequestLock, type Exchange } from './request-lock.js';

/** What the adapter does next. */
export type Admission<Fallback> =
  | { readonly action: 'run'; readonly held?: RequestLock }
  | {
      readonly action: 'fallback';
      readonly fallback: Fallback;
      readonly error: LockError;
      failed(cause: unknown): LockError;
    }
  | { readonly action: 'refuse'; readonly error: LockError }
  /** Nobody is left to answer. */
  | { readonly action: 'drop' };

const RUN_UNLOCKED = { action: 'run' } as const;
const DROP = { action: 'drop' } as const;
const HELD = Symbol('reqlock.held');
const TOO_LATE =
  'was reached after the response had ended, so its handler did not run. Mount it earlier.';

type LockedRequest = IncomingMessage & { [HELD]?: Scope };

/** One route's lock: decides whether a request runs, and under which lock. */
export class Guard<Subject, Fallback> {
  readonly keys: KeyBuilder<[Subject]>;
  /** Whether refusals go to the application's error handler. */
  readonly forwardsErrors: boolean;
  readonly #engine: Engine;
  readonly #options: HttpOptions<Subject, Fallback>;
  readonly #policy: Policy;
  readonly #abortGrace: number | undefined;

  /** `own` has been through `readOptions`. `label` names a lock whose key is a function. */
  constructor(
    engine: Engine,
    sources: Sources<[Subject]>,
    own: HttpOptions<Subject, Fallback>,
    label: string,
  ) {
    const options = { ...engine.settings.defaults, ...own };
    this.keys = new KeyBuilder(options.key, sources);
    this.forwardsErrors = options.forwardErrors ?? false;
    this.#engine = engine;
    this.#options = options;
    this.#policy = resolvePolicy(engine.settings, own, this.keys.name ?? label);
    this.keys.checkAgainst(this.#policy);
    // A fixed lease ends by itself.
    this.#abortGrace = options.abortGrace ?? (this.#policy.renewed ? DEFAULT_LEASE_MS : undefined);
  }

  /** Rejects only with what the application's own functions throw. */
  async admit(subject: Subject, exchange: Exchange): Promise<Admission<Fallback>> {
    const { skip } = this.#options;
    if (skip && (await skip(subject))) return RUN_UNLOCKED;
    if (exchange.res.writableEnded) this.#engine.events.warn(this.#policy.name, TOO_LATE);

    const req: LockedRequest = exchange.req;
    const scope = req[HELD] ?? NO_LOCKS;
    const startedAt = performance.now();
    let keys: string[] | undefined;
    let lock: HeldLock;
    try {
      const built = this.keys.build([subject], this.#policy);
      keys = Array.isArray(built) ? built : await built;
      if (isOver(exchange)) return DROP;
      lock = await this.#acquire(keys, scope, exchange);
    } catch (error) {
      if (!keys && !(isLockError(error) && error.code === 'LOCK_KEY_INVALID')) throw error;
      return isOver(exchange)
        ? DROP
        : this.#refuse(error as LockError, subject, keys ?? [], startedAt);
    }

    if (isOver(exchange)) {
      void lock.unlock();
      return DROP;
    }
    req[HELD] = [...scope, lock];
    return {
      action: 'run',
      held: new RequestLock(this.#engine, scope, lock, exchange, this.#abortGrace),
    };
  }

  #acquire(keys: string[], scope: Scope, { req, res }: Exchange): Promise<HeldLock> {
    const policy = this.#policy;
    if (policy.waitMs === 0 && policy.retryTimes === 0)
      return this.#engine.acquire(keys, policy, scope);
    const departure = new AbortController();
    const stopListening = onClose(req, res, () => departure.abort());
    return this.#engine.acquire(keys, policy, scope, departure.signal).finally(stopListening);
  }

  #refuse(
    error: LockError,
    subject: Subject,
    keys: string[],
    startedAt: number,
  ): Admission<Fallback> {
    const { errorMsg, fallback, onUnavailable } = this.#options;
    if (error.code === 'LOCK_UNAVAILABLE' && onUnavailable === 'proceed' && isUnreachable(error)) {
      return RUN_UNLOCKED;
    }
    if (error.code !== 'LOCK_BUSY') return { action: 'refuse', error };
    const busy =
      typeof errorMsg === 'function' ? restateBusy(error, errorMsg(subject), error.cause) : error;
    if (!fallback) return { action: 'refuse', error: busy };
    const waitedMs = performance.now() - startedAt;
    const failed = (cause: unknown): LockError =>
      this.#engine.fallbackFailed(this.#policy, keys, waitedMs, busy, cause);
    return { action: 'fallback', fallback, error: busy, failed };
  }
}

/** The client has left, or something else, such as a timeout middleware, has answered it. */
function isOver({ req, res }: Exchange): boolean {
  return hasClientLeft(req) || res.writableEnded;
}

/** The JSON body of a refusal. */
export function answerFor({ code, message }: LockError): { code: string; errorMsg: string } {
  return { code, errorMsg: message };
}
