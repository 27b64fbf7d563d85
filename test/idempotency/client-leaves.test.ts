import { expect } from 'chai';
import { leave, onEachFramework, openStream, paused } from '../http/support/site.js';
import type { Call } from '../http/support/frameworks.js';
import { gate, until } from '../support/wait.js';
import { createOrder, idempotent, inspectKey, post, RAW_POST } from './support.js';
import { serveOrders, untilRecorded, verdicts } from './support.js';

onEachFramework('idempotent, when the client leaves', (newSite, { handle }) => {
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

  it('has an unknown outcome after abortGrace, until a late response takes its place', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(createOrder(site));
    const client = await serveOrders(site, { abortGrace: 5 }, handler).open(RAW_POST);
    const call = await entered;
    await leave(client, call);
    await until(async () => (await inspectKey(site))?.kind === 'unknown-outcome');
    expect(await verdicts(site, {})).to.eql(['500 IDEMPOTENCY_OUTCOME_UNKNOWN']);
    expect(call.lock.signal.reason.code).to.equal('LOCK_LOST');
    resume();
    await untilRecorded(site);
    expect(await verdicts(site, {})).to.eql(['replayed 201']);
  });
});
