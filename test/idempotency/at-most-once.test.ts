import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import { needs } from '../http/support/capabilities.js';
import { onEachFramework, paused } from '../http/support/site.js';
import { createOrder, idempotent, post, serveOrders, verdict, verdicts } from './support.js';

onEachFramework('an idempotent handler', (newSite, { handle, family }) => {
  it('has not used up its key if middleware in front of it refuses the request', async () => {
    const site = newSite();
    const check = handle((call) => {
      const status = Number(call.req.headers['x-refuse']);
      return status ? call.reply({}, status) : call.next();
    });
    needs('middleware between a guard and its handler');
    site.serve(idempotent(site), check, handle(createOrder(site)));
    for (const status of [400, 401, 403, 408, 422, 429, 404, 500]) {
      const key = String(status);
      // Koa does not show which function is the handler.
      const isFreed = family !== 'koa' && status !== 404 && status !== 500;
      expect(await verdicts(site, { key, headers: { 'x-refuse': key } }, { key })).to.eql([
        `ran ${status}`,
        isFreed ? 'ran 201' : `replayed ${status}`,
      ]);
    }
  });

  it('is not run again after its own withLock was busy, and its replay asks for no retry', async () => {
    const site = newSite();
    serveOrders(site, {}, (call) => (site.ran.push(call), site.locker.withLock('stock', () => {})));
    await site.locker.lock('stock');
    const [first, retry] = [await post(site), await post(site)];
    expect([first.status, first.headers['retry-after']]).to.eql([429, '1']);
    expect([verdict(retry), retry.headers['retry-after']]).to.eql(['replayed 429', undefined]);
    expect(site.ran).to.have.length(1);
  });

  it("is run again after a failure under remember: 'success'", async () => {
    const site = newSite();
    serveOrders(site, { remember: 'success' }, (call) =>
      call.reply({}, site.ran.push(call) < 2 ? 500 : 201),
    );
    expect(await verdicts(site, {}, {}, {})).to.eql(['ran 500', 'ran 201', 'replayed 201']);
  });

  it('is waited for by a duplicate, by default', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(createOrder(site));
    const first = post(serveOrders(site, { timeOut: undefined }, handler));
    await entered;
    const duplicate = post(site);
    await site.untilWaiting(1);
    resume();
    expect([verdict(await first), verdict(await duplicate)]).to.eql(['ran 201', 'replayed 201']);
  });

  it('runs for an empty chunked body without a type', async () => {
    needs('unparsed bodies');
    const site = serveOrders(newSite());
    const headers = { 'transfer-encoding': 'chunked' };
    expect(await verdicts(site, { headers }, {})).to.eql(['ran 201', 'replayed 201']);
  });

  it('runs for a POST without a body over HTTP/2', async () => {
    needs('HTTP/2 in the shared suite');
    const site = serveOrders(newSite());
    const server = createServer((await site.app.listener()) as never).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const session = connect(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    try {
      // Node's client ends such a request with a frame of its own, after the headers.
      const stream = session.request({ ':method': 'POST', 'idempotency-key': 'k' }).end();
      const [head] = await once(stream, 'response');
      expect([head[':status'], ...(await verdicts(site, {}))]).to.eql([201, 'replayed 201']);
    } finally {
      session.destroy();
      server.close();
    }
  });
});
