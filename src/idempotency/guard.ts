import { RUN_UNLOCKED } from '../action/action.js';
import { engineOf, type Engine } from '../core/engine.js';
import type { LockEvent } from '../core/events.js';
import { findOuter } from '../core/reentry.js';
import { NO_LOCKS } from '../core/scope.js';
import { LockError } from '../errors.js';
import type { Accepted, Admission } from '../http/admission.js';
import type { Exchange } from '../http/exchange.js';
import { Guard } from '../http/guard.js';
import { fingerprint } from '../keys/fingerprint.js';
import type { Sources } from '../keys/placeholder.js';
import { redisKeys } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import { check } from '../options/validate.js';
import type { Refusal } from '../stores/store.js';
import { idempotentSchema, recordSettings, type IdempotencyOptions } from './options.js';
import { Recording } from './recording.js';
import { requestFingerprint } from './request-fingerprint.js';
import { RequestKey } from './request-key.js';
import { toReplay } from './stored-response.js';

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);
/** Takes the place of the key for a request that has none. A real key is a hash. */
const NO_KEY = '-';

const REJECTIONS = {
  IDEMPOTENCY_MISMATCH: {
    status: 422,
    message: 'This idempotency key was used for a different request.',
  },
  IDEMPOTENCY_NOT_REPLAYABLE: {
    status: 410,
    message: 'This request has been carried out, but its response was too large or was cut off.',
  },
};

/** Checks the arguments of an adapter's `idempotent`. `targetOf` gives the URL as it was sent. */
export function idempotencyGuard<Subject>(
  locker: unknown,
  sources: Sources<[Subject]>,
  targetOf: (subject: Subject) => string,
  options: IdempotencyOptions<Subject>,
  handler: { readonly name: string } | undefined,
): Guard<Subject, never> {
  const engine = engineOf(locker, 'idempotent');
  if (handler !== undefined) check(handler, aFunction, 'The third argument of idempotent');
  const own = readOptions(options ?? {}, idempotentSchema, 'idempotent');
  return new IdempotencyGuard(engine, sources, targetOf, own, handler?.name || 'idempotent');
}

/** A guard whose key is first the request's lock, and then the record of its response. */
export class IdempotencyGuard<Subject> extends Guard<Subject, never> {
  readonly #options: IdempotencyOptions<Subject>;
  readonly #sources: Sources<[Subject]>;
  readonly #targetOf: (subject: Subject) => string;
  readonly #requestKey: RequestKey<Subject>;

  constructor(
    engine: Engine,
    sources: Sources<[Subject]>,
    targetOf: (subject: Subject) => string,
    options: IdempotencyOptions<Subject>,
    label: string,
  ) {
    const requestKey = new RequestKey(sources, options);
    const key = async (subject: Subject): Promise<string> =>
      (await requestKey.of(subject)) ?? NO_KEY;
    super(engine, recordSettings(engine.settings), sources, { ...options, key }, label);
    this.#options = options;
    this.#sources = sources;
    this.#targetOf = targetOf;
    this.#requestKey = requestKey;
  }

  override get readsBody(): boolean {
    const inKey = this.#requestKey.placeholders.some(({ source }) => source === 'body');
    return inKey || this.#options.fingerprint === undefined;
  }

  override admit(subject: Subject, exchange: Exchange): Promise<Admission<never>> {
    if (SAFE_METHODS.has(exchange.method)) return Promise.resolve(RUN_UNLOCKED);
    return super.admit(subject, exchange);
  }

  protected override async acquire(
    keys: string[],
    subject: Subject,
    exchange: Exchange,
    signal: AbortSignal | undefined,
  ): Promise<Accepted> {
    const { engine } = this;
    const { policy } = this.action;
    const [key] = redisKeys(policy, keys);
    // An earlier `idempotent`, such as one for the whole app, may be recording under this key.
    if (keys[0] === NO_KEY || findOuter(engine, exchange.locks, key!)) return RUN_UNLOCKED;

    const startedAt = performance.now();
    const own = await this.#fingerprintOf(subject, exchange);
    const differs = ({ fingerprint }: Refusal): boolean =>
      !!own && !!fingerprint && fingerprint !== own;
    const found = await engine.acquire(keys, policy, NO_LOCKS, signal, {
      fingerprint: own,
      isAnswer: (refusal) => refusal.recorded !== undefined || differs(refusal),
    });
    if (!('granted' in found)) {
      exchange.observe(new Recording(engine, found, exchange, this.#options));
      return this.runUnder(found, exchange);
    }

    const event = { keys: [key!], name: policy.name, waitedMs: performance.now() - startedAt };
    if (differs(found)) this.#reject(event, 'IDEMPOTENCY_MISMATCH');
    const response = await toReplay(found.recorded!, exchange.header('accept-encoding'));
    if (!response) this.#reject(event, 'IDEMPOTENCY_NOT_REPLAYABLE');
    engine.events.emit('replayed', event);
    return { step: 'replay', response };
  }

  #reject(event: LockEvent, code: keyof typeof REJECTIONS): never {
    const { status, message } = REJECTIONS[code];
    const error = new LockError(code, message, { status });
    this.engine.events.emit('replayRejected', { ...event, error });
    throw error;
  }

  /** '' if any request matches. */
  async #fingerprintOf(subject: Subject, exchange: Exchange): Promise<string> {
    const { fingerprint: describe } = this.#options;
    if (describe === false) return '';
    if (describe) return fingerprint(await describe(subject), "the fingerprint function's result");
    return requestFingerprint(exchange, this.#targetOf(subject), this.#sources.body!([subject]));
  }
}
