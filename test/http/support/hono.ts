import type { Readable } from 'node:stream';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { Hono, type Context, type Next } from 'hono';
import * as forHono from '../../../src/adapters/hono/index.js';
import type { App, Call, Framework, Handler, Native } from './framework.js';

type Ctx = Context<{ Bindings: HttpBindings; Variables: Record<string, unknown> }>;

function toWebStream(source: Readable) {
  const chunks = source[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel: () => void source.destroy(),
  });
}

/** The suite's handlers answer by a call, and Hono's by their result. */
async function run(handler: Handler, c: Ctx, next: Next) {
  let response: Response | undefined;
  let downstream: Promise<void> | undefined;
  const answer = (made: Response) => void (c.finalized ? (c.res = made) : (response = made));
  function keepRawAnswer() {
    if (call.res.writableEnded && !c.finalized) c.res = RESPONSE_ALREADY_SENT;
  }
  const call: Call = {
    req: c.env.incoming as Call['req'],
    res: c.env.outgoing as Call['res'],
    params: c.req.param(),
    query: c.req.query(),
    state: new Proxy({}, { set: (_, name: string, value) => (c.set(name, value), true) }),
    lock: c.get('lock')!,
    setUser: (user) => c.set('user', user),
    reply: (body = {}, status = 200) =>
      answer(status === 204 ? c.body(null, 204) : c.json(body as object, status as 200)),
    stream: (source) => answer(c.body(toWebStream(source))),
    raw() {
      response = RESPONSE_ALREADY_SENT;
      // Hono's server gives a type to every body that it sends, and so to a replay.
      if (!call.res.headersSent) call.res.setHeader('Content-Type', 'text/plain');
      return call.res;
    },
    next: () => (keepRawAnswer(), (downstream = next())),
  };
  try {
    await handler(call);
    await downstream;
  } finally {
    keepRawAnswer();
  }
  return call.res.headersSent ? RESPONSE_ALREADY_SENT : response;
}

/** Hono's table takes the application, so the suite's one is a function that `use` gives it to. */
const tables = new WeakSet<Native>();
const lockRoutes: Framework['adapter']['lockRoutes'] = (...args) => {
  // The suite expects a mistake in the rules to throw here.
  forHono.lockRoutes(new Hono(), ...args);
  const mount = (app: Hono) => forHono.lockRoutes(app, ...args);
  tables.add(mount);
  return mount;
};

function appOf(app: Hono, errors: unknown[]): App {
  const subApp = (prefix: string, build: (app: App) => void) => {
    const inner = new Hono();
    build(appOf(inner, errors));
    app.route(prefix, inner);
  };
  return {
    errors,
    use(...middleware) {
      for (const each of middleware) {
        if (tables.has(each)) each(app as never);
        else app.use(each as never);
      }
    },
    route: (method, path, ...middleware) => app[method](path, ...(middleware as [never])),
    router: subApp,
    mount: subApp,
    listener() {
      // This is Hono's own error handler, without its logging.
      app.onError((error, c) => {
        errors.push(error);
        if (c.env.outgoing.headersSent) return RESPONSE_ALREADY_SENT;
        return 'getResponse' in error ? error.getResponse() : c.text('Internal Server Error', 500);
      });
      return getRequestListener(app.fetch);
    },
  };
}

const bare: Framework['bare'] = (handler) => (c, next) => run(handler, c, next);

export const honoFramework: Framework = {
  name: 'Hono 4',
  family: 'hono',
  major: 4,
  lacks: [
    'routing after middleware',
    'the path syntax of Express',
    'a body parser to mount',
    'a body that it does not read itself',
  ],
  view: (c: Context) => ({ query: c.req.query(), params: c.req.param() }),
  createApp: () => appOf(new Hono(), []),
  adapter: { ...forHono, lockRoutes } as Framework['adapter'],
  json: () => async (c: Context, next: Next) => {
    if (c.req.header('content-type')?.includes('json')) await c.req.text();
    await next();
  },
  bare,
  handle: bare,
  fallback: (handler) => (c, next, error) => run((call) => handler(call, error), c, next),
};
