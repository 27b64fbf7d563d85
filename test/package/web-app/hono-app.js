import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { HTTPException } from 'hono/http-exception';
import { stream } from 'hono/streaming';
import * as reqlock from 'reqlock/hono';
import { answer, reach } from './answers.js';
import { guardsOf, locker } from './guards.js';

const OWN_ANSWERS = {
  helper: (c) => c.json({ id: 7 }, 201),
  declined() {
    throw new HTTPException(402, { message: 'Declined' });
  },
  job: (c) =>
    stream(c, async (out) => {
      await out.write('first,');
      await reach(c.req.raw, 'middle');
      await out.write('last');
    }),
};

async function handler(c) {
  const kind = c.req.param('kind');
  if (!OWN_ANSWERS[kind]) return await answer(c.req.raw, kind);
  await reach(c.req.raw, 'start');
  return OWN_ANSWERS[kind](c);
}

/** Serves /hono/<guard>/<kind of answer>. */
export const honoApp = new Hono().basePath('/hono');

reqlock.lockRoutes(honoApp, locker, [{ path: '/hono/table/:kind', key: '<headers.x-id>' }]);
honoApp.post('/table/:kind', handler);
honoApp.post('/cors/:kind', cors(), reqlock.idempotent(locker, { scope: 'shop' }), handler);
for (const [name, guard] of guardsOf(reqlock)) honoApp.all(`/${name}/:kind`, guard(handler));
