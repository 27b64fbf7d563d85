import { RUN_UNLOCKED } from '../action/action.js';
import { engineOf, type Engine } from '../core/engine.js';
import type { LockEvent } from '../core/events.js';
import { findOuter } from '../core/reentry.js';
import { NO_LOCKS } from '../core/scope.js';
import type { Visit } from '../core/visit.js';
import { LockError } from '../errors.js';
import type { Accepted, Admission } from '../http/admission.js';
import type { Binding } from '../http/binding.js';
import { bodyNeedOf, Guard } from '../http/guard.js';
import { isMultipart } from '../keys/body.js';
import { fingerprint } from '../keys/fingerprint.js';
import { scopedKey } from '../keys/names.js';
import type { Sources } from '../keys/placeholder.js';
import { redisKeys, type Policy } from '../options/policy.js';
import { aFunction } from '../options/rules.js';
import { readOptions } from '../options/schemas.js';
import { check } from '../options/validate.js';
import type { Refusal } from '../stores/store.js';
import { makeIdempotency } from './idempotency.js';
import { DEFAULT_WAIT_MS, idempotentSchema, recordSettings } from './options.js';
import type { IdempotencyOptions } from './options.js';
import { Recording } from './recording.js';
import { isBodyless, requestFingerprint } from './request-fingerprint.js';
import { RequestKey } from './request-key.js';
import { Retention } from './retention.js';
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
  IDEMPOTENCY_OUTCOME_UNKNOWN: {
    status: 500,
    message: 'This request was started, but it is not known whether it was carried out.',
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
  readonly #describe: IdempotencyOptions<Subject>['fingerprint'];
  readonly #sources: Sources<[Subject]>;
  readonly #targetOf: (subject: Subject) => string;
  readonly #retention: Retention;
  readonly #isOptionalInBody: boolean;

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
    const timeOut = options.timeOut ?? DEFAULT_WAIT_MS;
    super(engine, recordSettings(engine.settings), sources, { ...options, key, timeOut }, label);
    this.bodyNeed = bodyNeedOf(requestKey.placeholders);
    this.#isOptionalInBody = requestKey.isOptionalInBody;
    this.#describe = options.fingerprint;
    this.#sources = sources;
    this.#targetOf = targetOf;
    this.#retention = new Retention(options, (text, cause) =>
      engine.events.warn(this.action.policy.name, text, cause),
    );
  }

  override admit(binding: Binding<Subject>): Promise<Admission<never>> {
    const { exchange, subject } = binding;
    // A template sees only the headers, and many clients send a Content-Type without a body.
    const lacksKey = this.#isOptionalInBody && isBodyless(exchange, this.#sources.body!([subject]));
    if (lacksKey || SAFE_METHODS.has(exchange.method)) return Promise.resolve(RUN_UNLOCKED);
    return super.admit(binding);
  }

  protected override async acquire(
    keys: string[],
    policy: Policy,
    binding: Binding<Subject>,
    visit: Visit,
  ): Promise<Accepted> {
    const { engine } = this;
    const { request, exchange } = binding;
    const [key] = redisKeys(policy, keys) as [string];
    // An earlier `idempotent`, such as one for the whole app, may be recording under this key.
    if (keys[0] === NO_KEY || findOuter(engine, request.locks, key)) return RUN_UNLOCKED;

    const startedAt = performance.now();
    const matching = await this.#fingerprintsOf(binding);
    const [own = ''] = matching;
    const { ms: retention, unknownMs, keepsFailures } = this.#retention;
    const fields = { key: scopedKey('idempotency', key), fingerprint: own, retention };
    request.idempotency = makeIdempotency(fields, keepsFailures);
    const differs = ({ fingerprint }: Refusal): boolean =>
      !!own && !!fingerprint && !matching.includes(fingerprint);
    const found = await engine.acquire(keys, policy, NO_LOCKS, visit, {
      fingerprint: own,
      unknownMs,
      isAnswer: (refusal) =>
        refusal.recorded !== undefined || refusal.isUnknown || differs(refusal),
    });
    if (!('granted' in found)) {
      const { beforeRelease } = new Recording(found, binding, this.#retention);
      return { step: 'run', held: found, beforeRelease };
    }

    const event = { keys: [key], name: policy.name, waitedMs: performance.now() - startedAt };
    if (differs(found)) this.#reject(event, 'IDEMPOTENCY_MISMATCH');
    if (found.recorded === undefined) this.#reject(event, 'IDEMPOTENCY_OUTCOME_UNKNOWN');
    const response = await toReplay(found.recorded, exchange.header('accept-encoding'));
    if (!response) this.#reject(event, 'IDEMPOTENCY_NOT_REPLAYABLE');
    // A retry cannot change a failure that is kept, so the client must not be asked for one.
    if (response.status >= 400) delete response.headers['retry-after'];
    engine.events.emit('replayed', event);
    return { step: 'replay', response };
  }

  #reject(event: LockEvent, code: keyof typeof REJECTIONS): never {
    const { status, message } = REJECTIONS[code];
    const error = new LockError(code, message, { status });
    this.engine.events.emit('replayRejected', { ...event, error });
    throw error;
  }

  /** The stored fingerprints that match the request. The first is its own. With none, any matches. */
  async #fingerprintsOf(binding: Binding<Subject>): Promise<string[]> {
    const { subject, exchange } = binding;
    const describe = this.#describe;
    if (describe === false) return [];
    if (describe)
      return [fingerprint(await describe(subject), "the fingerprint function's result")];
    // A multipart body is refused, so it need not be read.
    if (!isMultipart(exchange.header('content-type'))) await binding.loadBody('whole');
    const ofBody = (body: unknown): string =>
      requestFingerprint(exchange, this.#targetOf(subject), body);
    const parsed = this.#sources.body!([subject]);
    if (binding.originalBody === undefined) return [ofBody(parsed)];
    const own = ofBody(binding.originalBody);
    try {
      // Records of format 2 have the fingerprint of the body as its schema left it.
      return [own, ofBody(parsed)];
    } catch {
      // The schema has made a value that has no fingerprint, so there is no such record.
      return [own];
    }
  }
}
