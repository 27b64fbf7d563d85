import { Action, RUN_UNLOCKED, type ActionOptions, type RunFallback } from '../action/action.js';
import { engineOf, type Engine } from '../core/engine.js';
import type { HeldLock } from '../core/held-lock.js';
import { isUnreachable, type LockError } from '../errors.js';
import type { Sources } from '../keys/placeholder.js';
import type { Settings } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import type { HttpOnlyOptions } from '../options/types.js';
import { check } from '../options/validate.js';
import type { Accepted, Admission, RunHttpFallback } from './admission.js';
import type { Exchange } from './exchange.js';
import { httpSchema, type HttpOptions } from './options.js';
import { RequestLock } from './request-lock.js';

export type GuardOptions<Subject, Fallback> = ActionOptions<[Subject], Fallback> & HttpOnlyOptions;

const DROP = { step: 'drop' } as const;
const TOO_LATE =
  'was reached after the response had ended, so its handler did not run. Mount it earlier.';

/** An Action applied to requests: decides whether a request runs, and under which lock. */
export class Guard<Subject, Fallback> {
  readonly action: Action<[Subject], Fallback>;
  /** Whether a rejection goes to the application's error handler. */
  readonly forwardsErrors: boolean;
  protected readonly engine: Engine;
  readonly #proceeds: boolean;
  readonly #abortGrace: number | undefined;

  /** The arguments are those of an Action. */
  constructor(
    engine: Engine,
    settings: Settings,
    sources: Sources<[Subject]>,
    own: GuardOptions<Subject, Fallback>,
    label: string,
    shared?: GuardOptions<Subject, Fallback>,
  ) {
    const options = { ...settings.defaults, ...shared, ...own };
    this.engine = engine;
    this.action = new Action(settings, sources, own, label, shared);
    this.forwardsErrors = options.forwardErrors ?? false;
    this.#proceeds = options.onUnavailable === 'proceed';
    this.#abortGrace = options.abortGrace;
  }

  /** Whether it reads the source `body`, which some adapters have to parse first. */
  get readsBody(): boolean {
    return this.action.keys.placeholders.some(({ source }) => source === 'body');
  }

  /** Rejects only with what the application's own functions throw. */
  async admit(subject: Subject, exchange: Exchange): Promise<Admission<Fallback>> {
    const cameTooLate = exchange.isAnswered;
    exchange.isHeldBack = true;
    const decision = await this.action.decide({
      engine: this.engine,
      args: [subject],
      mayLackKey: isPreflight(exchange),
      acquire: (keys) => this.#acquireUnlessOver(keys, subject, exchange),
    });
    // A request that the action lets through unlocked is not this guard's to drop.
    if (decision !== RUN_UNLOCKED && exchange.isOver) {
      if (cameTooLate) this.engine.events.warn(this.action.policy.name, TOO_LATE);
      if (decision.step === 'run') decision.held?.cancel();
      // No handler will end this response, so the request's locks must not wait for one.
      exchange.handlerSettled('finished');
      return DROP;
    }
    if (decision.step === 'fallback') return fallbackFor(decision, exchange);
    if (decision.step === 'reject' && !this.#mayProceed(decision.error)) return decision;
    exchange.isHeldBack = false;
    return decision.step === 'reject' ? RUN_UNLOCKED : decision;
  }

  /** `signal` aborts if the request is over during the wait. */
  protected async acquire(
    keys: string[],
    _subject: Subject,
    exchange: Exchange,
    signal: AbortSignal | undefined,
  ): Promise<Accepted> {
    const { policy } = this.action;
    // A browser sends a preflight before the real request, which a cooldown would then refuse.
    const own = isPreflight(exchange) ? { ...policy, cooldownMs: 0 } : policy;
    return this.runUnder(await this.engine.acquire(keys, own, exchange.locks, signal), exchange);
  }

  protected runUnder(lock: HeldLock, exchange: Exchange): Accepted {
    return { step: 'run', held: new RequestLock(this.engine, lock, exchange, this.#abortGrace) };
  }

  async #acquireUnlessOver(
    keys: string[],
    subject: Subject,
    exchange: Exchange,
  ): Promise<Accepted> {
    if (exchange.isOver) return DROP;
    const { waitMs, retryTimes } = this.action.policy;
    if (waitMs === 0 && retryTimes === 0) {
      return await this.acquire(keys, subject, exchange, undefined);
    }
    const wait = new AbortController();
    const stopWaiting = (): void => wait.abort();
    const observer = { responseEnded: stopWaiting, clientLeft: stopWaiting };
    exchange.observe(observer);
    try {
      return await this.acquire(keys, subject, exchange, wait.signal);
    } catch (error) {
      if (error === wait.signal.reason) return DROP;
      throw error;
    } finally {
      exchange.forget(observer);
    }
  }

  #mayProceed(error: LockError): boolean {
    return this.#proceeds && error.code === 'LOCK_UNAVAILABLE' && isUnreachable(error);
  }
}

/** Checks the arguments of an adapter's `lockAction`, and makes its guard. */
export function lockActionGuard<Subject, Fallback>(
  locker: unknown,
  sources: Sources<[Subject]>,
  options: HttpOptions<Subject, Fallback>,
  handler: { readonly name: string } | undefined,
): Guard<Subject, Fallback> {
  const engine = engineOf(locker, 'lockAction');
  if (handler !== undefined) check(handler, aFunction, 'The third argument of lockAction');
  const own = readOptions(options, httpSchema, 'lockAction');
  return new Guard(engine, engine.settings, sources, own, handler?.name || 'lockAction');
}

function isPreflight(exchange: Exchange): boolean {
  return exchange.method === 'OPTIONS' && !!exchange.header('access-control-request-method');
}

function fallbackFor<Fallback>(
  decision: RunFallback<Fallback>,
  exchange: Exchange,
): RunHttpFallback<Fallback> {
  exchange.hasFallenBack = true;
  return {
    ...decision,
    passedOn: () => void (exchange.isHeldBack = exchange.hasFallenBack = false),
    failed(cause) {
      exchange.hasFallenBack = false;
      const busy = decision.failed(cause);
      return exchange.isHeldBack && !exchange.isAnswered ? busy : undefined;
    },
  };
}
