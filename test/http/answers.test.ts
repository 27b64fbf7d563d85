import { expect } from 'chai';
import { isLockError } from '../../src/index.js';
import { aborted, until } from '../support/wait.js';
import { needs } from './support/capabilities.js';
import { onEachFramework, paused } from './support/site.js';

const BUSY = { code: 'LOCK_BUSY', errorMsg: '操作过于频繁，请稍后再试!' };

onEachFramework('answers', (newSite, { handle, json }) => {
  it('runs one of 20 duplicates and refuses the rest with 429', async () => {
    const site = newSite({ sysCode: 'shop' });
    const { handler, entered, resume } = paused();
    site.serve(json(), site.lock({ key: 'order:<body.queryCondition.id>' }), handle(handler));
    let answered = 0;
    const answers = await Promise.all(
      Array.from({ length: 20 }, () =>
        site
          .send('/', { body: { queryCondition: { id: 42 } } })
          .finally(() => ++answered === 19 && resume()),
      ),
    );
    expect((await entered).lock.keys).to.eql(['shop:RedisLock:order:42']);
    const refused = answers.filter(({ status }) => status !== 200);
    expect(refused).to.have.length(19);
    for (const { status, body, headers } of refused) {
      expect([status, body, headers['retry-after']]).to.eql([429, BUSY, '1']);
      expect(headers['content-type']).to.equal('application/json; charset=utf-8');
    }
    await site.expectAllReleased();
  });

  it('meets a manual lock on the same key, and no other key', async () => {
    const site = newSite();
    site.serve(site.lock({ key: 'order:<query.id>' }), site.ok);
    await site.locker.lock('order:1');
    expect((await site.send('/?id=1')).status).to.equal(429);
    expect((await site.send('/?id=2')).status).to.equal(200);
  });

  it("locks 'default' when given no options", async () => {
    const site = newSite();
    site.serve(site.framework.adapter.lockAction(site.locker), site.ok);
    expect((await site.send()).body.keys).to.eql(['RedisLock:default']);
  });

  it('answers 400 for an unusable key, and takes no lock', async () => {
    const site = newSite();
    site.serve(site.lock({ key: 'order:<query.id>' }), site.ok);
    const { status, body, headers } = await site.send();
    expect([status, headers['retry-after']]).to.eql([400, undefined]);
    expect(body).to.eql({
      code: 'LOCK_KEY_INVALID',
      errorMsg: 'Cannot build the lock key: <query.id> is missing.',
    });
    expect([site.ran, site.events.acquired]).to.eql([[], []]);
  });

  it('answers 503 to waiters and newcomers while the locker closes, even under proceed', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 60_000, onUnavailable: 'proceed' }), site.ok);
    const held = await site.locker.lock('k');
    const waiter = site.send();
    await site.untilWaiting(1);
    const closed = site.locker.close({ drainMs: 60_000 });
    for (const { status, body } of [await waiter, await site.send()]) {
      expect([status, body.code]).to.eql([503, 'LOCK_CLOSED']);
    }
    expect(site.ran).to.be.empty;
    await held.unlock();
    await closed;
  });

  it('answers JSON whatever type was set earlier, and keeps other headers', async () => {
    const site = newSite();
    const prepare = handle(({ res, next }) => {
      res.setHeader('Content-Type', 'text/html').setHeader('X-Trace', 't1');
      return next();
    });
    site.serve(prepare, site.lock({ errorMsg: '<b>busy</b>' }), site.ok);
    await site.locker.lock('k');
    const { type, headers, body } = await site.send();
    expect([type, headers['x-trace']]).to.eql(['application/json', 't1']);
    expect(body.errorMsg).to.equal('<b>busy</b>');
  });

  it('gives the error to the application when the headers have left already', async () => {
    needs('refusals that are no exception');
    const site = newSite();
    const flush = handle(({ res, next }) => {
      res.flushHeaders();
      return next();
    });
    site.serve(flush, site.lock(), site.ok);
    const held = await site.locker.lock('k');
    await site.open();
    expect(await until(() => site.app.errors[0])).to.include({ code: 'LOCK_BUSY' });
    await held.unlock();
    await site.open();
    await until(() => site.ran.length === 1);
  });

  it('forwards errors whose status and headers the framework understands', async () => {
    needs('refusals that are no exception');
    const site = newSite();
    site.serve(site.lock({ key: '<query.id>', forwardErrors: true, errorMsg: 'Later' }), site.ok);
    await site.locker.lock('1');
    const busy = await site.send('/?id=1');
    expect([busy.status, busy.headers['retry-after']]).to.eql([429, '1']);
    expect(busy.text).to.include('Later');
    expect((await site.send()).status).to.equal(400);
    const codes = site.app.errors.map((error) => isLockError(error) && error.code);
    expect(codes).to.eql(['LOCK_BUSY', 'LOCK_KEY_INVALID']);
  });

  it('lets the result stand when the lease ends under the handler', async () => {
    const site = newSite();
    const outlast = handle(async ({ lock, reply }) => reply((await aborted(lock.signal)).code));
    site.serve(site.lock({ expireTime: 30 }), outlast);
    const { status, text } = await site.send();
    expect([status, site.events.lost.length]).to.eql([200, 1]);
    expect(text).to.include('LOCK_LOST');
  });
});
