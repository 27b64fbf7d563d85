import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import { gate, until } from '../support/wait.js';
import { needs } from './support/capabilities.js';
import { leave, onEachFramework, paused } from './support/site.js';

onEachFramework('re-entry', (newSite, { handle }) => {
  it('lets a request meet its key globally and on its route, and excludes others', async () => {
    needs('a route table');
    const site = newSite();
    const { handler, entered, resume } = paused();
    site.app.use(site.table([{ path: '/', key: 'k' }]));
    site.serve(site.lock(), site.lock({ key: ['k', 'more'] }), handle(handler));
    const answer = site.send();
    expect((await entered).lock.keys).to.eql(['RedisLock:k', 'RedisLock:more']);
    expect((await site.send()).status).to.equal(429);
    resume();
    expect((await answer).status).to.equal(200);
    await site.expectAllReleased(3);
    expect([await site.isHeld(), await site.isHeld('more')]).to.eql([false, false]);
  });

  it('reaches into a mounted application', async () => {
    needs('mounted applications');
    const site = newSite();
    const source = new PassThrough();
    site.app.use(site.lock());
    site.app.mount('/sub', (sub) => {
      sub.route(
        'post',
        '/',
        site.lock({}, ({ stream }) => void stream(source)),
      );
    });
    const answer = site.send('/sub');
    await until(() => site.events.acquired.length === 2);
    expect(await site.isHeld()).to.be.true;
    source.end();
    expect((await answer).status).to.equal(200);
    await site.expectAllReleased(2);
  });

  it("keeps the outer lock for the inner one's waitUntil", async () => {
    const site = newSite();
    const work = gate();
    const acknowledge = handle(({ lock, reply }) => reply(lock.waitUntil(work.opened)));
    site.serve(site.lock(), site.lock(), acknowledge);
    await site.send();
    expect(await site.isHeld()).to.be.true;
    work.open();
    await site.expectAllReleased(2);
  });

  it('keeps the outer lock for an inner wrapped handler whose client left', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(() => {});
    site.serve(site.lock(), site.lock({}, handler));
    const client = await site.open();
    const call = await entered;
    await leave(client, call);
    call.raw().end();
    expect(await site.isHeld()).to.be.true;
    resume();
    await site.expectAllReleased(2);
  });

  it('frees the first lock when the second is busy', async () => {
    const site = newSite();
    site.serve(site.lock(), site.lock({ key: 'second' }), site.ok);
    await site.locker.lock('second');
    expect((await site.send()).status).to.equal(429);
    expect(await site.isHeld()).to.be.false;
  });

  it('refuses an upgrade from read to write at once', async () => {
    const site = newSite();
    site.serve(site.lock({ mode: 'read' }), site.lock({ mode: 'write', timeOut: 60_000 }), site.ok);
    expect((await site.send()).status).to.equal(429);
    await site.expectAllReleased();
  });

  for (const reentrant of [true, false]) {
    it(`${reentrant ? 'is' : 'is not'} open to manual calls with reentrant: ${reentrant}`, async () => {
      const site = newSite({ reentrant });
      const { handler, entered, resume } = paused(async ({ lock, reply }) => {
        const nested = await site.locker.tryLock('k');
        await nested?.unlock();
        const owned = await site.locker.withLock('k', () => true, { owner: lock });
        reply({ nested: nested !== null, owned });
      });
      site.serve(site.lock(), handle(handler));
      const answer = site.send();
      await entered;
      expect(await site.locker.tryLock('k')).to.be.null;
      expect((await site.send()).status).to.equal(429);
      resume();
      expect((await answer).body).to.eql({ nested: reentrant, owned: true });
    });
  }
});
