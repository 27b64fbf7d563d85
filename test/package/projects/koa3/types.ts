// Compiled, never run.
import Router, { type RouterContext, type RouterMiddleware } from '@koa/router';
import { Cluster, Redis } from 'ioredis';
import Koa, { type Context, type Next } from 'koa';
import { createLocker, LockAction, type Lock, type LockError } from 'reqlock';
import { idempotent, lockAction, lockRoutes } from 'reqlock/koa';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type, which `any` has not. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [Actual]): void;
};

const locker = createLocker({ redis: new Redis(), sysCode: 'shop' });
createLocker({ redis: new Cluster([]) });

// Inline functions get their parameters inferred.
new Router().post(
  '/orders/:id',
  lockAction(locker, {
    key: (ctx) => {
      typeOf(ctx.path).is<string>();
      return `order:${ctx.params.id}`;
    },
    permits: (ctx) => Number(typeOf(ctx.path).is<string>()),
    fallback: (ctx, next, error) => {
      typeOf(ctx.status).is<number>();
      typeOf(next).is<Next>();
      typeOf(error).is<LockError>();
    },
  }),
  (ctx) => {
    typeOf(ctx.state.lock).is<Lock | undefined>();
    typeOf(ctx.params).is<Record<string, string>>();
  },
);
new Router().post('/orders', idempotent(locker, { scope: (ctx) => ctx.path }), (ctx) => {
  typeOf(ctx.state.idempotency?.key).is<string | undefined>();
});
new Koa().use(
  lockRoutes(locker, [{ path: '/', key: (ctx) => `${typeOf(ctx.path).is<string>()}` }]),
);

// An application's own state and context.
interface State {
  user: { id: number };
  lock?: Lock;
}
interface Custom {
  tenant: string;
}
declare const typed: RouterMiddleware<State, Custom>;
declare const bare: (ctx: Context) => void;
const router = new Router<State, Custom>();
router.get('/a/:id', lockAction(locker, { key: 'a:<params.id>' }), typed);
router.get('/b/:id', lockAction(locker, { key: 'b:<params.id>' }, typed));
router.get('/c/:id', lockAction(locker, { fallback: typed }), typed);
router.get('/d', lockAction(locker, { key: (ctx: RouterContext<State, Custom>) => ctx.tenant }));
router.get(
  '/e',
  // TypeScript carries no type from a generic router into a nested call's inline function.
  lockAction<State, Custom>(locker, { key: (ctx) => `${typeOf(ctx.state.user.id).is<number>()}` }),
  (ctx) => typeOf(ctx.state.user.id).is<number>(),
);
new Router().get(
  '/f',
  lockAction(locker, { key: (ctx: Context) => ctx.path, fallback: bare }),
  bare,
);
new Koa().use(lockAction(locker, {}, (ctx) => typeOf(ctx.state.lock).is<Lock | undefined>()));
const standalone = lockAction(locker, { key: (ctx) => `${typeOf(ctx.path).is<string>()}` });
new Router().use(standalone).get('/', standalone, bare);
router.get('/', standalone, typed);
new Koa().use(standalone) satisfies Koa;
standalone satisfies Koa.Middleware;
new Router().get('/g', lockAction(locker, {}, bare));
new Koa<State, Custom>()
  .use(lockAction(locker))
  .use(lockRoutes(locker, [{ path: '/', key: 'user:<user.id>' }]))
  .use(
    lockRoutes<State, Custom>(locker, [
      { path: '/', key: (ctx) => `${typeOf(ctx.tenant).is<string>()}` },
    ]),
  )
  .use(router.routes())
  .use((ctx) => typeOf(ctx.state.user.id).is<number>());

// The manual API and the standard decorator keep their results' types.
typeOf(await locker.withLock('a', async (lock) => lock.keys.length)).is<number>();
typeOf(await locker.tryLock('a')).is<Lock | null>();
class Orders {
  readonly #locker = locker;

  @LockAction((self: Orders) => self.#locker, { key: (order: { id: number }) => order.id })
  async update(order: { id: number }) {
    return order.id;
  }

  @LockAction(locker, { key: 'exports', permits: (plan: { seats: number }) => plan.seats })
  async export(plan: { seats: number }) {
    return plan.seats;
  }

  // @ts-expect-error -- Its callers would not expect a promise.
  @LockAction(locker)
  count() {
    return 1;
  }
}
typeOf(await new Orders().update({ id: 1 })).is<number>();

// @ts-expect-error -- It is timeOut.
lockAction(locker, { key: 'a', timeout: 1 });
// @ts-expect-error -- It gives a number.
lockAction(locker, { permits: () => 'all' });
// @ts-expect-error -- It is key.
LockAction(locker, { value: 'a' });
// @ts-expect-error -- It is 'seconds'.
await locker.lock('a', { timeOut: 1, timeUnit: 'SECONDS' });
