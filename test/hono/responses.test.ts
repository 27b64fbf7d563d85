import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { expect } from 'chai';
import type { Context } from 'hono';
import { compress } from 'hono/compress';
import { cors } from 'hono/cors';
import { timeout } from 'hono/timeout';
import sinon from 'sinon';
import { lockAction } from '../../src/adapters/hono/index.js';
import { rawRequest } from '../http/support/site.js';
import { gate, until } from '../support/wait.js';
import { openWebStream, useHono } from './support.js';

const cooldown = 60_000;
const failure = new Error('from the handler');

/** A handler that stops until `resume`, and then does `finish`. */
function paused(finish: (c: Context) => unknown) {
  const [entry, exit] = [gate<Context>(), gate()];
  const handler = async (c: Context) => {
    entry.open(c);
    await exit.opened;
    return finish(c) as Response;
  };
  return { handler, entered: entry.opened, resume: exit.open };
}

async function leave(client: { leave(): void }, c: Context) {
  client.leave();
  await once(c.env.outgoing, 'close');
}

// test/endings has the endings that all frameworks share. These are Hono's own.
describe('a request on Hono', () => {
  const newSite = useHono();
  afterEach(() => sinon.restore());

  const endings: Record<string, [(c: Context) => unknown, status: number]> = {
    'returns a 400': [(c) => c.json({}, 400), 400],
    'throws something else': [() => Promise.reject('text'), 500],
    'returns nothing': [() => {}, 500],
  };
  for (const [how, [finish, status]] of Object.entries(endings)) {
    for (const who of ['stays', 'has left']) {
      it(`holds its key until the handler ${how}, if the client ${who}`, async () => {
        const { app, site, locker } = newSite();
        const { handler, entered, resume } = paused(finish);
        app.post('/', cors(), compress(), lockAction(locker, { key: 'k', cooldown }), handler);
        const client = await site.open(rawRequest('/', 'POST', 'Accept-Encoding: gzip'));
        const c = await entered;
        if (who === 'has left') await leave(client, c);
        expect((await locker.inspect('k'))?.kind).to.equal('plain');
        resume();
        if (who === 'stays') expect(await until(() => client.received)).to.include(` ${status} `);
        await site.expectAllReleased();
        expect(await site.isHeld(), 'the cooldown').to.equal(status < 400);
      });
    }
  }

  for (const when of ['before', 'after']) {
    it(`waits for its own end() if the client leaves ${when} RESPONSE_ALREADY_SENT`, async () => {
      const { app, site, locker } = newSite();
      const { handler, entered, resume } = paused(() => RESPONSE_ALREADY_SENT);
      app.post('/', lockAction(locker, { key: 'k' }), handler);
      if (when === 'after') resume();
      await leave(await site.open(rawRequest('/a/../?x="')), await entered);
      resume();
      expect(await site.isHeld()).to.be.true;
      (await entered).env.outgoing.end();
      await site.expectAllReleased();
    });
  }

  it('stops waiting when timeout() answers', async () => {
    const { app, site, locker } = newSite();
    const handler = sinon.spy();
    app.post('/', timeout(10), lockAction(locker, { key: 'k', timeOut: 60_000 }), handler);
    const held = await locker.lock('k');
    expect((await site.send()).status).to.equal(504);
    await site.untilWaiting(0);
    await held.unlock();
    expect([await site.isHeld(), handler.called]).to.eql([false, false]);
  });

  it('treats requests that a handler makes with its own bindings as separate ones', async () => {
    const { app, site, locker } = newSite();
    app.post('/pay', lockAction(locker), (c) => nextTurn(c.json({})));
    app.post('/batch', async (c) => {
      const pay = async () => (await app.request('/pay', { method: 'POST' }, c.env)).status;
      return c.json([...(await Promise.all([pay(), pay()])), await pay()]);
    });
    expect((await site.send('/batch')).body).to.eql([200, 429, 200]);
  });

  it("gives a wrapped handler's Response, or its fallback's, to the function around it", async () => {
    const { app, site, locker } = newSite();
    const fallback = (c: Context) => c.json({}, 202);
    const locked = lockAction(locker, { key: 'k', fallback }, (c) => c.json({}, 201));
    app.post('/', async (c, next) => {
      const response = await locked(c, next);
      response.headers.set('x-seen', String(response.status));
      return response;
    });
    const seen = async () => (await site.send()).headers['x-seen'];
    expect([await seen(), await locker.withLock('k', seen)]).to.eql(['201', '202']);
  });

  it('earns no cooldown if earlier middleware makes a 500 of its response', async () => {
    const { app, site, locker } = newSite();
    app.use((_c, next) => next().then(() => Promise.reject(failure)));
    app.post('/', lockAction(locker, { cooldown }), (c) => c.json({}));
    expect([(await site.send()).status, (await site.send()).status]).to.eql([500, 500]);
  });
});

