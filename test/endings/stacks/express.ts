import { pipeline, Readable } from 'node:stream';
import compression from 'compression';
import timeout from 'connect-timeout';
import type express5 from 'express';
import type { NextFunction, Request, RequestHandler, Response } from 'express';
import session, { MemoryStore } from 'express-session';
import { createProxyMiddleware } from 'http-proxy-middleware';
import * as reqlock from '../../../src/adapters/express/index.js';
import type { Cell } from '../axes.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { fedBy, PATH, withTimerAt, wrap, type Plan, type Responder, type Stack } from './stack.js';

const attemptOf = (req: Request) => req.get('x-attempt')!;

function slowSession(plan: Plan): RequestHandler[] {
  const store = new MemoryStore();
  store.set = (_id, { attempt }, saved) => {
    setTimeout(async () => {
      if (attempt === '1') plan.work.heldAtSave.push(await plan.isHeld().catch(() => true));
      saved();
    }, 10);
  };
  return [
    session({ store, secret: 'test', resave: false, saveUninitialized: false, genid: attemptOf }),
    (req, _res, next) => (Object.assign(req.session, { attempt: attemptOf(req) }), next()),
  ];
}

const setHeaders: RequestHandler = (req, res, next) => {
  const { writeHead } = res.set('x-early', attemptOf(req));
  res.writeHead = (...args) => writeHead.apply(res.set('x-late', attemptOf(req)), args as never);
  next();
};

export function expressNeighbours(kind: Cell['before'], plan: Plan): RequestHandler[] {
  if (kind === 'compression') return [compression()];
  if (kind === 'session') return slowSession(plan);
  if (kind === 'header') return [setHeaders];
  if (kind !== 'timeout') return [];
  const limit = timeout('1s');
  return [
    (req, res, next) =>
      attemptOf(req) === '1'
        ? withTimerAt(plan.work.timedOut.come, () => limit(req, res, next))
        : next(),
  ];
}

function responder(req: Request, res: Response, next: NextFunction): Responder {
  const head = () => res.status(STATUS).set(OWN_HEADERS);
  return {
    lock: res.locals.lock,
    header: (name) => req.get(name),
    upload: () => req,
    json: (value) => void head().json(value),
    noContent: () => void head().sendStatus(204),
    oneChunk: (text) => void Readable.from([text]).pipe(head()),
    stream: (chunks) => void pipeline(chunks, head(), () => {}),
    push: (job) => void fedBy(job).pipe(head()),
    proxy(target) {
      // The body has been read.
      const proxyReq = (outgoing) =>
        outgoing.headersSent || outgoing.setHeader('content-length', 0);
      return createProxyMiddleware({ target, on: { proxyReq } })(req, res, next);
    },
    send: (value) => void head().json(value),
    raw: () => res,
    sent: undefined,
    writesAtOnce: true,
  };
}

export function expressStack(express: typeof express5): Stack {
  return (plan) => {
    const { cell, guards, locker } = plan;
    // Error pages then show no stack, in which reqlock's frames would differ.
    const app = express().set('env', 'production');
    const run = (...args: Parameters<RequestHandler>) => plan.handle(responder(...args));
    let handler: RequestHandler = async (req, res, next) => await run(req, res, next);
    // Express 4 leaves it to the handler to pass on its rejection.
    if (cell.stack === 'express4') handler = (req, res, next) => run(req, res, next).catch(next);
    if (cell.handler === 'callback')
      handler = (req, res, next) => void run(req, res, next).catch(next);
    if (cell.after === 'wrapper') handler = wrap(handler);

    const outside = cell.before === 'wrapper' ? wrap : (inner: RequestHandler) => inner;
    const after = expressNeighbours(cell.after, plan);
    app.use([...expressNeighbours(cell.before, plan), express.json()]);
    if (cell.mount === 'wrapper') {
      for (const { name, options } of guards.toReversed())
        handler = reqlock[name](locker, options, handler);
      return app.post(PATH, outside(handler));
    }
    const middleware = guards.map(({ name, options }) =>
      outside(
        cell.mount === 'table' && name === 'lockAction'
          ? reqlock.lockRoutes(locker, [{ path: PATH, ...options }])
          : reqlock[name](locker, options),
      ),
    );
    if (cell.mount === 'middleware') return app.post(PATH, middleware, after, handler);
    for (const each of [...middleware, ...after]) app.use(each);
    return app.post(PATH, handler);
  };
}
