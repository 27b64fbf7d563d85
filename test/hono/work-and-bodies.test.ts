import { expect } from 'chai';
import { Hono, type Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { stream, streamText } from 'hono/streaming';
import { idempotent, lockAction, lockRoutes } from '../../src/adapters/hono/index.js';
import { expectReplayOf, post, RAW_POST, untilRecorded, verdicts } from '../idempotency/support.js';
import { aborted, gate, until } from '../support/wait.js';
import { openWebStream, useHono } from './support.js';

const scope = 'shop';
const MiB = 2 ** 20;
const ok = (c: Context) => c.text('ok');
const withErrorHandler = () => new Hono().onError((_error, c) => c.text('failed', 500));

describe("Hono's route table", () => {
  const newSite = useHono();
  const rules = [{ method: 'POST', path: '/orders/:id/pay', key: '<params.id>' }];

  for (const route of ['/orders/:other/pay', '/orders/7/pay', '/orders/*', '/:a/:b{[0-9]+}/pay']) {
    it(`does not start after the route ${route}, which a rule lists`, () => {
      const { app, locker } = newSite();
      app.post(route, ok);
      expect(() => lockRoutes(app, locker, rules)).to.throw(
        `POST ${route} comes before lockRoutes`,
      );
    });
  }

  it('does not start after a listed route of an app that has its own error handler', () => {
    const { app, locker } = newSite();
    app.route('/orders', withErrorHandler().all('/:id/pay', ok));
    expect(() => lockRoutes(app, locker, rules)).to.throw('comes before lockRoutes');
  });

  it('starts after middleware, and after routes that no rule lists', async () => {
    const { app, site, locker } = newSite();
    app.use((_c, next) => next()).get('/orders/:id/pay', ok);
    app.post('/health', ok).post('/orders/:id', ok).post('/carts/*', ok);
    lockRoutes(app, locker, rules);
    app.post('/orders/:id/pay', (c) => c.json(c.get('lock')!.keys));
    expect((await site.send('/orders/7/pay')).body).to.eql(['RedisLock:7']);
  });

  it('names its form when it is called without the application', () => {
    const { locker } = newSite();
    expect(() => lockRoutes(locker as never, rules as never, [])).to.throw(
      'lockRoutes(app, locker, rules)',
    );
  });
});

describe('the callback of stream(), whose client has left', () => {
  const newSite = useHono();

  for (const where of ['on Node', 'with no server']) {
    it(`is told, and keeps the lock until it returns, ${where}`, async () => {
      const { app, site, locker } = newSite();
      const [told, work] = [gate<AbortSignal>(), gate()];
      app.post('/', lockAction(locker, { key: 'k' }), (c) =>
        stream(c, async (out) => {
          out.onAbort(() => told.open(c.get('lock')!.signal));
          await out.write('first');
          await work.opened;
        }),
      );
      if (where === 'on Node') {
        const client = await site.open();
        await until(() => client.received.includes('first'));
        client.leave();
      } else await (await app.request('/', { method: 'POST' })).body!.cancel();
      await aborted(await told.opened);
      expect(await site.isHeld()).to.be.true;
      work.open();
      await site.expectAllReleased();
    });
  }
});

describe('idempotent on Hono', () => {
  const newSite = useHono();

  it("ends with its handler after a timeout's answer that the server has dropped", async () => {
    const { site, app, locker } = newSite();
    const [entered, timedOut, work] = [gate<Context>(), gate(), gate()];
    // The server takes a reader of a clone's body, and does not give it back.
    const getResponse = () => new Response(openWebStream().body, { status: 504 }).clone();
    const failure = Object.assign(new HTTPException(504), { getResponse });
    app.use((_c, next) =>
      Promise.race([next(), timedOut.opened.then(() => Promise.reject(failure))]),
    );
    app.post('/', idempotent(locker, { scope }), async (c) => {
      entered.open(c);
      await work.opened;
      return ok(c);
    });
    const client = await site.open(RAW_POST);
    const c = await entered.opened;
    client.leave();
    await aborted(c.req.raw.signal);
    timedOut.open();
    await until(() => c.env.outgoing.headersSent);
    work.open();
    await site.expectAllReleased();
    expect(await untilRecorded(site)).to.eql({ status: 504, size: null });
  });

  for (const hasMiddleware of [false, true]) {
    it(`keeps the error of a wrapped handler whose client has left, ${hasMiddleware ? 'behind' : 'without'} middleware`, async () => {
      const { site, app, locker } = newSite();
      const entered = gate();
      // This one has Hono's own error handler.
      const own = new Hono();
      if (hasMiddleware) own.use((_c, next) => next());
      const decline = async (c: Context) => {
        entered.open();
        await aborted(c.req.raw.signal);
        throw new HTTPException(402, { message: 'Declined' });
      };
      Object.assign(app, { fetch: own.post('/', idempotent(locker, { scope }, decline)).fetch });
      const client = await site.open(RAW_POST);
      await entered.opened;
      client.leave();
      await untilRecorded(site);
      expect(await post(site)).to.include({ status: 402, text: 'Declined', replayed: true });
    });
  }

  it('sends one chunk of streamText with one kind of framing', async () => {
    const { app, site, locker } = newSite();
    app.post('/', idempotent(locker, { scope }), (c) =>
      streamText(c, async (out) => void (await out.write('all'))),
    );
    const first = await post(site);
    expect([first.text, first.headers['content-length']]).to.eql(['all', undefined]);
    expectReplayOf(first, await post(site));
  });

  it('keeps the 422 of a handler whose app has its own error handler, before a catch-all', async () => {
    const { app, site, locker } = newSite();
    const decline = (c: Context) => c.text('Declined', 422);
    app.use(idempotent(locker, { scope }));
    app.route('/', withErrorHandler().post('/*', decline)).all('*', ok);
    expectReplayOf(await post(site), await post(site));
  });

  it('takes an empty stream that earlier middleware has read for no body', async () => {
    const { app, locker } = newSite();
    app.use((c, next) => c.req.text().then(next));
    app.post('/', idempotent(locker, { scope }), ok);
    const init = { method: 'POST', body: new Uint8Array(), headers: { 'idempotency-key': 'k' } };
    expect((await app.request('/', init)).status).to.equal(200);
  });

  it('compares a text body, which the handler can still read', async () => {
    const { app, site, locker } = newSite();
    app.post('/', idempotent(locker, { scope }), async (c) => c.text(await c.req.text()));
    const text = (body: string) => ({ body, headers: { 'content-type': 'text/plain' } });
    expect((await post(site, text('a'))).text).to.equal('a');
    expect(await verdicts(site, text('a'), text('b'))).to.eql([
      'replayed 200',
      '422 IDEMPOTENCY_MISMATCH',
    ]);
  });

  /** Sends JSON that never ends, and says how many MiB of it were read. */
  async function upload(app: Hono<never>, headers: Record<string, string>) {
    let read = 0;
    const pull = (controller) => (read++, controller.enqueue(Buffer.alloc(MiB, ' ')));
    const body = new ReadableStream({ pull }, { highWaterMark: 0 });
    const init = {
      method: 'POST',
      body,
      duplex: 'half',
      headers: { 'content-type': 'application/json', ...headers },
    };
    return { status: (await app.request('/', init)).status, read };
  }

  it('reads no body of a request that is skipped, or that has no key', async () => {
    const { app, locker } = newSite();
    const skip = (c: Context) => !!c.req.header('x-skip');
    app.post('/', idempotent(locker, { scope, required: false, skip }), ok);
    expect(await upload(app as never, {})).to.eql({ status: 200, read: 0 });
    expect(await upload(app as never, { 'x-skip': '1', 'idempotency-key': 'k' })).to.eql({
      status: 200,
      read: 0,
    });
  });

  it('answers 413 to a body over 8 MiB, without reading on', async () => {
    const { app, locker } = newSite();
    app.post('/', idempotent(locker, { scope }), ok);
    const keyed = { 'idempotency-key': 'k' };
    const { status, read } = await upload(app as never, keyed);
    expect(status).to.equal(413);
    expect(read).to.be.within(9, 11);
    expect(await upload(app as never, { ...keyed, 'content-length': `${9 * MiB}` })).to.eql({
      status: 413,
      read: 0,
    });
  });
});
