import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import sinon from 'sinon';
import { aborted, gate, until } from '../support/wait.js';
import type { Call, Handler } from './support/frameworks.js';
import { leave, onEachFramework, paused, rawRequest, type Site } from './support/site.js';

onEachFramework('a client that leaves', (newSite, { handle, json }) => {
  afterEach(() => sinon.restore());

  /** Middleware that tells the test of each request, and passes it on. */
  function spy() {
    const calls: Call[] = [];
    return { calls, middleware: handle((call) => calls.push(call) && call.next()) };
  }

  async function leaveDuring(site: Site, entered: Promise<Call>) {
    const client = await site.open();
    const call = await entered;
    await leave(client, call);
    return call;
  }

  it('before the lock, runs no handler and takes no lock', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ next }) => next());
    site.serve(handle(handler), site.lock(), site.ok);
    await leaveDuring(site, entered);
    resume();
    expect(await site.isHeld()).to.be.false;
    expect([site.ran, site.events.acquired]).to.eql([[], []]);
  });

  it('while its key is worked out, runs no handler', async () => {
    const site = newSite();
    const { calls, middleware } = spy();
    const key = gate<string>();
    site.serve(middleware, site.lock({ key: () => key.opened }), site.ok);
    await leaveDuring(
      site,
      until(() => calls[0]!),
    );
    key.open('k');
    expect(await site.isHeld()).to.be.false;
    expect(site.ran).to.be.empty;
  });

  it('is not taken for one whose body has merely been read', async () => {
    const site = newSite();
    const later = handle(({ req, next }) => until(() => req.destroyed).then(() => next()));
    site.serve(json(), later, site.lock(), site.ok);
    expect((await site.send('/', { body: { id: 1 } })).status).to.equal(200);
  });

  const waits = {
    'in the queue': { timeOut: 60_000 },
    'between retries': { retryTimes: 1, sleepMills: 60_000 },
  };
  for (const [where, options] of Object.entries(waits)) {
    it(`while it waits ${where}, gives up and runs neither handler nor fallback`, async () => {
      const site = newSite();
      const fallback = sinon.spy();
      site.serve(site.lock({ ...options, fallback }), site.ok);
      const held = await site.locker.lock('k');
      const client = await site.open();
      await site.untilWaiting(1);
      client.leave();
      await site.untilWaiting(0);
      await held.unlock();
      expect(await site.isHeld()).to.be.false;
      expect([site.ran, fallback.called, site.app.errors]).to.eql([[], false, []]);
    });
  }

  it('just as the lock is granted, releases it and runs no handler', async () => {
    const site = newSite();
    const { calls, middleware } = spy();
    site.serve(middleware, site.lock(), site.ok);
    site.locker.on('acquired', () => calls[0]!.req.socket.destroy());
    await site.open();
    await site.expectAllReleased();
    expect(site.ran).to.be.empty;
  });

  it('while it waits for a second lock, frees the first', async () => {
    const site = newSite();
    site.serve(site.lock(), site.lock({ key: 'second', timeOut: 60_000 }), site.ok);
    await site.locker.lock('second');
    const client = await site.open();
    await until(() => site.isHeld());
    await site.untilWaiting(1);
    client.leave();
    await site.untilFree();
    expect(site.ran).to.be.empty;
  });

  it('with requests pipelined, drops the waiters and keeps the lock of one that runs', async () => {
    const site = newSite();
    const warn = sinon.stub(process, 'emitWarning');
    const [first, queued] = [paused(), paused()];
    site.app.route('post', '/first', handle(first.handler));
    site.app.route('post', '/queued', site.lock(), handle(queued.handler));
    site.serve(site.lock({ timeOut: 60_000 }), site.ok);
    const waiters = Array.from({ length: 3 }, () => rawRequest('/'));
    const client = await site.open(rawRequest('/first'), rawRequest('/queued'), ...waiters);
    await site.untilWaiting(3);
    await leave(client, await queued.entered);
    await site.untilWaiting(0);
    expect(await site.isHeld()).to.be.true;
    queued.resume();
    await site.expectAllReleased();
    expect([site.ran, warn.args]).to.eql([[], []]);
  });

  it('is listened for without leaving listeners on a connection that is reused', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 60_000 }), site.ok);
    const client = await site.open(...Array.from({ length: 20 }, () => rawRequest('/')));
    await until(() => client.received.match(/200 OK/g)?.length === 20);
    expect(site.ran[0]!.req.socket.listenerCount('close')).to.be.below(10);
  });

  describe('abortGrace', () => {
    const hangs: Record<string, Handler> = {
      hangs: () => gate().opened,
      'hangs behind a pipe': ({ raw }) => new PassThrough().pipe(raw()) && gate().opened,
    };
    for (const [how, hang] of Object.entries(hangs)) {
      it(`loses and releases the lock of a handler that ${how}`, async () => {
        const site = newSite();
        const { handler, entered, resume } = paused(hang);
        resume();
        site.serve(site.lock({ abortGrace: 10 }, handler));
        const { lock } = await leaveDuring(site, entered);
        expect((await aborted(lock.signal)).message).to.include('abortGrace');
        await site.untilFree();
        expect(site.events.lost).to.have.length(1);
      });
    }

    it("does not let the late handler free the next holder's lock", async () => {
      const site = newSite();
      const { handler, entered, resume } = paused();
      site.serve(site.lock({ abortGrace: 0 }), handle(handler));
      await leaveDuring(site, entered);
      await site.locker.lock('k', { timeOut: 5000 });
      resume();
      expect(await site.isHeld()).to.be.true;
    });

    const MINUTE = 60_000;
    const defaults = {
      '30 minutes under the watchdog': [{ expireTime: -1 }, 30 * MINUTE],
      'the rest of a fixed lease': [{ expireTime: 90 * MINUTE }, 90 * MINUTE],
    } as const;
    for (const [length, [options, graceMs]] of Object.entries(defaults)) {
      it(`is by default ${length}, and starts only when the client leaves`, async () => {
        const clock = sinon.useFakeTimers({
          toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'performance'],
        });
        const site = newSite({ watchdogTimeout: 600 * MINUTE });
        const { handler, entered } = paused();
        site.serve(site.lock(options), handle(handler));
        const client = await site.open();
        const call = await entered;
        if (options.expireTime === -1) clock.tick(60 * MINUTE);
        await leave(client, call);
        clock.tick(graceMs - MINUTE);
        expect(call.lock.signal.aborted).to.be.false;
        clock.tick(MINUTE);
        expect([call.lock.signal.aborted, await site.isHeld()]).to.eql([true, false]);
      });
    }
  });
});