describe('app.request(), with no server', () => {
  const newSite = useHono();
  const POST = { method: 'POST' };

  it('has released its key when it resolves, though nobody reads the body', async () => {
    const { app, site, locker } = newSite();
    const { handler, entered, resume } = paused((c) => c.json({ id: 1 }, 201, { 'x-id': '1' }));
    app.post('/', lockAction(locker, { key: 'k' }), lockAction(locker, { key: 'k' }), handler);
    const answer = app.request('/', POST);
    await entered;
    const refused = await app.request('/', POST);
    expect([refused.status, refused.headers.get('retry-after')]).to.eql([429, '1']);
    resume();
    const first = await answer;
    expect(await locker.inspect('k')).to.be.null;
    expect([first.status, first.headers.get('x-id'), await first.json()]).to.eql([
      201,
      '1',
      { id: 1 },
    ]);
    await site.expectAllReleased(2);
  });

  for (const [how, [finish, status]] of Object.entries({
    succeeds: [(c: Context) => c.text('ok'), 200],
    'answers 400': [(c: Context) => c.text('no', 400), 400],
    throws: [() => Promise.reject(failure), 500],
  } as const)) {
    it(`has a cooldown only after success: a handler that ${how}`, async () => {
      const { app, locker } = newSite();
      app.post('/', lockAction(locker, { key: 'a', cooldown }), finish);
      app.post('/wrapped', lockAction(locker, { key: 'b', cooldown }, finish));
      for (const path of ['/', '/wrapped']) {
        const answers = [await app.request(path, POST), await app.request(path, POST)];
        expect(answers.map((each) => each.status)).to.eql([status, status < 400 ? 429 : status]);
      }
    });
  }

  type Open = ReturnType<typeof openWebStream>;
  const streamEndings: Record<
    string,
    (open: Open, answer: Response, client: AbortController) => unknown
  > = {
    closes: ({ controller }) => controller.close(),
    fails: ({ controller }) => controller.error(failure),
    'is cancelled': (_open, answer) => answer.body!.cancel(),
    'loses its caller': (_open, _answer, client) => client.abort(),
  };
  for (const [how, end] of Object.entries(streamEndings)) {
    it(`holds its key until its stream ${how}`, async () => {
      const { app, site, locker } = newSite(undefined, { watchdogTimeout: 100 });
      const [open, client] = [openWebStream(), new AbortController()];
      app.post('/', lockAction(locker, { key: 'k', cooldown }), (c) => c.body(open.body));
      const answer = await app.request('/', { ...POST, signal: client.signal });
      expect((await locker.inspect('k'))?.kind).to.equal('plain');
      await end(open, answer, client);
      await site.expectAllReleased();
      expect(await site.isHeld(), 'the cooldown').to.equal(how === 'closes');
      if (how === 'closes') expect(await answer.text()).to.equal('first');
    });
  }

  it('frees its key after HEAD on a stream that nothing cancels, as on older Hono', async () => {
    const { app, site, locker } = newSite();
    app.use((c, next) => next().then(() => void (c.res = new Response(null))));
    app.get('/', lockAction(locker), (c) => c.body(openWebStream().body));
    expect((await app.request('/', { method: 'HEAD' })).status).to.equal(200);
    await site.expectAllReleased();
  });

  it('runs no handler for a waiter whose signal aborts, or that timeout() has answered', async () => {
    const { app, site, locker } = newSite();
    const [handler, client] = [sinon.spy(), new AbortController()];
    const waiting = lockAction(locker, { key: 'k', timeOut: 60_000 });
    app.post('/', waiting, handler).post('/timed', timeout(10), waiting, handler);
    const held = await locker.lock('k');
    const answer = app.request('/', { ...POST, signal: client.signal });
    await site.untilWaiting(1);
    client.abort();
    await answer;
    expect((await app.request('/timed', POST)).status).to.equal(504);
    await held.unlock();
    await site.expectAllReleased(2);
    expect(handler.called).to.be.false;
  });

  it('leaves the 504 of timeout() readable when the handler returns', async () => {
    const { app, site, locker } = newSite();
    const { handler, entered, resume } = paused((c) => c.json({}));
    app.post('/', timeout(5000), lockAction(locker), handler);
    const clock = sinon.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const answer = app.request('/', POST);
    await entered;
    clock.tick(5000);
    clock.restore();
    const response = await answer;
    resume();
    await site.expectAllReleased();
    expect(await response.text()).to.equal('Gateway Timeout');
  });
});
