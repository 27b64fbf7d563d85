// Nest applications for tests. The test runner cannot compile parameter decorators, so these
// functions apply decorators as TypeScript does.
import type { RequestListener } from 'node:http';
import { Controller, type INestApplication, type ModuleMetadata } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { ReqlockModule } from '../../../src/adapters/nestjs/index.js';
import type { Locker } from '../../../src/index.js';

export type Platform = 'Express' | 'Fastify';
type Class = new (...args: never[]) => object;

/** `decorators` are listed from the top, and `parameters` has one for each position. */
export function decorate(
  { prototype }: Class,
  name: string,
  decorators: MethodDecorator[],
  parameters: (ParameterDecorator | undefined)[] = [],
) {
  const types = parameters.map(() => Object);
  Reflect.defineMetadata('design:paramtypes', types, prototype, name);
  parameters.forEach((decorator, index) => decorator?.(prototype, name, index));
  const own = Object.getOwnPropertyDescriptor(prototype, name);
  Object.defineProperty(prototype, name, Reflect.decorate(decorators, prototype, name, own)!);
}

/** A controller whose one method is `handle`. */
export function controller(
  decorators: MethodDecorator[],
  parameters: (ParameterDecorator | undefined)[],
  handler: (...args: never[]) => unknown,
) {
  class Orders {
    declare handle: (...args: unknown[]) => unknown;
  }
  // Decorators keep their data on the function, which a test may give to several routes.
  const handle = function (this: unknown, ...args: never[]) {
    return handler.apply(this, args);
  };
  Object.defineProperty(handle, 'length', { value: parameters.length });
  Object.assign(Orders.prototype, { handle });
  decorate(Orders, 'handle', decorators, parameters);
  Controller()(Orders);
  return Orders;
}

export function compile(metadata: ModuleMetadata, locker?: Locker) {
  const imports = [ReqlockModule.forRoot({ store: 'memory' }), ...(metadata.imports ?? [])];
  const builder = Test.createTestingModule({ ...metadata, imports });
  return (locker ? builder.overrideProvider('ReqlockLocker').useValue(locker) : builder).compile();
}

export interface NestSetUp extends Required<Pick<ModuleMetadata, 'controllers' | 'providers'>> {
  locker?: Locker;
  /** In place of the platform's default. */
  adapter?: FastifyAdapter;
  configure?: (app: INestApplication) => unknown;
}

/** What Nest logs as an error goes to `errors`. */
export async function nestListener(platform: Platform, setUp: NestSetUp, errors: unknown[]) {
  const { locker, configure, controllers, providers } = setUp;
  const adapter = setUp.adapter ?? new (platform === 'Express' ? ExpressAdapter : FastifyAdapter)();
  const logger = { log() {}, warn() {}, error: (error: unknown) => errors.push(error) };
  const app = (await compile({ controllers, providers }, locker)).createNestApplication(adapter, {
    logger,
  });
  await configure?.(app);
  await app.init();
  const instance = adapter.getInstance();
  if (platform === 'Express') return instance as RequestListener;
  await instance.ready();
  return instance.routing as RequestListener;
}
