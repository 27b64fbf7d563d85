import { Req, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { EXCEPTION_FILTERS_METADATA, GUARDS_METADATA } from '@nestjs/common/constants.js';
import { INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import type { Engine } from '../../core/engine.js';
import { configError, isLockError } from '../../errors.js';
import { DecoratedMethod, isRoute } from './decorated-method.js';
import { idempotencyGate } from './idempotent.js';
import { routeParameters } from './piped-request.js';
import { refusalInterceptor } from './refusal.js';
import { isSse, RouteCall } from './route-call.js';
import { stopFilter } from './stop.js';

/** The key of the metadata that leads from a wired handler to its DecoratedMethod. */
const WIRED = Symbol('reqlock.wired');

type Prototype = Record<string, object>;

/**
 * Checks the decorated methods of an application, and prepares its routes before Nest reads them.
 * Only now have all decorators run. What it adds belongs to no one application, and is added once.
 */
export function wire(modules: ModulesContainer, engine: Engine): void {
  const scanner = new MetadataScanner();
  for (const { controllers, providers } of modules.values()) {
    for (const { metatype } of [...controllers.values(), ...providers.values()]) {
      for (const method of DecoratedMethod.allOn(metatype?.prototype as Prototype | undefined)) {
        check(method, engine);
        if (method.isRoute) wireDecoratedRoute(method);
      }
    }
    for (const { metatype } of controllers.values()) {
      const prototype = metatype!.prototype as Prototype;
      for (const name of scanner.getAllMethodNames(prototype)) answerRefusals(prototype[name]!);
    }
  }
}

/** The global guard that tells a wired route of its request, and of this application's locker. */
export function callOpener(engine: Engine): CanActivate {
  return {
    canActivate(context: ExecutionContext) {
      const method = Reflect.getMetadata(WIRED, context.getHandler()) as
        DecoratedMethod | undefined;
      if (method && context.getType() === 'http') new RouteCall(method, engine, context);
      return true;
    },
  };
}

function check({ label, checks }: DecoratedMethod, engine: Engine): void {
  if (checks.length === 0) {
    throw configError(`${label} has @CurrentLock, but neither @LockAction nor @Idempotent.`);
  }
  try {
    for (const compile of checks) compile(engine);
  } catch (error) {
    if (isLockError(error)) error.message += ` This is on ${label}.`;
    throw error;
  }
}

function wireDecoratedRoute(method: DecoratedMethod): void {
  const { handler, prototype, name } = method;
  if (Reflect.hasMetadata(WIRED, handler)) return;
  Reflect.defineMetadata(WIRED, method, handler);
  const taken = routeParameters(prototype.constructor, method).map(({ index }) => index);
  Req()(prototype, name, Math.max(-1, ...taken) + 1);
  // Nest asks a route's last filter first.
  addEnhancer(EXCEPTION_FILTERS_METADATA, handler, (filters) => [...filters, stopFilter]);
  if (!method.idempotencyGuard) return;
  addEnhancer(GUARDS_METADATA, handler, (guards) => [...guards, idempotencyGate]);
}

/** A global interceptor would also reach event streams, whose errors then come after their 200. */
function answerRefusals(handler: object): void {
  if (!isRoute(handler) || isSse(handler)) return;
  addEnhancer(INTERCEPTORS_METADATA, handler, (interceptors) =>
    interceptors.includes(refusalInterceptor)
      ? interceptors
      : [refusalInterceptor, ...interceptors],
  );
}

function addEnhancer(key: string, handler: object, add: (known: unknown[]) => unknown[]): void {
  const known = Reflect.getMetadata(key, handler) as unknown[] | undefined;
  Reflect.defineMetadata(key, add(known ?? []), handler);
}
