import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';
import { finished } from 'node:stream/promises';
import { expect } from 'chai';
import express from 'express';
import expressWs from 'express-ws';
import { createProxyMiddleware } from 'http-proxy-middleware';
import sinon from 'sinon';
import { WebSocket } from 'ws';
import { lockRoutes } from '../../src/adapters/express/index.js';
import { createLocker } from '../../src/index.js';
import { gate } from '../support/wait.js';
import { needs } from './support/capabilities.js';
import type { Call } from './support/frameworks.js';
import { leave, onEachFramework, paused, rawRequest } from './support/site.js';

const HALF_AN_UPLOAD = `${rawRequest('/', 'POST', 'Content-Length: 1000')}some bytes`;
const WHOLE_UPLOAD = `${rawRequest('/', 'POST', 'Content-Length: 3')}all`;
const CLOCK = [
  'setTimeout',
  'clearTimeout',
  'setInterval',
  'clearInterval',
  'performance',
] as const;

onEachFramework('the end of a request', (newSite, { handle }) => {
  afterEach(() => sinon.restore());

  for (const when of ['before', 'after']) {
    it(`comes when the handler destroys the response ${when} its first byte`, async () => {
      const site = newSite();
      const destroy = ({ raw }: Call) => {
        const res = raw();
        if (when === 'after') res.write('first');
        res.destroy();
      };
      site.serve(site.lock({ cooldown: 60_000 }), handle(destroy));
      await (
        await site.open()
      ).closed;
      await site.expectAllReleased();
      expect(await site.isHeld()).to.be.false;
    });
  }

  it('comes watchdogTimeout after an upload that the handler reads was cut off', async () => {
    needs('unparsed bodies');
    const clock = sinon.useFakeTimers({ toFake: [...CLOCK] });
    const site = newSite();
    const entered = gate<Call>();
    const upload = async (call: Call) => {
      const file = call.req.pipe(new PassThrough().resume());
      entered.open(call);
      await once(file, 'finish');
    };
    site.serve(site.lock(), handle(upload));
    const client = await site.open(HALF_AN_UPLOAD);
    const call = await entered.opened;
    await leave(client, call);
    clock.tick(29_000);
    expect([call.lock.signal.aborted, await site.isHeld()]).to.eql([false, true]);
    clock.tick(1000);
    expect(call.lock.signal.reason.message).to.include('upload');
    expect([await site.isHeld(), site.events.lost.length]).to.eql([false, 1]);
  });

  it('comes too if the handler starts to read that upload much later', async () => {
    needs('unparsed bodies');
    const clock = sinon.useFakeTimers({ toFake: [...CLOCK] });
    const site = newSite();
    const { handler, entered } = paused();
    site.serve(site.lock(), handle(handler));
    const client = await site.open(HALF_AN_UPLOAD);
    const call = await entered;
    await leave(client, call);
    clock.tick(100_000);
    expect(await site.isHeld()).to.be.true;
    call.req.pipe(new PassThrough());
    clock.tick(30_000);
    expect([await site.isHeld(), site.events.lost.length]).to.eql([false, 1]);
  });

  const afterTheAnswer = [
    ['comes if an upload that is read is cut off', HALF_AN_UPLOAD, true, false],
    ['does not come if an upload that nothing reads is cut off', HALF_AN_UPLOAD, false, true],
    ['does not come while a whole upload is read slowly', WHOLE_UPLOAD, true, true],
  ] as const;
  for (const [title, request, isRead, staysHeld] of afterTheAnswer) {
    it(`after the answer ${title}`, async () => {
      needs('unparsed bodies');
      const clock = sinon.useFakeTimers({ toFake: [...CLOCK] });
      const site = newSite();
      const entered = gate<Call>();
      const accept = (call: Call) => {
        if (isRead) call.req.on('readable', () => {});
        call.lock.waitUntil(gate().opened);
        call.reply({}, 202);
        entered.open(call);
      };
      site.serve(site.lock(), handle(accept));
      const client = await site.open(request);
      const call = await entered.opened;
      await finished(call.res);
      await leave(client, call);
      clock.tick(60_000);
      expect([await site.isHeld(), call.lock.signal.aborted]).to.eql([staysHeld, !staysHeld]);
    });
  }

  it('does not come that soon for a handler that has read all of its upload', async () => {
    needs('unparsed bodies');
    const clock = sinon.useFakeTimers({ toFake: [...CLOCK] });
    const site = newSite();
    const { handler, entered, resume } = paused();
    const upload = (call: Call) => once(call.req.resume(), 'end').then(() => handler(call));
    site.serve(site.lock(), handle(upload));
    const client = await site.open(WHOLE_UPLOAD);
    const call = await entered;
    await leave(client, call);
    clock.tick(600_000);
    expect([call.lock.signal.aborted, await site.isHeld()]).to.eql([false, true]);
    clock.restore();
    resume();
    await site.expectAllReleased();
  });

  it('does not abort the signal of a request that was answered', async () => {
    const site = newSite();
    site.serve(site.lock(), site.ok);
    await site.send();
    await site.expectAllReleased();
    expect(site.ran[0]!.lock.signal.aborted).to.be.false;
  });
});

onEachFramework(
  'a request through http-proxy-middleware',
  (newSite) => {
    it('frees its key when the client cuts its upload off', async () => {
      const upstream = createServer((req) => req.resume()).listen(0, '127.0.0.1');
      await once(upstream, 'listening');
      try {
        const site = newSite({ watchdogTimeout: 50 });
        const target = `http://127.0.0.1:${(upstream.address() as AddressInfo).port}`;
        site.serve(site.lock(), createProxyMiddleware({ target }));
        const arrived = once(upstream, 'request');
        const client = await site.open(HALF_AN_UPLOAD);
        await arrived;
        client.leave();
        await site.untilFree();
        expect(site.events.lost.length + site.events.released.length).to.equal(1);
      } finally {
        upstream.close().closeAllConnections();
      }
    });
  },
  'express',
);

describe('an express-ws socket under lockRoutes', () => {
  for (const side of ['client', 'server']) {
    it(`holds its key until the ${side} closes it`, async () => {
      const locker = createLocker({ store: 'memory' });
      const { app } = expressWs(express());
      app.use(lockRoutes(locker, [{ path: '/rooms/:id{/*rest}', key: 'room:<params.id>' }]));
      app.ws('/rooms/:id', (socket) => {
        socket.on('message', () => socket.close()).send('welcome');
      });
      const server = app.listen(0, '127.0.0.1');
      await once(server, 'listening');
      const client = new WebSocket(`ws://127.0.0.1:${server.address().port}/rooms/7`);
      try {
        await once(client, 'message');
        expect(await locker.inspect('room:7')).to.include({ kind: 'plain' });
        const released = once(locker, 'released');
        if (side === 'client') client.close();
        else client.send('goodbye');
        await released;
        expect(await locker.inspect('room:7')).to.equal(null);
      } finally {
        client.terminate();
        server.close();
      }
    });
  }
});
