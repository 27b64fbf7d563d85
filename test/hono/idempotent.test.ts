import { once } from 'node:events';
import { gunzipSync } from 'node:zlib';
import { expect } from 'chai';
import { Hono, type Context, type MiddlewareHandler } from 'hono';
import { compress } from 'hono/compress';
import { setCookie } from 'hono/cookie';
import { cors } from 'hono/cors';
import { HTTPException } from 'hono/http-exception';
import { streamText } from 'hono/streaming';
import { idempotent, lockAction } from '../../src/adapters/hono/index.js';
import { rawRequest } from '../http/support/site.js';
import { expectReplayOf, post, untilRecorded, verdict } from '../idempotency/support.js';
import { gate, until } from '../support/wait.js';
import { openWebStream, useHono } from './support.js';

const scope = 'shop';
const LONG = 'x'.repeat(2000);
const RESPONSES: Record<string, (c: Context, run: number) => Response> = {
  json: (c, run) => c.json({ run }, 201, { location: `/orders/${run}` }),
  text: (c, run) => c.text(`订单 ${run}`),
  bytes: (c, run) => c.body(Uint8Array.of(0xff, run)),
  empty: (c) => c.body(null, 204),
  redirect: (c, run) => c.redirect(`/orders/${run}`, 303),
  stream: (c, run) =>
    streamText(c, async (out) => {
      await out.write('run ');
      await out.sleep(1);
      await out.write(String(run));
    }),
  exception(_c, run) {
    throw new HTTPException(402, { message: `run ${run}` });
  },
  error(_c, run) {
    throw new Error(`run ${run}`);
  },
};

