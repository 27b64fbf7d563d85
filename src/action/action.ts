import type { Engine } from '../core/engine.js';
import { isLockError, keyError, labelError, restateBusy, type LockError } from '../errors.js';
import { FUNCTION_RESULT, KeyBuilder } from '../keys/key-builder.js';
import type { Sources } from '../keys/placeholder.js';
import { redisKeys, requireOneKey, resolvePolicy } from '../options/policy.js';
import type { Policy, PolicyOptions, Settings } from '../options/policy.js';
import { aPermitCount } from '../options/schemas.js';
import type { CallOptions } from '../options/types.js';
import { check } from '../options/validate.js';
import { KINDS } from '../stores/kinds.js';

/** `Args` is what the functions among them receive: the request, or a method's arguments. */
export type ActionOptions<Args extends unknown[], Fallback> = Omit<PolicyOptions, 'permits'> &
  CallOptions<Args> & { fallback?: Fallback };

/** One request, or one call of a decorated method. */
export interface Call<Args extends unknown[], Acquired> {
  readonly engine: Engine;
  readonly args: Args;
  /** The `this` of the application's functions. */
  readonly self?: unknown;
  /** Whether it runs unlocked if no key can be built from it. */
  readonly mayLackKey?: boolean;
  /** Prepares what the keys are built from, such as a body. A skipped call does without it. */
  readonly beforeKeys?: (() => Promise<unknown>) | undefined;
  /** Gets the lock, or rejects with a LockError. */
  acquire(keys: string[], policy: Policy): Promise<Acquired>;
}

/** The call goes on without a lock. */
export interface RunUnlocked {
  readonly step: 'run';
  readonly held?: undefined;
}

/** The call ends with this error. */
export interface Reject {
  readonly step: 'reject';
  readonly error: LockError;
}

export interface RunFallback<Fallback> {
  readonly step: 'fallback';
  readonly fallback: Fallback;
  readonly error: LockError;
  /** Reports that the fallback failed, and returns the busy error that answers in its place. */
  readonly failed: (cause: unknown) => LockError;
}

export const RUN_UNLOCKED: RunUnlocked = { step: 'run' };

/** The options of one middleware or decorator, compiled at set-up. */
export class Action<Args extends unknown[], Fallback = never> {
  readonly policy: Policy;
  readonly keys: KeyBuilder<Args>;
  readonly #options: ActionOptions<Args, Fallback>;

  /**
   * `own` and `shared` have been through `readOptions`, and `own` wins.
   * `label` names the lock if it has no `name` and its key is a function.
   */
  constructor(
    settings: Settings,
    sources: Sources<Args>,
    own: ActionOptions<Args, Fallback>,
    label: string,
    shared: ActionOptions<Args, Fallback> = {},
  ) {
    this.#options = { ...shared, ...own };
    this.keys = new KeyBuilder(this.#options.key ?? settings.defaults.key ?? 'default', sources);
    this.policy = resolvePolicy(settings, [shared, own], this.keys.written || label);
    if (this.keys.isSeveral) requireOneKey(this.policy);
  }

  /**
   * The way of every call: skip, keys, permits, acquire, and then errorMsg and fallback if the key is busy.
   * It rejects only if one of the application's own functions, or `call.acquire`, fails.
   */
  async decide<Acquired>(
    call: Call<Args, Acquired>,
  ): Promise<Acquired | RunUnlocked | Reject | RunFallback<Fallback>> {
    const { args, self } = call;
    const { skip, permits } = this.#options;
    if (skip && (await skip.apply(self, args))) return RUN_UNLOCKED;

    let keys: string[];
    let { policy } = this;
    try {
      if (call.beforeKeys) await call.beforeKeys();
      keys = await this.keysFor(args, self);
      // The options of one use may choose another kind than the shared ones, whose function stays.
      if (typeof permits === 'function' && policy.kind === 'permits') {
        policy = this.#withPermits(await permits.apply(self, args), keys);
      }
    } catch (error) {
      if (call.mayLackKey) return RUN_UNLOCKED;
      if (!isLockError(error) || error.code !== 'LOCK_KEY_INVALID') throw error;
      return { step: 'reject', error: labelError(error, this.policy.name, []) };
    }

    const startedAt = performance.now();
    try {
      return await call.acquire(keys, policy);
    } catch (error) {
      if (!isLockError(error)) throw error;
      labelError(error, this.policy.name, redisKeys(this.policy, keys));
      if (error.code !== 'LOCK_BUSY') return { step: 'reject', error };
      return await this.#whenBusy(call, error, performance.now() - startedAt);
    }
  }

  /** Returns a promise only for a key function. */
  keysFor(args: Args, self?: unknown): string[] | Promise<string[]> {
    const built = this.keys.build(args, self);
    if (Array.isArray(built)) return built;
    return built.then((keys) => {
      if (keys.length === 1 || !KINDS[this.policy.kind].hasToken) return keys;
      throw keyError(`${FUNCTION_RESULT} is several keys, and fencing takes one`);
    });
  }

  #withPermits(permits: number, keys: string[]): Policy {
    const { policy } = this;
    try {
      check(permits, aPermitCount, `The result of the permits function of "${policy.name}"`);
    } catch (error) {
      throw labelError(error, policy.name, redisKeys(policy, keys));
    }
    return { ...policy, permits };
  }

  async #whenBusy(
    { engine, args, self }: Call<Args, unknown>,
    busy: LockError,
    waitedMs: number,
  ): Promise<Reject | RunFallback<Fallback>> {
    const { errorMsg, fallback } = this.#options;
    // A fixed message is in the error already.
    const message: unknown = typeof errorMsg === 'function' && (await errorMsg.apply(self, args));
    const error = typeof message === 'string' ? restateBusy(busy, message, busy.cause) : busy;
    if (!fallback) return { step: 'reject', error };

    const failed = (cause: unknown): LockError => {
      const { name } = this.policy;
      engine.events.emit('fallbackError', { keys: busy.keys!, name, waitedMs, error: cause });
      return restateBusy(error, error.message, cause);
    };
    return { step: 'fallback', fallback, error, failed };
  }
}
