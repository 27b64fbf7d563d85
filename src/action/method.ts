// What the decorators of this package share: how a method runs under an Action.
import type { Action } from './action.js';
import type { Engine } from '../core/engine.js';
import { configError, type LockError } from '../errors.js';
import type { Sources } from '../keys/placeholder.js';
import type { Policy } from '../options/policy.js';
import { aFunction, either, someText, wholeNumber } from '../options/rules.js';
import { callRules, commonRules, hints } from '../options/schemas.js';
import type { CallOptions, CommonOptions } from '../options/types.js';
import type { Schema } from '../options/validate.js';

export interface DecoratorOptions<Args extends unknown[] = never[]>
  extends CommonOptions, CallOptions<Args> {
  /** Runs instead when the lock is busy, with the arguments and then the error: a method's name. */
  fallback?: string | ((...args: [...Args, LockError]) => unknown);
  /** The position, from 0, of a parameter that receives the lock. */
  lockArg?: number;
}

export type Instance = Record<string, unknown>;
export type Method = (this: Instance, ...args: unknown[]) => unknown;
export type MethodOptions = DecoratorOptions<unknown[]>;
export type MethodFallback = NonNullable<MethodOptions['fallback']>;
export type MethodAction = Action<unknown[], MethodFallback>;

export const decoratorRules = {
  ...commonRules,
  ...callRules,
  fallback: either(someText, aFunction),
};
export const decoratorSchema: Schema<MethodOptions> = {
  rules: { ...decoratorRules, lockArg: wholeNumber(0, 255) },
  hints,
};

export const methodSources: Sources<unknown[]> = { args: (args) => args };

export interface MethodCall {
  readonly method: Method;
  readonly self: Instance;
  readonly args: unknown[];
  readonly lockArg: number | undefined;
}

/** Resolves with the result of the method, or of its fallback. */
export async function callLocked(
  engine: Engine,
  action: MethodAction,
  call: MethodCall,
): Promise<unknown> {
  const { method, self, args, lockArg } = call;
  const scope = engine.scopes.current;
  const acquire = async (keys: string[], policy: Policy) =>
    ({ step: 'run', held: await engine.acquire(keys, policy, scope) }) as const;
  const decision = await action.decide({ engine, args, self, acquire });
  if (decision.step === 'reject') throw decision.error;
  if (decision.step === 'fallback') {
    try {
      return await callFallback(decision, call);
    } catch (cause) {
      throw decision.failed(cause);
    }
  }
  const { held } = decision;
  if (!held) return method.apply(self, args);
  const passed = lockArg === undefined ? args : withLockAt(args, lockArg, engine.handleFor(held));
  return engine.runAndRelease(scope, held, () => method.apply(self, passed));
}

/** Calls a fallback with the method's arguments, and then the error. */
export function callFallback(
  { fallback, error }: { fallback: MethodFallback; error: LockError },
  { method, self, args, lockArg }: MethodCall,
): unknown {
  const run = (typeof fallback === 'string' ? self[fallback] : fallback) as Method;
  return run.call(self, ...padded(args, lockArg ?? method.length), error);
}

export function withLockAt(args: unknown[], lockArg: number | undefined, lock: unknown): unknown[] {
  return lockArg === undefined ? args : padded(args, lockArg + 1).with(lockArg, lock);
}

/** A class is decorated once, but its instances may each have a locker with other settings. */
export function perEngine<Compiled>(
  compile: (engine: Engine) => Compiled,
): (engine: Engine) => Compiled {
  const compiled = new WeakMap<Engine, Compiled>();
  return (engine) => {
    if (!compiled.has(engine)) compiled.set(engine, compile(engine));
    return compiled.get(engine)!;
  };
}

export function checkFallback(
  owner: Instance,
  { fallback }: Pick<MethodOptions, 'fallback'>,
): void {
  if (typeof fallback !== 'string' || typeof owner[fallback] === 'function') return;
  throw configError(
    `fallback of @LockAction names "${fallback}", which is not a method of its class.`,
  );
}

/** The error or the lock must not take the place of an optional argument that was left out. */
function padded(args: unknown[], length: number): unknown[] {
  return Array.from({ length: Math.max(args.length, length) }, (_, index) => args[index]);
}

/** What reflect-metadata adds to Reflect, where the application has loaded it. */
interface MetadataApi {
  getOwnMetadataKeys?(target: object): unknown[];
  getOwnMetadata(key: unknown, target: object): unknown;
  defineMetadata(key: unknown, value: unknown, target: object): void;
}

/** Decorators such as NestJS's `@Post` keep their data on the method, so its wrapper needs it. */
export function inheritMetadata(wrapper: Method, method: Method): Method {
  const metadata = Reflect as unknown as MetadataApi;
  for (const key of metadata.getOwnMetadataKeys?.(method) ?? []) {
    metadata.defineMetadata(key, metadata.getOwnMetadata(key, method), wrapper);
  }
  return Object.defineProperties(wrapper, Object.getOwnPropertyDescriptors(method));
}
