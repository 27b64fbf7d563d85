import { randomBytes } from 'node:crypto';
import { expect } from 'chai';
import compression from 'compression';
import connectTimeout from 'connect-timeout';
import type { NextFunction, Request, Response } from 'express';
import session, { MemoryStore } from 'express-session';
import multer from 'multer';
import { require as requireAsCommonJs } from 'tsx/cjs/api';
import { gate, until } from '../support/wait.js';
import { allNeed } from './support/capabilities.js';
import type { Call, Framework, Native } from './support/frameworks.js';
import { leave, onEachFramework, paused, rawRequest, type Suite } from './support/site.js';

const LARGE = randomBytes(20_000).toString('hex');
const GZIP = 'Accept-Encoding: gzip';

/** Sessions whose saving the test finishes. */
function slowSessions() {
  const [saving, saved] = [gate(), gate()];
  const store = new MemoryStore();
  store.set = (_id, _data, done) => {
    saving.open();
    void saved.opened.then(() => done?.());
  };
  const middleware = session({ store, secret: 'test', resave: false, saveUninitialized: true });
  return { middleware, saving: saving.opened, finishSaving: saved.open };
}

const expressSuite: Suite = (newSite, { handle, fallback }) => {
  for (const order of ['before', 'after']) {
    const around = (lock: Native) =>
      order === 'before' ? [compression(), lock] : [lock, compression()];

    it(`compression ${order} the lock: compresses, and the next request is not refused`, async () => {
      const site = newSite();
      site.serve(
        ...around(site.lock()),
        handle(({ reply }) => reply({ LARGE })),
      );
      for (let i = 0; i < 2; i++) {
        const { body, headers } = await site.send();
        expect([headers['content-encoding'], body]).to.eql(['gzip', { LARGE }]);
      }
      await site.expectAllReleased(2);
    });

    for (const moment of ['before the answer', 'in mid-gzip']) {
      it(`compression ${order} the lock: releases when the client leaves ${moment}`, async () => {
        const site = newSite();
        const { handler, entered, resume } = paused(({ req, reply }) => {
          reply({ LARGE });
          req.socket.destroy();
        });
        site.serve(...around(site.lock()), handle(handler));
        const client = await site.open(rawRequest('/', 'POST', GZIP));
        const call = await entered;
        if (moment === 'before the answer') await leave(client, call);
        expect(await site.isHeld()).to.be.true;
        resume();
        await site.expectAllReleased();
      });
    }
  }

  it('a session after the lock is saved under it', async () => {
    const site = newSite();
    const { middleware, saving, finishSaving } = slowSessions();
    site.serve(site.lock(), middleware, site.ok);
    const answer = site.send();
    await saving;
    expect(await site.isHeld()).to.be.true;
    finishSaving();
    expect((await answer).status).to.equal(200);
    expect(await site.isHeld()).to.be.false;
  });

  it('multer before the lock supplies the key', async () => {
    const site = newSite();
    site.serve(multer().none(), site.lock({ key: '<body.id>' }), site.ok);
    const body = '--b\r\nContent-Disposition: form-data; name="id"\r\n\r\n7\r\n--b--\r\n';
    const headers = { 'Content-Type': 'multipart/form-data; boundary=b' };
    expect((await site.send('/', { body, headers })).body.keys).to.eql(['RedisLock:7']);
  });

  it('an upload behind the lock that breaks off frees it', async () => {
    const site = newSite();
    site.serve(site.lock(), multer().any(), site.ok);
    const type = 'Content-Type: multipart/form-data; boundary=b';
    const client = await site.open(rawRequest('/', 'POST', type, 'Content-Length: 999'), '--b\r\n');
    await until(() => site.isHeld());
    client.leave();
    await site.expectAllReleased();
    expect(site.ran).to.be.empty;
  });

  /** connect-timeout, with a clock that the test runs out. */
  function timeout() {
    const reached = gate<Call>();
    const middleware = [
      connectTimeout('1h'),
      handle((call) => void (reached.open(call), call.next())),
    ];
    return { middleware, fire: async () => (await reached.opened).req.emit('timeout', 1) };
  }

  for (const form of ['middleware', 'wrapper']) {
    it(`a timeout's 503 does not end a lock in ${form} form`, async () => {
      const site = newSite();
      const { middleware, fire } = timeout();
      const { handler, entered, resume } = paused(() => {});
      const locked =
        form === 'wrapper' ? [site.lock({}, handler)] : [site.lock(), site.framework.bare(handler)];
      site.serve(...middleware, ...locked);
      const answer = site.send();
      await entered;
      await fire();
      expect((await answer).status).to.equal(503);
      expect(await site.isHeld()).to.be.true;
      resume();
      await site.expectAllReleased();
    });
  }

  const delayers = {
    nothing: () => ({ middleware: handle(({ next }) => next()), finishSaving() {} }),
    compression: () => ({ middleware: compression(), finishSaving() {} }),
    'a session': slowSessions,
  };
  for (const [delayer, create] of Object.entries(delayers)) {
    it(`a waiter that a timeout answers never runs, with ${delayer} putting off the end`, async () => {
      const site = newSite();
      const { middleware, fire } = timeout();
      const delay = create();
      const held = await site.locker.lock('k');
      // The key comes free in the very turn of the answer, before the real end() is called.
      const onTimeout = (_error: unknown, _req: Request, res: Response, _next: NextFunction) => {
        void held.unlock();
        res.status(503).json({ LARGE });
      };
      site.serve(
        delay.middleware,
        ...middleware,
        site.lock({ timeOut: 60_000 }, site.ran.push.bind(site.ran)),
      );
      site.app.use(onTimeout);
      const answer = site.send();
      await site.untilWaiting(1);
      await fire();
      await site.untilWaiting(0);
      await site.untilFree();
      delay.finishSaving();
      expect((await answer).body).to.eql({ LARGE });
      expect(site.ran).to.be.empty;
    });
  }

  it('a fallback that fails after its answer, which is being compressed, keeps it', async () => {
    const site = newSite();
    const answerThenFail = fallback(({ reply }) => {
      reply({ LARGE }, 202);
      throw new Error('too late');
    });
    site.serve(compression(), site.lock({ fallback: answerThenFail }), site.ok);
    await site.locker.lock('k');
    expect((await site.send()).body).to.eql({ LARGE });
  });
};

const bothBuilds: Suite = (newSite, { family, adapter, handle }) => {
  allNeed('middleware functions');
  let commonJs: Framework['adapter'];
  before(() => {
    commonJs = requireAsCommonJs(`../../src/adapters/${family}/index.ts`, import.meta.url);
    expect(commonJs.lockAction).not.to.equal(adapter.lockAction);
  });

  it('re-enter each other, and both see the response end after an abort', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ reply }) => reply({ LARGE }));
    const later = family === 'express' ? [compression()] : [];
    const second = commonJs.lockAction(site.locker, { key: ['k', 'more'] });
    site.serve(site.lock(), second, ...later, handle(handler));
    await leave(await site.open(rawRequest('/', 'POST', GZIP)), await entered);
    expect([await site.isHeld(), await site.isHeld('more')]).to.eql([true, true]);
    resume();
    await site.expectAllReleased(2);
  });
};

onEachFramework('beside other middleware', expressSuite, 'express');
onEachFramework('an ESM and a CommonJS copy on one request', bothBuilds);
