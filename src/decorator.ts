import { engineOf, type Engine } from './core/engine.js';
import { configError, isLockError, restateBusy, type LockError } from './core/errors.js';
import type { HeldLock } from './core/held-lock.js';
import type { Locker } from './core/locker.js';
import type { CallOptions, CommonOptions } from './core/options.js';
import { DEFAULT_SETTINGS, resolvePolicy, type Policy, type Settings } from './core/policy.js';
import { decoratorSchema, readOptions } from './core/schemas.js';
import { KeyBuilder } from './keys/key-builder.js';
import type { Sources } from './keys/placeholder.js';

export interface DecoratorOptions<Args extends unknown[] = never[]>
  extends CommonOptions, CallOptions<Args> {
  /** Runs instead when the lock is busy, with the arguments and then the error: a method's name. */
  fallback?: string | ((...args: [...Args, LockError]) => unknown);
}

type AsyncMethod = (...args: never[]) => PromiseLike<unknown>;

/** Fits both standard decorators and `experimentalDecorators`. */
export interface LockDecorator {
  <This, Method extends AsyncMethod>(
    method: Method,
    context: ClassMethodDecoratorContext<This>,
  ): Method;
  <Method extends AsyncMethod>(
    prototype: object,
    name: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): TypedPropertyDescriptor<Method>;
}

type Method = (this: Instance, ...args: unknown[]) => unknown;
type Instance = Record<string, unknown>;
type Options = DecoratorOptions<unknown[]>;

interface Plan {
  readonly keys: KeyBuilder<unknown[]>;
  readonly policy: Policy;
}

const WHERE = '@LockAction';
const sources: Sources<unknown[]> = { args: (args) => args };

/** Runs an async method under a lock. `locker` may be a function of the instance, for injection. */
export function LockAction<Self = { locker: Locker }, Args extends unknown[] = never[]>(
  locker: (self: Self) => Locker,
  options?: DecoratorOptions<Args>,
): LockDecorator;
export function LockAction<Args extends unknown[] = never[]>(
  locker: Locker,
  options?: DecoratorOptions<Args>,
): LockDecorator;
export function LockAction(
  locker: Locker | ((self: Instance) => Locker),
  given: Options = {},
): unknown {
  const options = readOptions(given, decoratorSchema, WHERE);
  const checkFallback = (owner: Instance): void => {
    if (typeof options.fallback !== 'string' || typeof owner[options.fallback] === 'function')
      return;
    throw configError(
      `fallback of ${WHERE} names "${options.fallback}", which is not a method of its class.`,
    );
  };

  return (
    target: unknown,
    context: string | symbol | DecoratorContext,
    descriptor?: PropertyDescriptor,
  ) => {
    if (typeof context === 'object') {
      if (context.kind !== 'method') throw configError(`${WHERE} decorates methods only.`);
      // A standard decorator first sees the class's other methods when an instance is made.
      context.addInitializer(function () {
        checkFallback(this as Instance);
      });
      return lockMethod(target as Method, locker, options);
    }
    if (typeof descriptor?.value !== 'function')
      throw configError(`${WHERE} decorates methods only.`);
    checkFallback(target as Instance);
    descriptor.value = lockMethod(descriptor.value as Method, locker, options);
    return descriptor;
  };
}

function lockMethod(
  method: Method,
  locker: Locker | ((self: Instance) => Locker),
  options: Options,
): Method {
  const plans = new WeakMap<Engine, Plan>();
  const planFor = (engine: Engine): Plan => {
    const plan = plans.get(engine) ?? makePlan(engine.settings, options, method.name);
    plans.set(engine, plan);
    return plan;
  };
  // An injected locker comes later, but every mistake that does not depend on it shows now.
  if (typeof locker === 'function') makePlan(DEFAULT_SETTINGS, options, method.name);
  else planFor(engineOf(locker, WHERE));

  async function locked(this: Instance, ...args: unknown[]): Promise<unknown> {
    const engine = engineOf(typeof locker === 'function' ? locker(this) : locker, WHERE);
    const work = (): unknown => method.apply(this, args);
    if (await options.skip?.apply(this, args)) return work();

    const { keys: builder, policy } = planFor(engine);
    const keys = await builder.build(args, policy, this);
    const { scope } = engine;
    const startedAt = performance.now();
    let lock: HeldLock;
    try {
      lock = await engine.acquire(keys, policy, scope);
    } catch (error) {
      if (!isLockError(error) || error.code !== 'LOCK_BUSY') throw error;
      const waitedMs = performance.now() - startedAt;
      return whenBusy(this, args, options, error, (busy, cause) =>
        engine.fallbackFailed(policy, keys, waitedMs, busy, cause),
      );
    }
    return engine.runAndRelease(scope, lock, work);
  }
  return inheritMetadata(locked, method);
}

function makePlan(settings: Settings, options: Options, methodName: string): Plan {
  const keys = new KeyBuilder(options.key ?? settings.defaults.key, sources);
  const policy = resolvePolicy(settings, options, keys.name ?? methodName);
  keys.checkAgainst(policy);
  return { keys, policy };
}

async function whenBusy(
  self: Instance,
  args: unknown[],
  { errorMsg, fallback }: Options,
  error: LockError,
  failed: (busy: LockError, cause: unknown) => LockError,
): Promise<unknown> {
  const busy =
    typeof errorMsg === 'function'
      ? restateBusy(error, errorMsg.apply(self, args), error.cause)
      : error;
  if (!fallback) throw busy;
  try {
    const run = (typeof fallback === 'string' ? self[fallback] : fallback) as Method;
    return await run.call(self, ...args, busy);
  } catch (cause) {
    throw failed(busy, cause);
  }
}

/** What reflect-metadata adds to Reflect, where the application has loaded it. */
interface MetadataApi {
  getOwnMetadataKeys?(target: object): unknown[];
  getOwnMetadata(key: unknown, target: object): unknown;
  defineMetadata(key: unknown, value: unknown, target: object): void;
}

/** Decorators such as NestJS's `@Post` keep their data on the method itself. */
function inheritMetadata(wrapper: Method, method: Method): Method {
  const metadata = Reflect as unknown as MetadataApi;
  for (const key of metadata.getOwnMetadataKeys?.(method) ?? []) {
    metadata.defineMetadata(key, metadata.getOwnMetadata(key, method), wrapper);
  }
  return Object.defineProperties(wrapper, Object.getOwnPropertyDescriptors(method));
}
