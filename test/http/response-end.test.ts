import { Readable } from 'node:stream';
import { expect } from 'chai';
import sinon from 'sinon';
import { gate } from '../support/wait.js';
import type { Handler } from './support/frameworks.js';
import { onEachFramework, paused } from './support/site.js';

const failure = new Error('from the handler');

onEachFramework('the release at the end of a response', (newSite, { handle, family }) => {
  const endings: Record<string, [Handler, status: number]> = {
    'no route that answers': [({ next }) => next(), 404],
    'end called twice': [({ raw }) => void raw().end('a').end(), 200],
  };
  for (const [ending, [finish, status]] of Object.entries(endings)) {
    for (const form of ['middleware', 'wrapper']) {
      it(`comes once, and only after ${ending}, as ${form}`, async () => {
        const site = newSite();
        const { handler, entered, resume } = paused(finish);
        if (form === 'wrapper') site.serve(site.lock({}, handler));
        else site.serve(site.lock(), handle(handler));
        const answer = site.send();
        await entered;
        expect(await site.isHeld()).to.be.true;
        resume();
        expect((await answer).status).to.equal(status);
        expect(await site.isHeld()).to.be.false;
        await site.expectAllReleased();
      });
    }
  }

  it('follows a wrapped handler that throws at once', async () => {
    const site = newSite();
    site.serve(
      site.lock({}, () => {
        throw failure;
      }),
    );
    expect((await site.send()).status).to.equal(500);
    expect(site.app.errors).to.eql([failure]);
    await site.expectAllReleased();
  });

  it('follows HEAD on a streamed body', async () => {
    const site = newSite();
    site.serve(site.lock({}, ({ stream }) => void stream(Readable.from(['a']))));
    expect((await site.send('/', { method: 'head' })).status).to.equal(200);
    await site.expectAllReleased();
  });

  const declarations: Record<string, Handler> = {
    setHeader: ({ raw }) => raw().setHeader('Content-Length', 6),
    'writeHead and an object': ({ raw }) => raw().writeHead(200, { 'Content-Length': 6 }),
    'writeHead and a message': ({ raw }) => raw().writeHead(200, 'OK', { 'content-length': '6' }),
    'writeHead and a list': ({ raw }) =>
      raw().writeHead(200, ['Set-Cookie', ['a=1', 'b=2'], 'Content-Length', '6']),
  };
  for (const [how, declare] of Object.entries(declarations)) {
    it(`comes with the write that reaches a length given by ${how}`, async () => {
      const site = newSite();
      const { handler, entered, resume } = paused(declare);
      resume();
      site.serve(site.lock(), handle(handler));
      await site.open();
      const { res } = await entered;
      expect(await site.isHeld()).to.be.true;
      res.write('é');
      res.write('6162', 'hex');
      res.write(Buffer.from('c'));
      expect(await site.isHeld()).to.be.true;
      res.write('d', () => {});
      await site.expectAllReleased();
    });
  }

  it('waits for a handler that writes after its middleware has returned', async () => {
    const site = newSite();
    const taken = gate<{ end(): void }>();
    site.serve(site.lock({}, ({ raw }) => taken.open(raw())));
    const answer = site.send();
    const res = await taken.opened;
    expect(await site.isHeld()).to.be.true;
    res.end();
    await answer;
    await site.expectAllReleased();
  });

  it('does not follow an end() that throws, since the handler can still answer', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused(({ raw }) => raw().end('second try'));
    site.serve(site.lock(), handle(handler));
    const answer = site.send();
    const { res } = await entered;
    expect(() => res.end(123))
      .to.throw(TypeError)
      .with.property('code', 'ERR_INVALID_ARG_TYPE');
    res.statusCode = 7;
    expect(() => res.end()).to.throw(RangeError);
    res.statusCode = 200;
    expect(await site.isHeld()).to.be.true;
    resume();
    expect((await answer).text).to.equal('second try');
    await site.expectAllReleased();
  });

  it('waits for all that waitUntil was given, fulfilled or rejected', async () => {
    const site = newSite();
    const [first, second] = [gate(), gate()];
    const acknowledge = handle(({ lock, reply }) => {
      lock.waitUntil(first.opened);
      lock.waitUntil(second.opened.then(() => Promise.reject(failure)));
      reply({}, 202);
    });
    site.serve(site.lock(), acknowledge);
    expect((await site.send()).status).to.equal(202);
    first.open();
    expect(await site.isHeld()).to.be.true;
    second.open();
    await site.expectAllReleased();
  });

  it('runs no handler behind a response that has ended, and warns', async () => {
    const site = newSite();
    const acknowledge = handle(({ raw, next }) => raw().end() && next());
    site.serve(acknowledge, site.lock(), site.ok);
    const warn = sinon.stub(process, 'emitWarning');
    await site.send().finally(() => warn.restore());
    // Fastify itself calls no hook behind such a response.
    if (family !== 'fastify')
      expect(warn.firstCall.firstArg).to.include('reached after the response had ended');
    expect([site.ran, site.events.acquired]).to.eql([[], []]);
  });
});
