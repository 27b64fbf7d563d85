import { once } from 'node:events';
import { expect } from 'chai';
import { needs } from '../http/support/capabilities.js';
import { leave, onEachFramework, openStream, paused, rawRequest } from '../http/support/site.js';
import type { Call } from '../http/support/frameworks.js';
import { gate, until } from '../support/wait.js';
import { createOrder, idempotent, inspectKey, post, RAW_POST } from './support.js';
import { serveOrders, untilRecorded, verdict, verdicts } from './support.js';

onEachFramework('idempotent, when the client leaves', (newSite, { handle }) => {
  const forms = {
    middleware: serveOrders,
    wrapper: ((site, options, handler) => {
      site.serve(idempotent(site, options, handler));
      return site;
    }) as typeof serveOrders,
  };

  for (const [form, serve] of Object.entries(forms)) {
    it(`keeps the key, and then the response that nobody read, as ${form}`, async () => {
      const site = newSite();
      const { handler, entered, resume } = paused((call) => {
        call.res.setHeader('Location', '/orders/1');
        createOrder(site)(call);
      });
      const client = await serve(site, {}, handler).open(RAW_POST);
      await leave(client, await entered);
      expect(await verdicts(site, {})).to.eql(['409 LOCK_BUSY']);
      resume();
      await untilRecorded(site);
      const retry = await post(site);
      expect([verdict(retry), retry.text]).to.eql(['replayed 201', '{"id":1}']);
      expect(retry.headers.location).to.equal('/orders/1');
      expect(retry.headers['content-type']).to.include('application/json');
      await site.expectAllReleased();
    });

    it(`keeps the 500 of a handler that then throws, as ${form}`, async () => {
      const { handler, entered, resume } = paused(() => Promise.reject(new Error('broken')));
      const site = serve(newSite(), {}, handler);
      await leave(await site.open(RAW_POST), await entered);
      resume();
      await untilRecorded(site);
      expect(await verdicts(site, {})).to.eql(['replayed 500']);
    });
  }

  it('answers 410 after a stream that it cut off', async () => {
    const entered = gate<Call>();
    const site = serveOrders(newSite(), {}, (call) => {
      call.stream(openStream());
      entered.open(call);
    });
    const client = await site.open(RAW_POST);
    await until(() => client.received.includes('first'));
    await leave(client, await entered.opened);
    await untilRecorded(site);
    expect(await verdicts(site, {})).to.eql(['410 IDEMPOTENCY_NOT_REPLAYABLE']);
  });

  it('does not keep the error for an upload that it cut off', async () => {
    needs('unparsed bodies');
    const reading = gate<Call>();
    const site = newSite();
    const upload = handle(async (call) => {
      reading.open(call);
      const status = await once(call.req.resume(), 'end').then(
        () => 201,
        () => 400,
      );
      call.reply({}, status);
    });
    site.serve(idempotent(site, { fingerprint: false }), upload);
    const head = rawRequest('/', 'POST', 'Idempotency-Key: k', 'Content-Length: 8');
    await leave(await site.open(head, 'half'), await reading.opened);
    await site.expectAllReleased();
    expect(await verdicts(site, { body: 'complete' })).to.eql(['ran 201']);
  });

  it('frees the key of a request that leaves while it waits for a later lock', async () => {
    const site = newSite();
    site.serve(idempotent(site), site.lock({ timeOut: 15_000 }), handle(createOrder(site)));
    const order = await site.locker.lock('k');
    const client = await site.open(RAW_POST);
    await site.untilWaiting(1);
    client.leave();
    await until(async () => !(await inspectKey(site)));
    await order.unlock();
    expect((await post(site)).text).to.equal('{"id":1}');
  });

  it('gives up after abortGrace, and still keeps a late response if the key is free', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(createOrder(site));
    const client = await serveOrders(site, { abortGrace: 5 }, handler).open(RAW_POST);
    const call = await entered;
    await leave(client, call);
    await until(async () => !(await inspectKey(site)));
    expect(call.lock.signal.reason.code).to.equal('LOCK_LOST');
    resume();
    await untilRecorded(site);
    expect(await verdicts(site, {})).to.eql(['replayed 201']);
  });
});