describe('idempotent on Hono', () => {
  const newSite = useHono();

  function serveEveryKind(form = 'middleware') {
    const { app, site, locker } = newSite();
    let runs = 0;
    const handler = (c: Context) => RESPONSES[c.req.param('kind')!]!(c, ++runs);
    if (form === 'wrapper') app.post('/:kind', idempotent(locker, { scope }, handler));
    else app.post('/:kind', idempotent(locker, { scope }), lockAction(locker), handler);
    return { app, site };
  }

  for (const form of ['middleware', 'wrapper']) {
    it(`replays every kind of response, as ${form}`, async () => {
      const { site } = serveEveryKind(form);
      for (const key of Object.keys(RESPONSES)) {
        const attempt = { key, path: `/${key}`, body: { sku: 1 } };
        expectReplayOf(await post(site, attempt), await post(site, attempt));
      }
    });
  }

  it('replays every kind of response under app.request(), and refuses another body', async () => {
    const { app } = serveEveryKind();
    for (const kind of Object.keys(RESPONSES)) {
      const send = async (body = '{}') => {
        const headers = { 'idempotency-key': kind, 'content-type': 'application/json' };
        const answer = await app.request(`/${kind}`, { method: 'POST', headers, body });
        const [type, location] = ['content-type', 'location'].map((name) =>
          answer.headers.get(name),
        );
        const seen = { status: answer.status, type, location, bytes: await answer.arrayBuffer() };
        return { seen, replayed: answer.headers.get('idempotent-replayed') };
      };
      const first = await send();
      expect(await send(), kind).to.eql({ seen: first.seen, replayed: 'true' });
      expect([first.replayed, (await send('{"a":1}')).seen.status]).to.eql([null, 422]);
    }
  });

  it('lets earlier middleware wrap the replay, and add its own headers, once', async () => {
    const { app, site, locker } = newSite();
    let requests = 0;
    const envelope: MiddlewareHandler = async (c, next) => {
      c.header('x-request-id', String(++requests));
      await next();
      c.res = new Response(`{"data":${await c.res.text()}}`, { status: c.res.status });
    };
    app.use(cors({ origin: ['https://a.example', 'https://b.example'] }), envelope);
    app.post(
      '/',
      idempotent(locker, { scope }),
      (c) => (setCookie(c, 'session', 's'), c.json({ id: 1 })),
    );
    const seen = [];
    for (const origin of ['https://a.example', 'https://b.example', 'https://stranger.test']) {
      const { text, headers } = await post(site, { headers: { origin } });
      expect([text, headers.vary]).to.eql(['{"data":{"id":1}}', 'Origin']);
      seen.push([
        headers['x-request-id'],
        headers['access-control-allow-origin'],
        headers['set-cookie'],
      ]);
    }
    expect(seen).to.eql([
      ['1', 'https://a.example', ['session=s; Path=/']],
      ['2', 'https://b.example', undefined],
      ['3', undefined, undefined],
    ]);
  });

  for (const side of ['before', 'after']) {
    function compressing(handler: (c: Context) => Response | Promise<Response>) {
      const { app, site, locker } = newSite();
      const order = [compress(), idempotent(locker, { scope })];
      app.use(...(side === 'before' ? order : order.toReversed())).post('/', handler);
      return site;
    }

    it(`replays in an encoding that the retry accepts, with compress() ${side} it`, async () => {
      const site = compressing((c) => c.text(LONG));
      const gzip = { headers: { 'accept-encoding': 'gzip' } };
      const first = await post(site, gzip);
      expect(gunzipSync(first.bytes).toString()).to.equal(LONG);
      expectReplayOf(first, await post(site, gzip));
      expect(await post(site)).to.include({ text: LONG, replayed: true });
    });

    it(`keeps the response of a client that has left, with compress() ${side} it`, async () => {
      const entered = gate<Context>();
      const site = compressing(async (c) => {
        entered.open(c);
        await once(c.env.outgoing, 'close');
        return c.text(LONG, 201);
      });
      const client = await site.open(
        rawRequest('/', 'POST', 'Idempotency-Key: k', 'Accept-Encoding: gzip'),
      );
      await entered.opened;
      client.leave();
      await untilRecorded(site);
      expect(await post(site)).to.include({ status: 201, text: LONG, replayed: true });
    });
  }

  it('keeps the 429 of a handler that takes next, in front of a page for 404', async () => {
    const { app, site, locker } = newSite();
    const handler = (c: Context, _next: unknown) => c.text('Charged, then limited', 429);
    app.use(idempotent(locker, { scope })).all('/any', handler).post('/below/*', handler);
    // This is the route that `app.mount` adds, which Hono 5 does not have.
    app.all('/mounted/*', handler);
    app.all('*', (c) => c.text('Not found', 404));
    for (const path of ['/any', '/below/1', '/mounted/1']) {
      const send = async () => verdict(await post(site, { key: path, path }));
      expect([await send(), await send()], path).to.eql(['ran 429', 'replayed 429']);
    }
  });

  it("frees the key after a validator's 400, in front of a wider route", async () => {
    const { app, site, locker } = newSite();
    app.use(idempotent(locker, { scope }));
    app.use('/api/orders/*', async (c, _next) => c.text('Not valid', 400));
    app.post('/api/*', (c) => c.text('Made'));
    const send = async () => verdict(await post(site, { path: '/api/orders/1' }));
    expect([await send(), await send()]).to.eql(['ran 400', 'ran 400']);
  });

  it('keeps the headers of a Response that is on the context before its handler ends', async () => {
    const { app, site, locker } = newSite();
    const answer = (c: Context) => c.json({}, 409, { 'x-order': '7' });
    const fail = () => JSON.parse('');
    const guard = idempotent(locker, { scope });
    const passesOn = idempotent(locker, { scope }, async (_c, next) => void (await next()));
    app.use(cors()).onError((_error, c) => answer(c));
    app.route('/sub', new Hono().onError((_error, c) => answer(c)).post('/', guard, fail));
    app.post('/set', guard, (c) => (c.res = answer(c))).post('/later', passesOn, fail);
    for (const path of ['/sub', '/set', '/later']) {
      await post(site, { key: path, path });
      const { replayed, headers } = await post(site, { key: path, path });
      expect([replayed, headers['x-order']], path).to.eql([true, '7']);
    }
  });

  it('passes a stream on as it comes, and has its record when its length is reached', async () => {
    const { app, site, locker } = newSite();
    const { body, controller } = openWebStream();
    app.post('/', idempotent(locker, { scope, timeOut: 0 }), (c) =>
      c.body(body, 200, { 'content-length': '9' }),
    );
    const client = await site.open(rawRequest('/', 'POST', 'Idempotency-Key: k'));
    await until(() => client.received.includes('first'));
    expect(verdict(await post(site))).to.equal('409 LOCK_BUSY');
    controller.enqueue(Buffer.from('last'));
    await until(() => client.received.includes('last'));
    expect(await post(site)).to.include({ text: 'firstlast', replayed: true });
  });

  it('answers 410 after a stream that earlier middleware has put aside', async () => {
    const { app, site, locker } = newSite();
    app.use(async (c, next) => {
      await next();
      if (c.res.ok) c.res = c.text('instead');
    });
    app.post('/', idempotent(locker, { scope }), (c) => c.body(openWebStream().body));
    expect((await post(site)).text).to.equal('instead');
    expect(verdict(await post(site))).to.equal('410 IDEMPOTENCY_NOT_REPLAYABLE');
  });
});
