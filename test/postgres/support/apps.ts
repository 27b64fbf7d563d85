// One route on each framework, written as its users would write it. Errors get its default handling.
import type { RequestListener } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Post } from '@nestjs/common';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import Koa3 from 'koa';
import Koa2 from 'koa2';
import * as forExpress from '../../../src/adapters/express/index.js';
import * as forFastify from '../../../src/adapters/fastify/index.js';
import * as forFetch from '../../../src/adapters/fetch/index.js';
import * as forHono from '../../../src/adapters/hono/index.js';
import * as forKoa from '../../../src/adapters/koa/index.js';
import { CurrentIdempotency, Idempotent } from '../../../src/adapters/nestjs/index.js';
import { isLockError, type Locker } from '../../../src/index.js';
import type { CommitKey } from '../../../src/postgres/index.js';
import { controller, nestListener, type Platform } from '../../http/support/nest-app.js';

/** Answers a POST with 201 and the result of `order`. */
type Build = (
  locker: Locker,
  options: { scope: string },
  order: (idempotency?: CommitKey) => Promise<object>,
) => RequestListener | Promise<RequestListener>;

const onExpress =
  (express: typeof express5): Build =>
  (locker, options, order) =>
    express()
      .set('env', 'test')
      .post('/', forExpress.idempotent(locker, options), (_req, res, next) => {
        order(res.locals.idempotency).then((row) => res.status(201).json(row), next);
      });

const onKoa =
  (Koa: typeof Koa3): Build =>
  (locker, options, order) =>
    Object.assign(new Koa(), { silent: true })
      .use(forKoa.idempotent(locker, options))
      .use(async (ctx) => {
        ctx.body = await order(ctx.state.idempotency);
        ctx.status = 201;
      })
      .callback();

const onNest =
  (platform: Platform): Build =>
  (locker, options, order) => {
    const orders = controller([Post('/'), Idempotent(options)], [CurrentIdempotency()], order);
    return nestListener(platform, { locker, controllers: [orders], providers: [] }, []);
  };

export const apps: Record<string, Build> = {
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express5),
  'Koa 2': onKoa(Koa2),
  'Koa 3': onKoa(Koa3),
  'NestJS on Express': onNest('Express'),
  'NestJS on Fastify': onNest('Fastify'),

  async Fastify(locker, options, order) {
    const app = Fastify();
    app.post('/', { preHandler: forFastify.idempotent(locker, options) }, async (request, reply) =>
      reply.code(201).send(await order(request.idempotency)),
    );
    await app.ready();
    return app.routing;
  },

  Hono(locker, options, order) {
    const app = new Hono().post('/', forHono.idempotent(locker, options), async (c) =>
      c.json(await order(c.get('idempotency')), 201),
    );
    // This is Hono's own error handler, without its logging.
    app.onError((error, c) => ('getResponse' in error ? error.getResponse() : c.text('', 500)));
    return getRequestListener(app.fetch);
  },

  'a fetch handler'(locker, options, order) {
    const handler = forFetch.idempotent(locker, options, async (request) =>
      Response.json(await order(forFetch.idempotencyOf(request)), { status: 201 }),
    );
    // What a fetch handler throws passes through, so the application gives it a status.
    const errorHandler = (error: unknown) =>
      new Response(null, { status: isLockError(error) ? error.status : 500 });
    return getRequestListener(handler, { errorHandler });
  },
};
