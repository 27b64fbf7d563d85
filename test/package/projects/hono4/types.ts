// Compiled, never run.
import { Hono, type Context } from 'hono';
import { hc, type InferResponseType } from 'hono/client';
import { validator } from 'hono/validator';
import { createLocker, type Lock, type LockError } from 'reqlock';
import { idempotent, lockAction, lockRoutes } from 'reqlock/hono';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type, which `any` has not. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [Actual]): string;
};

type Env = { Variables: { user: { id: number } } };
const locker = createLocker({ store: 'memory' });
const validOrder = validator('json', (value: { amount: number }) => value);
const shared = lockAction(locker, { key: (c) => typeOf(c.req.path).is<string>() });
declare function whenBusy(c: Context<Env>): Response;

export const app = new Hono<Env>()
  .use(idempotent(locker, { scope: (c: Context<Env>) => typeOf(c.var.user.id).is<number>() }))
  // The handler after the lock keeps its variables, its parameters and its validated input.
  .post('/orders/:id', validOrder, lockAction(locker, { key: 'order:<params.id>' }), (c) => {
    typeOf(c.get('lock')).is<Lock | undefined>();
    typeOf(c.get('idempotency')?.key).is<string | undefined>();
    typeOf(c.var.user.id).is<number>();
    typeOf(c.req.param('id')).is<string>();
    return c.json({ paid: c.req.valid('json').amount }, 201);
  })
  .post('/shared/:id', shared, idempotent(locker, { scope: 's' }), validOrder, (c) => {
    typeOf(c.var.user.id).is<number>();
    typeOf(c.req.param('id')).is<string>();
    return c.json({ paid: c.req.valid('json').amount }, 201);
  })
  // TypeScript carries no type from Hono's generic methods into a nested call's inline function.
  .post(
    '/inline/:id',
    lockAction<Context<Env, '/inline/:id'>>(locker, {
      key: (c) => typeOf(c.var.user.id).is<number>() + c.req.param('id'),
      permits: (c) => typeOf(c.var.user.id).is<number>().length,
      fallback: (c, next, error) => (typeOf(error).is<LockError>() ? c.text('Later', 202) : next()),
    }),
    (c) => c.json({ id: c.req.param('id') }),
  )
  .post('/validated', validOrder, lockAction(locker, { key: (c) => c.get('user').id }), (c) =>
    c.json({ paid: c.req.valid('json').amount }),
  )
  .post('/declared', lockAction(locker, { fallback: whenBusy }), (c) => c.json(c.var.user))
  .post(
    '/wrapped/:id',
    lockAction(locker, {}, (c: Context<Env>) =>
      c.json({ user: c.var.user.id, id: c.req.param('id') }),
    ),
  );
lockRoutes<Context<Env>>(app, locker, [
  { path: '/', key: (c) => typeOf(c.get('user').id).is<number>() },
]);
lockRoutes(new Hono().basePath('/api'), locker, [{ path: '/', key: (c) => c.req.path }]);
new Hono().use(shared).get('/', lockAction(locker), (c) => c.text('ok'));

// The RPC client sees the routes as it would without their locks.
const client = hc<typeof app>('http://localhost');
const { $post } = client.orders[':id'];
await $post({ param: { id: '1' }, json: { amount: 1 } });
// @ts-expect-error -- The amount is a number.
await $post({ param: { id: '1' }, json: { amount: 'all' } });
declare const paid: InferResponseType<typeof $post>;
declare const alsoPaid: InferResponseType<(typeof client.shared)[':id']['$post']>;
declare const inline: InferResponseType<(typeof client.inline)[':id']['$post']>;
declare const wrapped: InferResponseType<(typeof client.wrapped)[':id']['$post']>;
typeOf(paid).is<{ paid: number }>();
typeOf(alsoPaid).is<{ paid: number }>();
typeOf(inline).is<{ id: string }>();
typeOf(wrapped.user).is<number>();

// @ts-expect-error -- It is timeOut.
lockAction(locker, { timeout: 1 });
// @ts-expect-error -- It gives a number.
lockAction(locker, { permits: () => 'all' });
// @ts-expect-error -- A table mounts itself.
app.use(lockRoutes(locker, []));
// @ts-expect-error -- A fallback returns a Response.
lockAction(locker, { fallback: () => ({ queued: true }) });
