// The suite's chains of middleware as Nest routes: locks are decorators, the last handler is the
// controller's method, and the handlers before it are guards.
import type { Readable } from 'node:stream';
import { All, Delete, Get, HttpCode, NotFoundException, Post, Req, Res } from '@nestjs/common';
import { StreamableFile, UseGuards, UseInterceptors } from '@nestjs/common';
import type { CanActivate, NestInterceptor } from '@nestjs/common';
import { mergeMap, NEVER, of } from 'rxjs';
import { CurrentLock, Idempotent, LockAction } from '../../../src/adapters/nestjs/index.js';
import type { Lock, LockError, Locker } from '../../../src/index.js';
import type { Capability } from './capabilities.js';
import type { App, Call, Framework, Handler, Native } from './framework.js';
import { controller, nestListener, type NestSetUp, type Platform } from './nest-app.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- one file drives both platforms */

export interface NestApp extends App {
  /** For tests that write their own controllers. */
  nest: NestSetUp;
}

/** One link of a chain. */
interface Link {
  lock?: MethodDecorator;
  locker?: Locker;
  handler?: Handler;
}

const ROUTES = { get: Get, post: Post, delete: Delete, all: All };
const LACKS: Capability[] = [
  'a route table',
  'mounted applications',
  'middleware functions',
  'the path syntax of Express',
  'refusals that are no exception',
  'next() in a fallback',
  'a body parser to mount',
  'middleware between a guard and its handler',
  'HTTP/2 in the shared suite',
  'a parser that can skip DELETE',
];
const TAKEN_OVER = Symbol('the handler answers by itself');

const link = (parts: Link) => Object.assign(() => {}, parts) as Native;

function nestCall(request: any, response: any, own: Pick<Call, 'reply' | 'next'> & Partial<Call>) {
  const res = response.raw ?? response;
  return {
    req: request.raw ?? request,
    res,
    params: { ...request.params },
    query: request.query,
    state: request,
    setUser: (user) => (request.user = user),
    raw: () => res,
    ...own,
  } as Call;
}

/** Returns what the handler replies, as a Nest handler does. */
async function runAsMethod(handler: Handler, request: any, response: any, lock?: Lock) {
  let result: unknown = TAKEN_OVER;
  const reply = (body: unknown = {}, status = 200) => {
    response.status(status);
    result = body;
  };
  const call = nestCall(request, response, {
    lock,
    reply,
    stream: (source: Readable) => (result = new StreamableFile(source)),
    next: () => Promise.reject(new NotFoundException()),
  });
  await handler(call);
  return result;
}

/** Nest decides for a whole route whether it answers, and the suite for each request. */
const leaveTakenOver: NestInterceptor = {
  intercept: (_context, next) =>
    next.handle().pipe(mergeMap((result) => (result === TAKEN_OVER ? NEVER : of(result)))),
};

function asGuard(handler: Handler): CanActivate {
  return {
    canActivate: (context) =>
      new Promise((resolve, reject) => {
        const [request, response] = context.getArgs();
        const reply = (body = {}, status = 200) => void response.status(status).send(body);
        const call = nestCall(request, response, { reply, next: () => resolve(true) });
        Promise.resolve(handler(call)).catch(reject);
      }),
  };
}

function nestFramework(platform: Platform): Framework {
  const createApp = (): NestApp => {
    const errors: unknown[] = [];
    const nest: NestSetUp = { controllers: [], providers: [] };
    const everywhere: Native[] = [];
    const route: App['route'] = (method, path, ...chain) => {
      const links = [...everywhere, ...chain] as Link[];
      const handlers = links.flatMap(({ handler }) => handler ?? []);
      const last = handlers.pop()!;
      nest.locker ??= links.find(({ locker }) => locker)?.locker;
      const decorators = [
        ROUTES[method](path),
        HttpCode(200),
        UseGuards(...handlers.map(asGuard)),
        UseInterceptors(leaveTakenOver),
        ...links.flatMap(({ lock }) => lock ?? []),
      ];
      const isLocked = links.some(({ lock }) => lock);
      const parameters = [Req(), Res({ passthrough: true }), isLocked ? CurrentLock() : undefined];
      const handle = (request: any, response: any, lock?: Lock) =>
        runAsMethod(last, request, response, lock);
      nest.controllers.push(controller(decorators, parameters, handle));
    };
    return {
      errors,
      nest,
      route,
      use: (...chain) => everywhere.push(...chain),
      router: lacking('routers'),
      mount: lacking('mounted applications'),
      listener: () => nestListener(platform, nest, errors),
    };
  };
  return {
    name: `NestJS on ${platform}`,
    family: 'nestjs',
    major: 11,
    lacks: platform === 'Fastify' ? [...LACKS, 'unparsed bodies', 'empty JSON'] : LACKS,
    createApp,
    adapter: {
      lockAction: (locker, options, wrapped) =>
        link({ locker, lock: LockAction(options), handler: (wrapped as Link)?.handler }),
      idempotent: (locker, options, wrapped) =>
        link({ locker, lock: Idempotent(options), handler: (wrapped as Link)?.handler }),
      lockRoutes: lacking('route table'),
    },
    // Nest parses bodies by itself.
    json: () => link({}),
    bare: (handler) => link({ handler }),
    handle: (handler) => link({ handler }),
    fallback: (handler) => (request, response, error: LockError) =>
      runAsMethod((call) => handler(call, error), request, response),
  };
}

function lacking(what: string) {
  return (): never => {
    throw new Error(`NestJS has no ${what}. Call needs() in this test.`);
  };
}

export const nestFrameworks = [nestFramework('Express'), nestFramework('Fastify')];
