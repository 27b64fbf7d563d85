import { bodyParser } from '@koa/bodyparser';
import KoaRouter from '@koa/router';
import Koa3, { type Context, type Next } from 'koa';
import koaMount from 'koa-mount';
import Koa2 from 'koa2';
import * as forKoa from '../../../src/adapters/koa/index.js';
import type { App, Call, Framework, Routes } from './framework.js';

function koaCall(ctx: Context, next: Next): Call {
  return {
    req: ctx.req,
    res: ctx.res,
    params: { ...ctx.params },
    query: ctx.query,
    state: ctx.state,
    lock: ctx.state.lock!,
    setUser: (user) => (ctx.state.user = user),
    reply: (body = {}, status = 200) => void Object.assign(ctx, { status, body }),
    stream: (source) => (ctx.body = source),
    raw: () => Object.assign(ctx, { respond: false, status: 200 }).res,
    next,
  };
}

function koaFramework(major: number, Koa: typeof Koa3): Framework {
  const appOf = (app: Koa3, errors: unknown[]): App => {
    const addRouter = (prefix: string, build: (routes: Routes) => void) => {
      const router = new KoaRouter({ prefix });
      build({
        use: (...middleware) => router.use(...(middleware as never[])),
        route: (method, path, ...middleware) => router[method](path, ...(middleware as never[])),
      });
      app.use(router.routes());
    };
    return {
      errors,
      use: (...middleware) => middleware.forEach((each) => app.use(each as never)),
      route: (...route) => addRouter('', (routes) => routes.route(...route)),
      router: addRouter,
      mount(prefix, build) {
        const inner = new Koa();
        build(appOf(inner, errors));
        app.use(koaMount(prefix, inner));
      },
      listener: () => app.on('error', (error) => errors.push(error)).callback(),
    };
  };
  const bare: Framework['bare'] = (handler) => (ctx, next) => handler(koaCall(ctx, next));
  return {
    name: `Koa ${major}`,
    family: 'koa',
    major,
    createApp: () => appOf(new Koa(), []),
    adapter: forKoa as Framework['adapter'],
    json: () => bodyParser(),
    bare,
    handle: bare,
    fallback: (handler) => (ctx, next, error) => handler(koaCall(ctx, next), error),
  };
}

export const koaFrameworks = [koaFramework(2, Koa2), koaFramework(3, Koa3)];
