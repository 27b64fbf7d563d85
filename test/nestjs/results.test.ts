import { HttpException, Next, Param, Post, Redirect, Res, Sse } from '@nestjs/common';
import { StreamableFile, UseInterceptors, ParseIntPipe } from '@nestjs/common';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { expect } from 'chai';
import fastify, { type FastifyReply } from 'fastify';
import { concat, defer, EMPTY, mergeMap, NEVER, of, Subject } from 'rxjs';
import * as forExpress from '../../src/adapters/express/index.js';
import * as forFastify from '../../src/adapters/fastify/index.js';
import { CurrentLock, LockAction } from '../../src/adapters/nestjs/index.js';
import type { Lock } from '../../src/index.js';
import { openStream, rawRequest } from '../http/support/site.js';
import { gate, until } from '../support/wait.js';
import { abandon, addRoute, interceptor, nestOf, onEachPlatform, serve, slow } from './support.js';

const lock = (options = {}) => LockAction({ key: 'k', ...options });

// test/endings has the endings that all frameworks share. These are Nest's own.
onEachPlatform('the lock of a route', (newSite, { name }) => {
  it('covers a handler that is not async, a redirect, and a handler that returns nothing', async () => {
    const site = newSite();
    addRoute(site, [Post('plain'), lock()], [CurrentLock()], ({ keys }: Lock) => keys);
    addRoute(site, [Post('away'), Redirect('/there'), lock()], [], () => {});
    addRoute(site, [Post('empty'), lock()], [], () => {});
    expect(await site.send('/plain')).to.deep.include({ status: 201, body: ['RedisLock:k'] });
    expect((await site.send('/away')).headers.location).to.equal('/there');
    expect(await site.send('/empty')).to.include({ status: 201, text: '' });
    await site.expectAllReleased(3);
  });

  it('covers what an interceptor does after the handler, such as a commit', async () => {
    const site = newSite();
    const commit = slow();
    serve(site, [UseInterceptors(interceptor(mergeMap(commit.handler))), lock()], [], () => ({}));
    await abandon(site, commit.entered);
    expect(await site.isHeld()).to.be.true;
    commit.resume();
    await site.expectAllReleased();
  });

  for (const client of ['stays', 'leaves']) {
    it(`waits for a handler that returns its @Res and answers later, whose client ${client}`, async () => {
      const site = newSite();
      const taken = gate<() => void>();
      serve(site, [lock()], [Res()], async (res: { send(text: string): void }) => {
        taken.open(() => void res.send('later'));
        return res;
      });
      if (client === 'leaves') await abandon(site, taken.opened);
      else await site.open();
      const send = await taken.opened;
      expect(await site.isHeld()).to.be.true;
      send();
      await site.expectAllReleased();
    });

    it(`waits for the promise behind an Observable, whose client ${client}`, async () => {
      const site = newSite();
      const work = slow(() => 'last');
      serve(site, [lock()], [], () => concat(of('first'), defer(work.handler)));
      const connection =
        client === 'leaves' ? await abandon(site, work.entered) : await site.open();
      await work.entered;
      expect(await site.isHeld()).to.be.true;
      work.resume();
      await site.expectAllReleased();
      if (connection) await until(() => connection.received.endsWith('\r\n\r\nlast'));
    });

    it(`lasts as long as an event stream, whose client ${client}`, async () => {
      const site = newSite();
      const events = new Subject();
      let signal!: AbortSignal;
      addRoute(site, [Sse(), lock()], [CurrentLock()], (held: Lock) => {
        signal = held.signal;
        return concat(of({ data: 'first' }), events);
      });
      const connection = await site.open(rawRequest('/', 'GET'));
      await until(() => connection.received.includes('first'));
      const refused = await site.send('/', { method: 'get' });
      expect([refused.status, refused.headers['retry-after']]).to.eql([429, '1']);
      if (client === 'leaves') connection.leave();
      else events.complete();
      await site.expectAllReleased();
      expect([events.observed, signal.aborted]).to.eql([false, client === 'leaves']);
    });
  }

  it('ends with an event stream whose client left while it was set up', async () => {
    const site = newSite();
    const work = slow(() => new Subject());
    addRoute(site, [Sse(), lock()], [], work.handler);
    await abandon(site, work.entered, rawRequest('/', 'GET'));
    expect(await site.isHeld()).to.be.true;
    work.resume();
    await site.expectAllReleased();
  });

  it('refuses an event stream behind an interceptor with an error event, once it has begun', async () => {
    const site = newSite();
    const work = slow();
    const passOn = UseInterceptors(interceptor((source) => source));
    addRoute(site, [Sse(), passOn, lock({ timeOut: 20, errorMsg: 'Later' })], [], work.handler);
    await site.locker.lock('k');
    const { status, text } = await site.send('/', { method: 'get' });
    expect([status, work.runs]).to.eql([200, 0]);
    expect(text).to.match(/event: error\n.*data: Later/s);
  });

  it("gives such an event stream a true 429 through the platform's route table", async () => {
    const site = newSite();
    const rules = [{ path: '/', key: 'k' }];
    nestOf(site).configure = (app) =>
      name.endsWith('Express')
        ? app.use(forExpress.lockRoutes(site.locker, rules))
        : (app as NestFastifyApplication).register(
            forFastify.lockRoutes(site.locker, rules) as never,
          );
    const passOn = UseInterceptors(interceptor((source) => source));
    addRoute(site, [Sse(), passOn], [], () => concat(of({ data: 'first' }), NEVER));
    const client = await site.open(rawRequest('/', 'GET'));
    await until(() => client.received.includes('first'));
    expect((await site.send('/', { method: 'get' })).status).to.equal(429);
    client.leave();
    await site.expectAllReleased();
  });

  it('ends with the 503 of a handler that is not async, and passes its @Res through', async () => {
    const site = newSite();
    const handler = (res: FastifyReply) => void res.status(503);
    serve(site, [lock()], [Res({ passthrough: true })], handler);
    expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
  });

  it('ends when the stream of a StreamableFile fails', async () => {
    const site = newSite();
    const source = openStream();
    serve(site, [lock({ cooldown: 60_000 })], [], () => new StreamableFile(source));
    const connection = await site.open();
    await until(() => connection.received.includes('first'));
    source.destroy(new Error('The disk failed'));
    await site.expectAllReleased();
    expect(await site.isHeld()).to.be.false;
  });

  it('ends with an Observable that fails or is empty', async () => {
    const site = newSite();
    const failing = defer(() => Promise.reject(new HttpException('No', 422)));
    addRoute(site, [Post('fails'), lock()], [], () => failing);
    addRoute(site, [Post('empty'), lock()], [], () => EMPTY);
    expect((await site.send('/fails')).status).to.equal(422);
    expect((await site.send('/empty')).status).to.equal(500);
    await site.expectAllReleased(2);
  });

  it('is not taken for a request that a pipe refuses', async () => {
    const site = newSite();
    addRoute(site, [Post(':id'), lock()], [Param('id', ParseIntPipe)], () => ({}));
    expect([(await site.send('/x')).status, site.events.acquired]).to.eql([400, []]);
  });
});

onEachPlatform("a handler that uses its platform's own ways", (newSite, { name }) => {
  if (name.endsWith('Fastify')) {
    // Nest brings a version of its own. In the newer one, `reply` never settles after an abort.
    it('frees its lock when it awaits a reply whose stream is cut off', async () => {
      const site = newSite({ watchdogTimeout: 100 });
      nestOf(site).adapter = new FastifyAdapter(fastify() as never);
      serve(site, [lock()], [Res()], async (reply: FastifyReply) => reply.send(openStream()));
      const client = await site.open();
      await until(() => client.received.includes('first'));
      expect(await site.isHeld()).to.be.true;
      client.leave();
      await site.expectAllReleased();
    });
    return;
  }
  it('holds its lock until the route after its @Next has answered', async () => {
    const site = newSite();
    const work = slow();
    serve(site, [lock()], [Next()], (next: () => void) => next());
    serve(site, [], [], work.handler);
    const answer = site.send();
    await work.entered;
    expect(await site.isHeld()).to.be.true;
    work.resume();
    await answer;
    await site.expectAllReleased();
  });
});
