import { Readable } from 'node:stream';
import { bodyParser } from '@koa/bodyparser';
import Router from '@koa/router';
import type Koa3 from 'koa';
import type { Context, Middleware } from 'koa';
import compress from 'koa-compress';
import * as reqlock from '../../../src/adapters/koa/index.js';
import type { Cell } from '../axes.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { askUpstream, fedBy, PATH, wrap, type Plan, type Responder, type Stack } from './stack.js';

function neighbours(kind: Cell['before'], { work }: Plan): Middleware[] {
  const all: Partial<Record<Cell['before'], Middleware>> = {
    compression: compress(),
    async session(ctx, next) {
      await next();
      if (!ctx.headerSent) ctx.cookies.set('session', ctx.get('x-attempt'));
    },
    timeout(ctx, next) {
      if (ctx.get('x-attempt') !== '1') return next();
      return Promise.race([next(), work.timedOut.come.then(() => ctx.throw(503))]);
    },
    async header(ctx, next) {
      ctx.set('x-early', ctx.get('x-attempt'));
      await next();
      ctx.set('x-late', ctx.get('x-attempt'));
    },
  };
  return all[kind] ? [all[kind]] : [];
}

function responder(ctx: Context): Responder {
  function answer(body: unknown, status = STATUS) {
    ctx.set(OWN_HEADERS);
    Object.assign(ctx, { status, body });
  }
  const raw = () => Object.assign(ctx, { respond: false }).res;
  return {
    lock: ctx.state.lock,
    header: (name) => ctx.get(name),
    upload: () => ctx.req,
    json: answer,
    noContent: () => answer(null, 204),
    oneChunk: (text) => answer(Readable.from([text])),
    stream: (chunks) => answer(Readable.from(chunks)),
    push: (job) => answer(fedBy(job)),
    proxy: async (url) => answer(await askUpstream(url)),
    send: (value) => void raw().writeHead(STATUS, OWN_HEADERS).end(JSON.stringify(value)),
    raw,
    sent: undefined,
  };
}

export function koaStack(Koa: typeof Koa3): Stack {
  return (plan) => {
    const { cell, guards, locker } = plan;
    const [app, router] = [new Koa(), new Router()];
    let handler: Middleware = async (ctx) => await plan.handle(responder(ctx));
    if (cell.after === 'wrapper') handler = wrap(handler);

    const outside = cell.before === 'wrapper' ? wrap : (inner: Middleware) => inner;
    const after = neighbours(cell.after, plan);
    for (const each of [...neighbours(cell.before, plan), bodyParser()]) app.use(each);
    if (cell.mount === 'wrapper') {
      for (const { name, options } of guards.toReversed())
        handler = reqlock[name](locker, options, handler);
      return app.use(router.post(PATH, outside(handler)).routes()).callback();
    }
    const middleware = guards.map(({ name, options }) =>
      outside(
        cell.mount === 'table' && name === 'lockAction'
          ? reqlock.lockRoutes(locker, [{ path: PATH, ...options }])
          : reqlock[name](locker, options),
      ),
    );
    if (cell.mount === 'middleware') router.post(PATH, ...middleware, ...after, handler);
    else for (const each of [...middleware, ...after]) app.use(each);
    if (cell.mount === 'table') router.post(PATH, handler);
    return app.use(router.routes()).callback();
  };
}
