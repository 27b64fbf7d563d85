import { Readable } from 'node:stream';
import { Post, Req, RequestTimeoutException, Res, StreamableFile } from '@nestjs/common';
import { UseInterceptors, type INestApplication, type NestInterceptor } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { from, map, raceWith, tap } from 'rxjs';
import * as forExpress from '../../../src/adapters/express/index.js';
import * as forFastify from '../../../src/adapters/fastify/index.js';
import { CurrentLock, Idempotent, LockAction } from '../../../src/adapters/nestjs/index.js';
import type { Lock } from '../../../src/index.js';
import { controller, nestListener, type Platform } from '../../http/support/nest-app.js';
import { DIRECT } from '../handlers.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { expressNeighbours } from './express.js';
import { acceptUploads, fastifyNeighbour } from './fastify.js';
import { askUpstream, fedBy, PATH, wrap, type Plan, type Responder, type Stack } from './stack.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- one file drives both platforms */

/** A decorator that puts a plain function around the method, and keeps its metadata. */
const Wrapped: MethodDecorator = (_target, _name, descriptor: PropertyDescriptor) => {
  const inner = descriptor.value;
  descriptor.value = wrap(inner);
  for (const key of Reflect.getMetadataKeys(inner)) {
    Reflect.defineMetadata(key, Reflect.getMetadata(key, inner), descriptor.value);
  }
};

function interceptorOf({ cell, work }: Plan): NestInterceptor {
  return {
    intercept(context, next) {
      const [request, response] = context.getArgs();
      const attempt = request.headers['x-attempt'];
      if (cell.after === 'header') {
        response.header('x-early', attempt);
        const isOpen = () => !(response.raw ?? response).headersSent;
        return next.handle().pipe(tap(() => isOpen() && response.header('x-late', attempt)));
      }
      if (attempt !== '1') return next.handle();
      const fail = () => {
        throw new RequestTimeoutException();
      };
      return next.handle().pipe(raceWith(from(work.timedOut.come).pipe(map(fail))));
    },
  };
}

function responder(request: any, response: any, lock: Lock | undefined): Responder {
  function head(status = STATUS) {
    for (const [name, value] of Object.entries(OWN_HEADERS)) response.header(name, value);
    return response.status(status);
  }
  const file = (source: Readable) => (head(), new StreamableFile(source));
  return {
    lock,
    header: (name) => request.headers[name],
    upload: () => request.raw ?? request,
    json: (value) => (head(), value),
    noContent: () => void head(204),
    oneChunk: (text) => file(Readable.from([text])),
    stream: (chunks) => file(Readable.from(chunks)),
    push: (job) => file(fedBy(job)),
    proxy: async (url) => file(await askUpstream(url)),
    send: (value) => void head().send(value),
    raw: () => response.hijack?.().raw ?? response,
    sent: undefined,
    writesAtOnce: true,
  };
}

async function mountOnPlatform(platform: Platform, app: INestApplication, plan: Plan) {
  const { cell, guards, locker } = plan;
  const rules = guards.map(({ options }) => ({ path: PATH, ...options }));
  const hasTable = cell.mount === 'table' && rules.length > 0;
  if (platform === 'Express') {
    app.getHttpAdapter().getInstance().set('env', 'production');
    for (const each of expressNeighbours(cell.before, plan)) app.use(each);
    if (hasTable) app.use(forExpress.lockRoutes(locker, rules));
    return;
  }
  const fastify = app.getHttpAdapter().getInstance();
  acceptUploads(fastify);
  const hook = await fastifyNeighbour(fastify, cell.before, plan);
  if (hook) fastify.addHook('onRequest', hook);
  if (hasTable) await fastify.register(forFastify.lockRoutes(locker, rules));
}

export function nestStack(platform: Platform): Stack {
  return (plan) => {
    const { cell, guards, locker } = plan;
    const locks = cell.mount === 'table' ? [] : guards;
    const decorators = [
      Post(PATH),
      ...(cell.before === 'wrapper' ? [Wrapped] : []),
      ...locks.map(({ name, options }) =>
        (name === 'idempotent' ? Idempotent : LockAction)(options),
      ),
      ...(['header', 'timeout'].includes(cell.after) ? [UseInterceptors(interceptorOf(plan))] : []),
      ...(cell.after === 'wrapper' ? [Wrapped] : []),
    ];
    const passthrough = !DIRECT.includes(cell.handler);
    const parameters = [Req(), Res({ passthrough }), locks.length > 0 ? CurrentLock() : undefined];
    function handler(request: any, response: any, lock?: Lock) {
      const result = plan.handle(
        responder(request, response, lock ?? request.lock ?? response.locals?.lock),
      );
      if (cell.handler !== 'callback') return result;
      result.catch(() => void response.status(500).send());
    }
    const http2 = cell.protocol === 'http2';
    const setUp = {
      locker,
      controllers: [controller(decorators, parameters, handler)],
      providers: [],
      adapter: platform === 'Fastify' ? new FastifyAdapter({ http2 } as never) : undefined,
      configure: (app: INestApplication) => mountOnPlatform(platform, app, plan),
    };
    return nestListener(platform, setUp, []);
  };
}
