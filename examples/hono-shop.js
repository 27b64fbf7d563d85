// PORT=3000 REDIS_URL=redis://127.0.0.1:6379 node examples/hono-shop.js
import { randomUUID } from 'node:crypto';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { idempotent, lockAction, lockRoutes } from 'reqlock/hono';
import { locker, serve, work } from './runtime.js';

const app = new Hono();

/** A handler that works for a while, and says what it did under which lock. */
const doing = (done) => async (c) => {
  await work(c.req.query());
  return c.json({ done, keys: c.get('lock').keys });
};

// Per route: a duplicate gets 429.
app.post('/orders', lockAction(locker, { key: 'order:<body.queryCondition.id>' }), doing('order'));

// Globally, with route config: a second payment waits up to two seconds for its turn.
lockRoutes(app, locker, [
  { method: 'POST', path: '/orders/:id/pay', key: 'pay:<params.id|int>', timeOut: 2000 },
]);
app.post('/orders/:id/pay', doing('payment'));

// With a fallback, which answers in place of the 429.
const fallback = (c) => c.json({ queued: true }, 202);
app.get('/report', lockAction(locker, { key: 'report:<query.day>', fallback }), doing('report'));

// A retry with the same Idempotency-Key header gets the first response.
app.post('/purchases', idempotent(locker, { scope: 'shop' }), (c) =>
  c.json({ id: randomUUID() }, 201),
);

await serve('The Hono shop', getRequestListener(app.fetch));
