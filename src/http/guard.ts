import { Action, RUN_UNLOCKED, type ActionOptions } from '../action/action.js';
import { engineOf, type Engine } from '../core/engine.js';
import type { Visit } from '../core/visit.js';
import { isUnreachable, type LockError } from '../errors.js';
import type { Placeholder, Sources } from '../keys/placeholder.js';
import { DEFAULT_LEASE_MS, type Policy, type Settings } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import type { HttpOnlyOptions } from '../options/types.js';
import { check } from '../options/validate.js';
import type { Accepted, Admission } from './admission.js';
import type { Binding, BodyNeed } from './binding.js';
import type { Exchange } from './exchange.js';
import { httpSchema, type HttpOptions } from './options.js';
import type { Patience } from './request-work.js';

export type GuardOptions<Subject, Fallback> = ActionOptions<[Subject], Fallback> & HttpOnlyOptions;

const DROP = { step: 'drop' } as const;
const TOO_LATE =
  'was reached after the response had ended, so its handler did not run. Mount it earlier.';

/** An Action applied to requests: decides whether a request runs, and under which lock. */
export class Guard<Subject, Fallback> {
  readonly engine: Engine;
  readonly action: Action<[Subject], Fallback>;
  /** Whether a refusal goes to the application's error handler. */
  readonly forwardsErrors: boolean;
  readonly patience: Patience;
  /** Whether the key has a fingerprint of the body, or of a part of it. */
  readonly hashesBody: boolean;
  /** What the key needs of the source `body`, which some adapters have to load first. */
  protected bodyNeed: BodyNeed | undefined;
  readonly #proceeds: boolean;

  /** The arguments are those of an Action. */
  constructor(
    engine: Engine,
    settings: Settings,
    sources: Sources<[Subject]>,
    own: GuardOptions<Subject, Fallback>,
    label: string,
    shared?: GuardOptions<Subject, Fallback>,
  ) {
    const { forwardErrors, onUnavailable, abortGrace } = {
      ...settings.defaults,
      ...shared,
      ...own,
    };
    this.engine = engine;
    this.action = new Action(settings, sources, own, label, shared);
    this.forwardsErrors = forwardErrors ?? false;
    this.patience = {
      silenceMs: Math.max(settings.watchdogTimeout, abortGrace ?? 0),
      graceMs: abortGrace ?? (this.action.policy.renewed ? DEFAULT_LEASE_MS : undefined),
    };
    this.bodyNeed = bodyNeedOf(this.action.keys.placeholders);
    this.hashesBody = this.action.keys.placeholders.some(
      ({ source, isFingerprinted }) => source === 'body' && isFingerprinted,
    );
    this.#proceeds = onUnavailable === 'proceed';
  }

  /** Rejects only with what the application's own functions throw. */
  async admit(binding: Binding<Subject, Fallback>): Promise<Admission<Fallback>> {
    const { bodyNeed } = this;
    const cameTooLate = isAnswered(binding);
    binding.request.isHeldBack = true;
    const decision = await this.action.decide({
      engine: this.engine,
      args: [binding.subject],
      mayLackKey: isPreflight(binding.exchange),
      beforeKeys: bodyNeed && (async () => await binding.loadBody(bodyNeed)),
      acquire: (keys, policy) => this.#acquireUnlessOver(keys, policy, binding),
    });
    // A request that the action lets through unlocked is not this guard's to drop.
    if (decision !== RUN_UNLOCKED && isOver(binding)) {
      if (cameTooLate) this.engine.events.warn(this.action.policy.name, TOO_LATE);
      // Nothing has run, so an idempotency key is free again too.
      if (decision.step === 'run') void decision.held?.replaceWith(undefined);
      return DROP;
    }
    return decision.step === 'reject' && this.#mayProceed(decision.error) ? RUN_UNLOCKED : decision;
  }

  protected async acquire(
    keys: string[],
    policy: Policy,
    { request, exchange }: Binding<Subject, Fallback>,
    visit: Visit,
  ): Promise<Accepted> {
    // A browser sends a preflight before the real request, which a cooldown would then refuse.
    const own = isPreflight(exchange) ? { ...policy, cooldownMs: 0 } : policy;
    return { step: 'run', held: await this.engine.acquire(keys, own, request.locks, visit) };
  }

  async #acquireUnlessOver(
    keys: string[],
    policy: Policy,
    binding: Binding<Subject, Fallback>,
  ): Promise<Accepted> {
    if (isOver(binding)) return DROP;
    const { request, exchange } = binding;
    const visit = request.visitTo(this.engine);
    const stopWaiting = (): void => visit.stopWaiting(DROP);
    const observer = { responseEnded: stopWaiting, clientLeft: stopWaiting };
    exchange.observe(observer);
    try {
      return await this.acquire(this.#withKeysAsSent(keys, binding), policy, binding, visit);
    } catch (error) {
      if (error === DROP) return DROP;
      throw error;
    } finally {
      exchange.forget(observer);
    }
  }

  /**
   * A schema or a pipe may add a value that is new each time, so identical requests also lock the body
   * as it was sent. The converted body's keys stay, as they join spellings, and 0.1 locks only them.
   */
  #withKeysAsSent(keys: string[], binding: Binding<Subject, Fallback>): string[] {
    const body = this.hashesBody ? binding.originalBody : undefined;
    if (body === undefined) return keys;
    const asSent = Object.create(binding.subject as object, { body: { value: body } }) as Subject;
    try {
      return [...new Set([...keys, ...(this.action.keysFor([asSent]) as string[])])];
    } catch {
      // The key names a field that only the converted body has.
      return keys;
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

export function bodyNeedOf<Subject>(placeholders: Placeholder<[Subject]>[]): BodyNeed | undefined {
  const ofBody = placeholders.filter(({ source }) => source === 'body');
  if (ofBody.length === 0) return undefined;
  return ofBody.some(({ steps }) => steps.length === 0) ? 'whole' : 'fields';
}

export function isAnswered({ hasAnswer, exchange }: Binding<unknown>): boolean {
  return hasAnswer || exchange.isAnswered;
}

function isOver({ hasAnswer, exchange }: Binding<unknown>): boolean {
  return hasAnswer || exchange.isOver;
}
