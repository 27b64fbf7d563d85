import { expect } from 'chai';
import express, { type RequestHandler } from 'express';
import Koa from 'koa';
import { idempotent, lockAction } from '../../src/adapters/express/index.js';
import * as koa from '../../src/adapters/koa/index.js';
import { runBlock } from './page.js';
import { recipe, useApps } from './support.js';

const done: RequestHandler = (_req, res) => void res.json({ done: true });

describe('the recipes for answers', () => {
  const { newLocker, serve, serveRecipe } = useApps();

  describe('an error body of your own', () => {
    const defaults = { forwardErrors: true, errorMsg: 'Busy.' };
    const envelope = { code: 429, msg: 'Busy.', data: null };

    async function shop() {
      const locker = newLocker({ defaults });
      const lock = lockAction(locker, { key: 'order:<query.id>' });
      const app = express()
        .set('env', 'test')
        .post('/orders', lock, done)
        .post('/once', idempotent(locker, { scope: 'all', fingerprint: false }), lock, done)
        .post('/mistake', () => locker.lock('a', { timeOut: -2 }))
        .post('/declined', lockAction(locker, { cooldown: 60_000 }), async (_req, res) => {
          await res.locals.lock!.unlock();
          res.json({ code: 402 });
        });
      const { client } = await serveRecipe(recipe('Your own error body'), locker, {}, app);
      return { client, held: await locker.lock('order:1') };
    }

    it('is problem+json', async () => {
      const { client } = await shop();
      await client
        .post('/orders?id=1')
        .expect('Content-Type', /^application\/problem\+json/)
        .expect('Retry-After', '1')
        .expect(429, {
          title: 'Too Many Requests',
          status: 429,
          detail: 'Busy.',
          code: 'LOCK_BUSY',
        });
      const { body } = await client.post('/orders').expect(400);
      expect(body).to.include({ title: 'Bad Request', code: 'LOCK_KEY_INVALID' });
      await client.post('/mistake').expect(500).expect('Content-Type', /html/);
    });

    it('is not kept by idempotent', async () => {
      const { client, held } = await shop();
      const send = () => client.post('/once?id=1').set('Idempotency-Key', 'a');
      await send()
        .expect(429)
        .expect('Content-Type', /problem/);
      await held.unlock();
      await send().expect(200, { done: true });
    });

    it('starts no cooldown for a failure with status 200 after an unlock', async () => {
      const { client } = await shop();
      await client.post('/declined').expect(200, { code: 402 });
      await client.post('/declined').expect(200, { code: 402 });
    });

    it('is an envelope with status 200 on Koa', async () => {
      const locker = newLocker({ defaults });
      const app = new Koa();
      await runBlock(recipe('Your own error body', 1), { app });
      app.use(koa.lockAction(locker, { key: 'order:<query.id>' })).use((ctx) => ctx.throw(403));
      const client = await serve(app.callback());
      await locker.lock('order:1');
      await client.post('/?id=1').expect(200, envelope);
      await client.post('/?id=2').expect(403);
    });
  });

  it("say that a key is busy in the client's language", async () => {
    const locker = newLocker();
    const { client } = await serveRecipe(recipe('Messages by'), locker, { update: done });
    await locker.lock('order:1');
    const starts = {
      'zh-CN,zh;q=0.9,en;q=0.8': '操作',
      'zh-TW': '操作',
      'en-GB': 'Please',
      fr: 'Please',
      '': 'Please',
    };
    for (const [language, start] of Object.entries(starts)) {
      const { body } = await client.post('/orders/1').set('Accept-Language', language).expect(429);
      expect(body.errorMsg, language).to.match(new RegExp(`^${start}`));
    }
  });
});
