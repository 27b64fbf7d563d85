import { once } from 'node:events';
import { connect, constants, createServer, type IncomingHttpHeaders } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import type { Context, Next } from 'koa';
import { gate, until } from '../support/wait.js';
import {
  leave,
  onEachFramework,
  openStream,
  paused,
  type Site,
  type Suite,
} from './support/site.js';

const failure = new Error('from the body');

const bodies: Suite = (newSite, { handle, major }) => {
  it('holds the lock while earlier middleware finishes, as a session does', async () => {
    const site = newSite();
    const earlier = async (ctx: Context, next: Next) => {
      await next().catch(() => {});
      ctx.body = { released: site.events.released.length };
    };
    site.serve(earlier, site.lock(), site.ok);
    site.app.route('post', '/throws', earlier, site.lock(), () => Promise.reject(failure));
    expect((await site.send()).body).to.eql({ released: 0 });
    expect((await site.send('/throws')).body).to.eql({ released: 1 });
    await site.expectAllReleased(2);
  });

  it('holds the lock for a handler that a timeout has overtaken', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(() => {});
    const timeout = (ctx: Context, next: Next) =>
      Promise.race([next(), entered.then(() => (ctx.status = 503))]);
    site.serve(timeout, site.lock(), handle(handler));
    expect((await site.send()).status).to.equal(503);
    expect(await site.isHeld()).to.be.true;
    resume();
    await site.expectAllReleased();
  });

  it('drops a waiter that a timeout has answered', async () => {
    const site = newSite();
    const timeout = (ctx: Context, next: Next) =>
      Promise.race([next(), site.untilWaiting(1).then(() => (ctx.status = 503))]);
    site.serve(timeout, site.lock({ timeOut: 60_000 }), site.ok);
    await site.locker.lock('k');
    expect((await site.send()).status).to.equal(503);
    await site.untilWaiting(0);
    expect([site.ran, site.app.errors]).to.eql([[], []]);
  });

  it('releases when a body stream fails', async () => {
    const site = newSite();
    const source = openStream();
    site.serve(
      site.lock(),
      handle(({ stream }) => void stream(source)),
    );
    const client = await site.open();
    await until(() => client.received.includes('first'));
    source.destroy(failure);
    await site.expectAllReleased();
  });

  it('waits for end() under respond = false, even once the client has left', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ raw }) => void raw());
    resume();
    site.serve(site.lock(), handle(handler));
    const client = await site.open();
    const call = await entered;
    await leave(client, call);
    expect(await site.isHeld()).to.be.true;
    call.res.end();
    await site.expectAllReleased();
  });

  const webBodies = {
    ReadableStream: (stream: ReadableStream) => stream,
    Response: (stream: ReadableStream) => new Response(stream),
  };
  for (const [name, wrap] of Object.entries(webBodies)) {
    it(`holds the lock for as long as Koa streams a ${name}`, async () => {
      const site = newSite();
      const last = gate();
      const stream = new ReadableStream({
        start: (controller) => controller.enqueue(Buffer.from('first')),
        pull: (controller) => last.opened.then(() => controller.close()),
      });
      site.serve(site.lock(), (ctx: Context) => void (ctx.body = wrap(stream)));
      const client = await site.open();
      await until(() => client.received);
      // Koa 2 sends it as JSON.
      expect(await site.isHeld()).to.equal(major === 3);
      last.open();
      await site.expectAllReleased();
    });
  }
};

const http2: Suite = (newSite, { handle, major }) => {
  let close: () => void;
  afterEach(() => close());

  async function overHttp2(site: Site) {
    const server = createServer(site.app.listener() as never).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const session = connect(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    close = () => {
      session.destroy();
      server.close();
    };
    return (method = 'POST') => {
      const stream = session.request({ ':method': method, ':path': '/' }, { endStream: true });
      const status = new Promise((resolve) =>
        stream.on('response', (headers: IncomingHttpHeaders) => resolve(headers[':status'])),
      );
      return { status, cancel: () => stream.resume().close(constants.NGHTTP2_CANCEL) };
    };
  }

  it('refuses a duplicate on the same connection, and releases with the response', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused();
    site.serve(site.lock(), handle(handler));
    const send = await overHttp2(site);
    const first = send();
    await entered;
    expect(await send().status).to.equal(429);
    resume();
    expect([await first.status, await send().status]).to.eql([200, 200]);
    await site.expectAllReleased(2);
  });

  it('starts a cooldown for a success, and none for a body that cannot be serialised', async () => {
    const site = newSite();
    const bodies = [{ id: 1n }, { id: 1 }];
    site.serve(
      site.lock({ cooldown: 60_000 }),
      handle(({ reply }) => reply(bodies.shift())),
    );
    const send = await overHttp2(site);
    expect([await send().status, await send().status, await send().status]).to.eql([500, 200, 429]);
  });

  it('releases when the handler destroys the response', async () => {
    const site = newSite();
    site.serve(
      site.lock({ cooldown: 60_000 }),
      handle(({ raw }) => void raw().destroy()),
    );
    (await overHttp2(site))();
    await site.expectAllReleased();
    expect(await site.isHeld()).to.be.false;
  });

  it('runs the handler for HEAD', async () => {
    const site = newSite();
    site.serve(site.lock(), site.ok);
    const { status } = (await overHttp2(site))('HEAD');
    await site.expectAllReleased();
    expect(site.ran).to.have.length(1);
    // Koa 2 does not answer HEAD over HTTP/2, with or without a lock.
    if (major === 3) expect(await status).to.be.a('number');
  });

  it('drops a waiter whose stream is cancelled', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 60_000 }), site.ok);
    await site.locker.lock('k');
    const waiter = (await overHttp2(site))();
    await site.untilWaiting(1);
    waiter.cancel();
    await site.untilWaiting(0);
    expect(site.ran).to.be.empty;
  });

  it('does not take a cancelled stream for an ended response', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ raw }) => void raw());
    resume();
    site.serve(site.lock(), handle(handler));
    const request = (await overHttp2(site))();
    const { res } = await entered;
    request.cancel();
    await once(res, 'close');
    expect(await site.isHeld()).to.be.true;
    res.end();
    await site.expectAllReleased();
  });

  it('releases when the job behind a cancelled body has ended', async () => {
    const site = newSite();
    const source = openStream();
    site.serve(
      site.lock(),
      handle(({ stream }) => void stream(source)),
    );
    const request = (await overHttp2(site))();
    await request.status;
    expect(await site.isHeld()).to.be.true;
    request.cancel();
    await until(() => source.destroyed);
    expect(await site.isHeld()).to.be.true;
    source.end();
    await site.expectAllReleased();
  });
};

onEachFramework("Koa's ways to respond", bodies, 'koa');
onEachFramework('HTTP/2', http2, 'koa');
