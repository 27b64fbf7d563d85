import { Inject } from '@nestjs/common';
import { PATH_METADATA } from '@nestjs/common/constants.js';
import { ENGINE, type Engine } from '../../core/engine.js';
import { configError } from '../../errors.js';
import type { Guard } from '../../http/guard.js';
import type { Instance, Method } from '../../action/method.js';
import type { NestRequest } from './platform.js';

/** The injection token of the locker. It is text, so that a test can name it to override it. */
export const LOCKER = 'ReqlockLocker';
/** The property that Nest injects it into. Nest prints this name if the module is missing. */
const LOCKER_PROPERTY = Symbol('the locker of ReqlockModule.forRoot()');

type Injected = { [LOCKER_PROPERTY]?: { [ENGINE]?: Engine } };

/** What one `@LockAction` does. `compile` throws if its options do not fit the method or the locker. */
export interface Locking {
  compile(engine: Engine): unknown;
  run(self: Instance, args: unknown[]): Promise<unknown>;
}

const methodsByPrototype = new WeakMap<object, Map<string | symbol, DecoratedMethod>>();

/** What the decorators have said about one method. All applications in the process share it. */
export class DecoratedMethod {
  readonly prototype: Instance;
  readonly name: string | symbol;
  readonly label: string;
  /** One for each decorator. It throws if the decorator does not fit the method or the locker. */
  readonly checks: ((engine: Engine) => unknown)[] = [];
  /** The position of the parameter that receives the lock. */
  lockArg: number | undefined;
  idempotencyGuard: ((engine: Engine) => Guard<NestRequest, never>) | undefined;

  private constructor(prototype: object, name: string | symbol) {
    this.prototype = prototype as Instance;
    this.name = name;
    this.label = `${prototype.constructor.name}.${String(name)}`;
  }

  /** Takes the first two arguments that a decorator gets. */
  static of(prototype: unknown, name: unknown, decorator: string): DecoratedMethod {
    const isNamed = typeof name === 'string' || typeof name === 'symbol';
    if (typeof prototype !== 'object' || !prototype || !isNamed || !isMethod(prototype, name)) {
      throw configError(
        `${decorator} is for the methods of an instance, under "experimentalDecorators".`,
      );
    }
    let methods = methodsByPrototype.get(prototype);
    if (!methods) {
      methodsByPrototype.set(prototype, (methods = new Map<string | symbol, DecoratedMethod>()));
      // An injected property reaches every instance that Nest makes, in any scope and application.
      Inject(LOCKER)(prototype, LOCKER_PROPERTY);
    }
    if (!methods.has(name)) methods.set(name, new DecoratedMethod(prototype, name));
    return methods.get(name)!;
  }

  /** Those that the class inherits are included. */
  static allOn(prototype: object | null | undefined): DecoratedMethod[] {
    if (!prototype) return [];
    const inherited = DecoratedMethod.allOn(Reflect.getPrototypeOf(prototype));
    return [...(methodsByPrototype.get(prototype)?.values() ?? []), ...inherited];
  }

  /** The method as all of its decorators have left it. */
  get handler(): Method {
    return Reflect.get(this.prototype, this.name) as Method;
  }

  /** It is not known before all decorators have run, as `@Post` may come last. */
  get isRoute(): boolean {
    return isRoute(this.handler);
  }

  engineOf(self: unknown): Engine {
    const engine = (self as Injected | undefined)?.[LOCKER_PROPERTY]?.[ENGINE];
    if (engine) return engine;
    throw configError(
      `${this.label} has no locker, so it did not run. Nest injects one after the constructor, ` +
        'into instances that it makes itself: not those of new, useValue or useFactory.',
    );
  }
}

export function isRoute(handler: object): boolean {
  return Reflect.hasMetadata(PATH_METADATA, handler);
}

function isMethod(prototype: object, name: string | symbol): boolean {
  return typeof Object.getOwnPropertyDescriptor(prototype, name)?.value === 'function';
}
