import { once } from 'node:events';
import http2 from 'node:http2';
import { connect, type AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import cors from '@koa/cors';
import { expect } from 'chai';
import type { Context, Next } from 'koa';
import compress from 'koa-compress';
import { onEachFramework, type Suite } from '../http/support/site.js';
import { gate } from '../support/wait.js';
import { behindCompression, behindCors } from './middleware.js';
import { createOrder, expectReplayOf, idempotent, post, RAW_POST } from './support.js';
import { serveOrders, untilRecorded, verdicts } from './support.js';

type Responses = Record<string, [(ctx: Context) => unknown, number, string]>;

/** For each of Koa's ways to answer: the handler, the status, and a part of the body. */
const RESPONSES: Responses = {
  text: [(ctx) => (ctx.body = '<p>é</p>'), 200, '<p>é</p>'],
  buffer: [(ctx) => (ctx.body = Buffer.of(0x61, 0xff)), 200, 'a\ufffd'],
  redirect: [(ctx) => ctx.redirect('/orders/1'), 302, '/orders/1'],
  empty: [(ctx) => (ctx.body = null), 204, ''],
  'status-only': [(ctx) => (ctx.status = 202), 202, 'Accepted'],
  untouched: [() => {}, 404, 'Not Found'],
  thrown: [() => JSON.parse(''), 500, 'Internal Server Error'],
  exposed: [(ctx) => ctx.throw(402, 'No credit', { headers: { Link: '<pay>' } }), 402, 'No credit'],
};
const FROM_KOA_3: Responses = {
  blob: [(ctx) => (ctx.body = new Blob(['blob'])), 200, 'blob'],
  'web-stream': [(ctx) => (ctx.body = new Blob(['web']).stream()), 200, 'web'],
};

const suite: Suite = (newSite, { handle, major }) => {
  it("replays each of Koa's ways to answer", async () => {
    const site = newSite();
    const responses = { ...RESPONSES, ...(major >= 3 && FROM_KOA_3) };
    site.serve(idempotent(site), (ctx: Context) => responses[String(ctx.query.kind)]![0](ctx));
    for (const [key, [, status, part]] of Object.entries(responses)) {
      const attempt = { key, path: `/?kind=${key}` };
      const first = await post(site, attempt);
      expect(first.status, key).to.equal(status);
      expect(first.text, key).to.include(part);
      expectReplayOf(first, await post(site, attempt));
    }
    expect(site.app.errors).to.have.length(2);
  });

  behindCompression(newSite, () => compress());
  behindCors(newSite, () =>
    cors({ origin: (ctx: Context) => ctx.get('origin'), exposeHeaders: 'Idempotent-Replayed' }),
  );

  it('replays what earlier middleware made of a body or an error, and does not wrap it twice', async () => {
    const site = newSite();
    const envelope = async (ctx: Context, next: Next) => {
      try {
        await next();
        if (!ctx.body) ctx.throw(404);
        Object.assign(ctx, { status: 200, body: { data: ctx.body } });
      } catch (error) {
        Object.assign(ctx, { status: 502, body: { error: (error as Error).message } });
      }
    };
    site.serve(envelope, idempotent(site), (ctx: Context) => {
      if (ctx.query.fails) throw new Error('broken');
      ctx.body = { id: 1 };
    });
    const bodies = { '/': '{"data":{"id":1}}', '/?fails=1': '{"error":"broken"}' };
    for (const [path, body] of Object.entries(bodies)) {
      const first = await post(site, { key: path, path });
      expect(first.text).to.equal(body);
      expectReplayOf(first, await post(site, { key: path, path }));
    }
  });

  it('shows earlier middleware a status and a body, and lets it set its own cookie', async () => {
    const site = newSite();
    let requests = 0;
    const afterwards = async (ctx: Context, next: Next) => {
      await next();
      if (!ctx.body) ctx.throw(404);
      ctx.cookies.set('seen', `${++requests}-${ctx.status}`);
    };
    site.serve(afterwards, idempotent(site), handle(createOrder(site)));
    const [first, retry] = [await post(site), await post(site)];
    expectReplayOf(first, retry);
    expect(retry.headers['set-cookie']).to.eql(['seen=2-201; path=/; httponly']);
  });

  it('lets earlier middleware read the fields of a replay, and refuse its caller', async () => {
    const site = newSite();
    const outer = async (ctx: Context, next: Next) => {
      await next();
      if (ctx.get('x-stranger')) Object.assign(ctx, { status: 403, body: 'No' });
      else ctx.body = { ids: (ctx.body as { ids: number[] }).ids.slice() };
    };
    site.serve(outer, idempotent(site), (ctx: Context) => (ctx.body = { ids: [7] }));
    expectReplayOf(await post(site), await post(site));
    const refused = await post(site, { headers: { 'x-stranger': 'yes' } });
    expect(refused).to.include({ status: 403, text: 'No', replayed: false });
  });

  it('gives earlier middleware the text of a replay', async () => {
    const site = newSite();
    const outer = async (ctx: Context, next: Next) => {
      await next();
      ctx.body = (ctx.body as string).replace('tea', 'green tea');
    };
    site.serve(outer, idempotent(site), (ctx: Context) => (ctx.body = '<p>tea</p>'));
    expectReplayOf(await post(site), await post(site));
  });

  it('replays the headers that a handler flushes before its stream', async () => {
    const site = newSite();
    site.serve(idempotent(site), (ctx: Context) => {
      ctx.set('x-order', '7');
      ctx.body = new PassThrough().end('made');
      ctx.flushHeaders();
    });
    await post(site);
    expect((await post(site)).headers).to.include({
      'idempotent-replayed': 'true',
      'x-order': '7',
    });
  });

  it("replays what a handler's callback sets once all middleware has returned", async () => {
    const site = newSite();
    site.serve(idempotent(site), (ctx: Context) => {
      ctx.respond = false;
      setImmediate(() => (ctx.set('x-order', '7'), ctx.res.writeHead(201).end()));
    });
    // In an application's first request, nothing shows that middleware has returned.
    await post(site, { key: 'first' });
    await post(site);
    expect((await post(site)).headers).to.include({
      'idempotent-replayed': 'true',
      'x-order': '7',
    });
  });

  it('replays over HTTP/2', async () => {
    const site = serveOrders(newSite());
    const server = http2.createServer((await site.app.listener()) as never);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const session = http2.connect(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    const ask = async () => {
      const request = { ':method': 'POST', 'idempotency-key': 'k' };
      const stream = session.request({ ...request, 'content-type': 'application/json' });
      const [headers] = await once(stream.end('{"sku":"a"}'), 'response');
      return [headers[':status'], headers['idempotent-replayed'], await text(stream)];
    };
    try {
      expect(await ask()).to.eql([201, undefined, '{"id":1}']);
      expect(await ask()).to.eql([201, 'true', '{"id":1}']);
    } finally {
      session.destroy();
      server.close();
    }
  });

  it('keeps the response if the connection is reset while earlier middleware finishes', async () => {
    const site = newSite();
    const returned = gate();
    const slow = async (ctx: Context, next: Next) => {
      await next();
      returned.open();
      await once(ctx.res, 'close');
    };
    site.app.use((ctx: Context, next: Next) => (ctx.get('x-retry') ? next() : slow(ctx, next)));
    site.serve(idempotent(site), handle(createOrder(site)));
    const socket = connect(await site.port(), '127.0.0.1');
    socket.write(RAW_POST);
    await returned.opened;
    socket.resetAndDestroy();
    await untilRecorded(site);
    expect(await verdicts(site, { headers: { 'x-retry': '1' } })).to.eql(['replayed 201']);
  });
};

onEachFramework("idempotent among Koa's own parts", suite, 'koa');
