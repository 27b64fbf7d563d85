// Compiled, never run.
import express from 'express';
import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { createLocker, isLockError, type Lock, type LockError } from 'reqlock';
import { idempotent, lockAction, lockRoutes, type LockRoute } from 'reqlock/express';
import { instrument } from 'reqlock/opentelemetry';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type, which `any` has not. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [Actual]): void;
};

const locker = createLocker({ redis: process.env.REDIS_URL, sysCode: 'shop' });
const app = express();
typeOf(instrument(locker)).is<() => void>();

// Inline functions get their parameters inferred, and later handlers keep the route's.
app.post(
  '/orders/:id',
  express.json(),
  lockAction(locker, {
    key: (req) => {
      typeOf(req.method).is<string>();
      return `order:${req.params.id}`;
    },
    skip: (req) => typeOf(req.path).is<string>() === undefined,
    permits: (req) => Number(typeOf(req.path).is<string>()),
    errorMsg: (req) => `${typeOf(req.path).is<string>()}`,
    fallback: (req, res, next, error) => {
      typeOf(req.path).is<string>();
      typeOf(res).is<Response>();
      typeOf(next).is<NextFunction>();
      typeOf(error).is<LockError>();
      return res.status(202).json({ queued: true });
    },
  }),
  (req, res) => {
    typeOf(res.locals.lock).is<Lock | undefined>();
    res.end();
  },
);
app.get('/orders/:id', lockAction(locker, { key: 'order:<params.id>' }), (req, res) => {
  typeOf(req.params.id).is<string>();
  // @ts-expect-error -- The route has no such parameter.
  res.json(req.params.other);
});

app.post('/orders', idempotent(locker, { scope: (req) => req.path }), (req, res) => {
  typeOf(res.locals.idempotency?.key).is<string | undefined>();
});

// The wrapper form.
app.put(
  '/orders/:id',
  lockAction(locker, { key: 'order:<params.id>' }, async (req, res) => {
    typeOf(req.path).is<string>();
    typeOf(res.locals.lock).is<Lock | undefined>();
    res.json(req.params.id);
  }),
);

// Handlers and key functions with types of their own.
type Update = Request<{ id: string }, { ok: boolean }, { count: number }, { page: number }>;
declare const update: (req: Update, res: Response<{ ok: boolean }>) => Promise<void>;
declare const plain: RequestHandler;
declare const bare: (req: Request, res: Response) => void;
declare const withLocals: (req: Request, res: Response<string, { tenant: string }>) => void;
app.patch('/typed/:id', lockAction(locker, { key: 'order:<params.id>' }), update);
app.patch('/typed/:id', lockAction(locker, { key: 'order:<params.id>' }, update));
app.patch('/typed/:id', lockAction(locker, { key: (req: Update) => req.body.count }), update);
app.patch('/plain/:id', lockAction(locker, { fallback: plain }), plain);
app.patch('/plain/:id', lockAction(locker, {}, plain));
app.patch('/bare', lockAction(locker, { key: (req: Request) => req.path, fallback: bare }), bare);
app.patch('/locals', lockAction(locker), withLocals);
app.patch('/locals', lockAction(locker, {}, withLocals));
express
  .Router()
  .use(lockAction(locker))
  .get('/', [lockAction(locker), plain]);

const routes: LockRoute[] = [{ path: '/bare', key: (req: Request) => req.path, fallback: bare }];
app.use(lockRoutes(locker, routes, { timeOut: 1, timeUnit: 'seconds' }));
app.use(
  lockRoutes(locker, [
    {
      method: ['POST', 'PUT'],
      path: '/orders/:id',
      key: (req) => `${typeOf(req.path).is<string>()}`,
      fallback: (req, res) => typeOf(res).is<Response>(),
    },
  ]),
);
app.use((error: unknown, req: Request, res: Response, next: NextFunction) =>
  isLockError(error) ? res.sendStatus(error.status) : next(error),
);

// @ts-expect-error -- It is timeOut.
lockAction(locker, { key: 'a', timeout: 1 });
// @ts-expect-error -- It gives a number.
lockAction(locker, { permits: () => 'all' });
// @ts-expect-error -- It is fallback.
lockRoutes(locker, [{ path: '/', fallbackMethod: plain }]);
// @ts-expect-error -- Only the manual API takes a signal.
lockAction(locker, { signal: AbortSignal.abort() });
// @ts-expect-error -- It is sysCode.
createLocker({ store: 'memory', syscode: 'shop' });
// @ts-expect-error -- An event is an object.
locker.on('acquired', (event: string) => event);
