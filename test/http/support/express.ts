import express5, { type NextFunction, type Request, type Response } from 'express';
import express4 from 'express4';
import * as forExpress from '../../../src/adapters/express/index.js';
import type { App, Call, Framework, Routes } from './framework.js';

function expressCall(req: Request, res: Response, next: NextFunction): Call {
  return {
    req,
    res,
    params: req.params,
    query: req.query,
    state: res.locals,
    lock: res.locals.lock!,
    setUser: (user) => Object.assign(req, { user }),
    reply: (body = {}, status = 200) => void res.status(status).json(body),
    stream: (source) => source.pipe(res),
    raw: () => res,
    next,
  };
}

function expressFramework(major: number, express: typeof express5): Framework {
  const routesOf = (router: express5.IRouter): Routes => ({
    use: (...middleware) => router.use(...(middleware as never[])),
    route: (method, path, ...middleware) => router[method](path, ...(middleware as never[])),
  });
  const createApp = (errors: unknown[] = []): App => {
    const app = express().set('env', 'test');
    return {
      ...routesOf(app),
      errors,
      router(prefix, build) {
        const router = express.Router({ mergeParams: true });
        build(routesOf(router));
        app.use(prefix, router);
      },
      mount(prefix, build) {
        const inner = createApp(errors);
        build(inner);
        app.use(prefix, inner.listener());
      },
      listener: () =>
        app.use((error: unknown, _req: Request, _res: Response, next: NextFunction) => {
          errors.push(error);
          next(error);
        }),
    };
  };
  return {
    name: `Express ${major}`,
    family: 'express',
    lacks: ['HTTP/2 in the shared suite'],
    major,
    createApp,
    adapter: forExpress as Framework['adapter'],
    json: () => express.json(),
    bare: (handler) => (req, res, next) => handler(expressCall(req, res, next)),
    handle: (handler) => (req, res, next) =>
      void Promise.resolve(handler(expressCall(req, res, next))).catch(next),
    fallback: (handler) => (req, res, next, error) => handler(expressCall(req, res, next), error),
  };
}

export const expressFrameworks = [expressFramework(4, express4), expressFramework(5, express5)];
