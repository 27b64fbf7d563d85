import { Inject, Module, type DynamicModule, type ModuleMetadata } from '@nestjs/common';
import type { FactoryProvider, OnApplicationShutdown } from '@nestjs/common';
import { APP_GUARD, ModulesContainer } from '@nestjs/core';
import { engineOf } from '../../core/engine.js';
import { configError } from '../../errors.js';
import { createLocker, type Locker } from '../../locker.js';
import { aFunction, rule } from '../../options/rules.js';
import { closeSchema } from '../../options/schemas.js';
import type { CloseOptions, LockerOptions } from '../../options/types.js';
import { check, validate, type Schema } from '../../options/validate.js';
import { LOCKER } from './decorated-method.js';
import { callOpener, wire } from './wiring.js';

interface ShutdownOptions {
  /** How the locker is closed when the application shuts down. */
  close?: CloseOptions | undefined;
}

export interface ReqlockAsyncOptions extends ShutdownOptions {
  /** The modules that export what `inject` names. */
  imports?: ModuleMetadata['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: (...injected: never[]) => LockerOptions | Promise<LockerOptions>;
}

const WHERE = 'ReqlockModule.forRootAsync';
/** A test can override this provider, so that `app.close()` does not wait for its locks. */
const CLOSE_OPTIONS = 'ReqlockCloseOptions';
const CLOSE_FROM_FACTORY = `close goes beside useFactory of ${WHERE}, and not into its result.`;
const aList = rule<never[]>('an array', Array.isArray);
const anObject = rule<CloseOptions>('an object', (value) => typeof value === 'object');
const asyncSchema: Schema<ReqlockAsyncOptions> = {
  rules: { imports: aList, inject: aList, useFactory: aFunction, close: anObject },
};

/** Makes the application's locker, gives it to the decorators, and closes it at shutdown. */
export class ReqlockModule implements OnApplicationShutdown {
  readonly #locker: Locker;
  readonly #closeOptions: CloseOptions;

  constructor(locker: Locker, modules: ModulesContainer, closeOptions: CloseOptions) {
    const [own, another] = [...modules.values()].filter((each) => each.metatype === ReqlockModule);
    // Two lockers could differ in their store or sysCode, and then not exclude each other.
    if (another) {
      throw configError(
        'ReqlockModule is global, so import it once. ' +
          `To replace its locker in a test, use overrideProvider('${LOCKER}').`,
      );
    }
    // Nest shuts down the most distant module last. All global modules have the same distance, so
    // one that is imported before this one would otherwise find the locker closed in its own hook.
    own!.distance = Infinity;
    this.#locker = locker;
    this.#closeOptions = validate(closeOptions, closeSchema, 'close of ReqlockModule');
    wire(modules, engineOf(locker, 'ReqlockModule'));
  }

  static forRoot(options: LockerOptions & ShutdownOptions): DynamicModule {
    const { close, ...lockerOptions } = { ...options };
    return ReqlockModule.forRootAsync({ useFactory: () => lockerOptions, close });
  }

  static forRootAsync(options: ReqlockAsyncOptions): DynamicModule {
    const given = validate(options, asyncSchema, WHERE);
    const { imports = [], inject = [], useFactory, close = {} } = given;
    check(useFactory, aFunction, `useFactory of ${WHERE}`);
    const makeLocker = async (...injected: never[]): Promise<Locker> => {
      const made = await useFactory(...injected);
      if ((made as ShutdownOptions | undefined)?.close) throw configError(CLOSE_FROM_FACTORY);
      return createLocker(made);
    };
    const makeGuard = (locker: Locker): unknown => callOpener(engineOf(locker, 'ReqlockModule'));
    const providers = [
      { provide: LOCKER, inject, useFactory: makeLocker },
      { provide: CLOSE_OPTIONS, useValue: close },
      { provide: APP_GUARD, inject: [LOCKER], useFactory: makeGuard },
    ];
    return { module: ReqlockModule, global: true, imports, providers, exports: [LOCKER] };
  }

  /** Nest has closed its servers by now, and has shut every other module down. */
  onApplicationShutdown(): Promise<void> {
    return this.#locker.close(this.#closeOptions);
  }
}
Module({})(ReqlockModule);
Inject(LOCKER)(ReqlockModule, undefined, 0);
Inject(ModulesContainer)(ReqlockModule, undefined, 1);
Inject(CLOSE_OPTIONS)(ReqlockModule, undefined, 2);
