import { expect } from 'chai';
import type { LockEvent } from '../../src/index.js';
import { scopedKey } from '../../src/keys/names.js';
import { openStream, paused } from '../http/support/site.js';
import { gate, until } from '../support/wait.js';
import { createOrder, expectReplayOf, idempotent, inspectKey } from './support.js';
import { onEachStoreAndFramework, post, RAW_POST, serveOrders } from './support.js';
import { untilRecorded, verdict, verdicts } from './support.js';

onEachStoreAndFramework('the answers of idempotent', (newSite, { handle }) => {
  it('runs a free key, and replays it once it is done', async () => {
    const site = serveOrders(newSite());
    const replays: LockEvent[] = [];
    site.locker.on('replayed', (event) => replays.push(event));
    const first = await post(site, { body: { sku: 'a' } });
    expect([first.status, first.text]).to.eql([201, '{"id":1}']);
    expectReplayOf(first, await post(site, { body: { sku: 'a' } }));
    expect((await post(site, { key: 'other', body: { sku: 'a' } })).text).to.equal('{"id":2}');

    expect(replays.map(({ keys }) => keys)).to.eql([[`Idempotency:${scopedKey('shop', 'k')}`]]);
    const { remainingMs, ...info } = (await inspectKey(site))!;
    expect(info).to.eql({ kind: 'record', holders: [], record: { status: 201, size: 8 } });
    expect(remainingMs).to.be.within(86_300_000, 86_400_000);
    await site.expectAllReleased(2);
  });

  it('answers 409 while the key runs, and 422 to another request at any time', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(createOrder(site));
    serveOrders(site, {}, handler);
    const first = post(site, { body: { sku: 'a' } });
    await entered;
    const busy = await post(site, { body: { sku: 'a' } });
    expect([verdict(busy), busy.headers['retry-after']]).to.eql(['409 LOCK_BUSY', '1']);
    expect(await verdicts(site, { body: { sku: 'b' } })).to.eql(['422 IDEMPOTENCY_MISMATCH']);

    resume();
    await first;
    expect(await verdicts(site, { body: { sku: 'b' } }, { body: { sku: 'a' } })).to.eql([
      '422 IDEMPOTENCY_MISMATCH',
      'replayed 201',
    ]);
    expect(site.ran).to.have.length(1);
  });

  it('keeps a body of maxBytes, and answers 410 after a larger one', async () => {
    const site = newSite();
    serveOrders(site, { maxBytes: 6 }, (call) => {
      site.ran.push(call);
      const res = call.raw();
      res.write('éé');
      res.end(String(call.query.tail));
    });
    const fits = { key: 'fits', path: '/?tail=12' };
    expectReplayOf(await post(site, fits), await post(site, fits));

    expect((await post(site, { path: '/?tail=123' })).text).to.equal('éé123');
    expect(await verdicts(site, { path: '/?tail=123' }, { path: '/?tail=4' })).to.eql([
      '410 IDEMPOTENCY_NOT_REPLAYABLE',
      '422 IDEMPOTENCY_MISMATCH',
    ]);
    expect(await untilRecorded(site)).to.eql({ status: 200, size: null });
    expect(site.ran).to.have.length(2);
  });

  it('answers 410 after a response that the server cut off', async () => {
    const started = gate<() => void>();
    const site = serveOrders(newSite(), {}, (call) => {
      call.stream(openStream());
      started.open(() => call.res.destroy());
    });
    const client = await site.open(RAW_POST);
    await until(() => client.received.includes('first'));
    (await started.opened)();
    await untilRecorded(site);
    expect(await verdicts(site, {})).to.eql(['410 IDEMPOTENCY_NOT_REPLAYABLE']);
  });

  it('keeps every status of its handler', async () => {
    const site = serveOrders(newSite());
    for (const status of [200, 400, 401, 403, 404, 408, 409, 422, 429, 500, 503]) {
      const attempt = { key: `k${status}`, path: `/?status=${status}` };
      expect(await verdicts(site, attempt, attempt)).to.eql([
        `ran ${status}`,
        `replayed ${status}`,
      ]);
    }
  });

  it('gives every waiter the replay, and runs none of them', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(createOrder(site));
    serveOrders(site, { timeOut: 15_000 }, handler);
    const first = post(site);
    await entered;
    const waiters = Array.from({ length: 8 }, () => post(site));
    await site.untilWaiting(8);
    // Another request does not wait for a response that it could not have.
    expect(await verdicts(site, { path: '/?other' })).to.eql(['422 IDEMPOTENCY_MISMATCH']);
    resume();
    for (const waiter of waiters) expectReplayOf(await first, await waiter);
    await site.expectAllReleased(1);
  });

  it('runs one waiter after a response that is not kept, and replays to the rest', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused((call) =>
      call.reply({}, site.ran.push(call) === 1 ? 429 : 201),
    );
    serveOrders(site, { timeOut: 15_000, remember: 'success' }, handler);
    const first = post(site);
    await entered;
    const waiters = [1, 2, 3].map(() => post(site));
    await site.untilWaiting(3);
    resume();
    expect((await Promise.all([first, ...waiters])).map(verdict).sort()).to.eql([
      'ran 201',
      'ran 429',
      'replayed 201',
      'replayed 201',
    ]);
  });

  it("never keeps a later lock's refusal, and replays without that lock", async () => {
    const site = newSite();
    const keepAll = idempotent(site, { remember: () => true });
    site.serve(keepAll, site.lock({ status: 423 }), handle(createOrder(site)));
    const order = await site.locker.lock('k');
    expect(await verdicts(site, {})).to.eql(['423 LOCK_BUSY']);
    await order.unlock();
    expect(await verdicts(site, {})).to.eql(['ran 201']);
    await site.locker.lock('k');
    expect(await verdicts(site, {})).to.eql(['replayed 201']);
  });

  it('runs again once the record has been forgotten', async () => {
    const site = serveOrders(newSite());
    await post(site);
    const name = scopedKey('shop', 'k');
    expect(await site.locker.forceUnlock(name, { namespace: 'Idempotency' })).to.equal(true);
    expect(await verdicts(site, {}, {})).to.eql(['ran 201', 'replayed 201']);
  });
});
