import { once } from 'node:events';
import { connect } from 'node:http2';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import sinon from 'sinon';
import { lockAction, lockRoutes } from '../../src/adapters/fastify/index.js';
import { openStream } from '../http/support/site.js';
import { aborted, gate, until } from '../support/wait.js';
import { useFastify } from './support.js';

type Handler = (request: FastifyRequest, reply: FastifyReply) => unknown;
type Finish = (reply: FastifyReply) => unknown;

const failure = new Error('from the handler');
const cooldown = 60_000;
const openWebStream = () => new ReadableStream({ start: (stream) => stream.enqueue('first') });

async function cancelDuring(served: { app: FastifyInstance; entered: Promise<FastifyRequest> }) {
  const { app, entered } = served;
  const session = connect(await app.listen({ host: '127.0.0.1', port: 0 }));
  try {
    const headers = { ':method': 'POST', 'content-length': 0 };
    const stream = session.request(headers).end();
    const { raw } = await entered;
    stream.destroy();
    await once(raw, 'close');
  } finally {
    session.destroy();
    app.server.close();
  }
}

// test/endings has the endings that all frameworks share. These are Fastify's own.
for (const form of ['hook', 'wrapper', 'table']) {
  describe(`a request on Fastify, locked by the ${form}`, () => {
    const newSite = useFastify();

    afterEach(() => sinon.restore());

    async function mount(handler: Handler, lockOptions = {}, serverOptions = {}) {
      const { app, site, locker } = newSite(serverOptions, { watchdogTimeout: 200 });
      const options = { key: 'k', ...lockOptions };
      if (form === 'table') await app.register(lockRoutes(locker, [{ path: '/', ...options }]));
      const preHandler = form === 'hook' ? lockAction(locker, options) : [];
      app.all(
        '/',
        { preHandler },
        form === 'wrapper' ? lockAction(locker, options, handler) : handler,
      );
      return { app, site };
    }

    /** Serves an async handler that stops until `resume`, and then does `finish`. */
    async function serve(finish: Finish, lockOptions = {}, serverOptions = {}) {
      const [entry, exit] = [gate<FastifyRequest>(), gate()];
      const handler: Handler = async (request, reply) => {
        entry.open(request);
        await exit.opened;
        return finish(reply);
      };
      const mounted = await mount(handler, lockOptions, serverOptions);
      return { ...mounted, entered: entry.opened, resume: exit.open };
    }

    async function leaveDuring({ site, entered }: Awaited<ReturnType<typeof serve>>) {
      const client = await site.open();
      const request = await entered;
      client.leave();
      await once(request.raw.socket, 'close');
      return request;
    }

    const answers: Record<string, [Finish, status: number]> = {
      'returns nothing': [(reply) => void reply.code(204), 204],
      'returns what send returns': [(reply) => reply.code(201).send({}), 201],
      'returns reply and sends later': [
        (reply) => (setImmediate(() => reply.send({})), reply),
        200,
      ],
      'returns a Response without a body': [() => new Response(null, { status: 202 }), 202],
    };
    for (const [how, [finish, status]] of Object.entries(answers)) {
      for (const client of ['stays', 'has left']) {
        it(`holds its key until the handler ${how}, if the client ${client}`, async () => {
          const served = await serve(finish, { cooldown });
          const { site, entered, resume } = served;
          const answer = client === 'stays' ? site.send() : await leaveDuring(served);
          await entered;
          expect((await site.locker.inspect('k'))?.kind).to.equal('plain');
          resume();
          if (client === 'stays') expect(await answer).to.include({ status });
          await site.expectAllReleased();
          expect(await site.isHeld(), 'the cooldown').to.equal(status < 400);
        });
      }
    }

    const streams: Record<string, Finish> = {
      'a web stream': () => openWebStream(),
      'a web stream through send': (reply) => reply.send(openWebStream()),
      'a Response': () => new Response(openWebStream()),
    };
    for (const [what, finish] of Object.entries(streams)) {
      it(`frees its key, and tells the job, when the client leaves ${what}`, async () => {
        const { site, entered, resume } = await serve(finish, { cooldown });
        const client = await site.open();
        resume();
        await until(() => client.received.includes('first'));
        expect(await site.isHeld()).to.be.true;
        client.leave();
        await aborted((await entered).lock!.signal);
        await site.expectAllReleased();
        expect(await site.isHeld()).to.be.false;
      });

      it(`frees its key when the client has left before ${what}`, async () => {
        const served = await serve(finish, { cooldown });
        await leaveDuring(served);
        served.resume();
        await served.site.expectAllReleased();
        expect(await served.site.isHeld()).to.be.false;
      });
    }

    it('frees its key when the client has all of a declared length, and leaves', async () => {
      const send: Finish = (reply) => reply.header('content-length', 5).send(openStream());
      const { site, resume } = await serve(send);
      const client = await site.open();
      resume();
      await until(() => client.received.includes('first'));
      client.leave();
      await site.expectAllReleased();
    });

    it('waits for the send after `return reply`, though the client has left', async () => {
      const returned = gate<{ reply: FastifyReply }>();
      const served = await serve((reply) => (returned.open({ reply }), reply));
      served.resume();
      await leaveDuring(served);
      await nextTurn();
      expect(await served.site.isHeld()).to.be.true;
      void (await returned.opened).reply.send({});
      await served.site.expectAllReleased();
    });

    it('waits for that send over HTTP/2 too', async () => {
      const returned = gate<{ reply: FastifyReply }>();
      const served = await serve((reply) => (returned.open({ reply }), reply), {}, { http2: true });
      served.resume();
      await cancelDuring(served);
      await nextTurn();
      expect(await served.site.isHeld()).to.be.true;
      void (await returned.opened).reply.send({});
      await served.site.expectAllReleased();
    });

    it('sends once when the client leaves during an async onSend hook', async () => {
      const served = await serve(() => ({ id: 1 }));
      const [payloads, hook] = [[] as unknown[], gate()];
      served.app.addHook('onSend', async (_request, _reply, payload) => {
        payloads.push(payload);
        await hook.opened;
      });
      await leaveDuring(served);
      served.resume();
      expect(await served.site.isHeld()).to.be.true;
      hook.open();
      await served.site.expectAllReleased();
      expect(payloads).to.eql(['{"id":1}']);
    });

    it('runs no handler behind a refusal that is still in an async onSend hook', async () => {
      const { app, site, entered } = await serve(() => ({}));
      const [hooked, hook] = [gate<FastifyRequest>(), gate()];
      app.addHook('onSend', (request) => (hooked.open(request), hook.opened));
      await site.locker.lock('k');
      await leaveDuring({ site, entered: hooked.opened } as never);
      hook.open();
      expect(await Promise.race([entered, nextTurn('did not run')])).to.equal('did not run');
    });

    it('runs no handler if handlerTimeout has answered during the wait', async () => {
      const arrived = gate();
      const options = { timeOut: 60_000, skip: () => arrived.open() };
      const { app, site, entered } = await serve(() => ({}), options, { handlerTimeout: 20 });
      const [hooked, hook] = [gate(), gate()];
      app.addHook('onSend', () => (hooked.open(), hook.opened));
      const held = await site.locker.lock('k');
      await site.port();
      const clock = sinon.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
      const answer = site.send('/', { method: 'get' });
      await arrived.opened;
      await nextTurn();
      clock.tick(20);
      clock.restore();
      await hooked.opened;
      await held.unlock();
      await site.expectAllReleased(2);
      hook.open();
      expect((await answer).status).to.equal(503);
      expect(await Promise.race([entered, nextTurn('did not run')])).to.equal('did not run');
    });

    it('frees its key after a 503 that the handler sends at once, through an async hook', async () => {
      const { app, site } = await mount((_request, reply) => reply.code(503).send({}));
      app.addHook('onSend', async () => {});
      expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
    });

    const lateEndings: Record<string, Finish> = {
      'returns a value': () => ({ id: 1 }),
      throws: () => Promise.reject(failure),
      'hijacks the reply': (reply) => void reply.hijack(),
    };
    for (const [how, finish] of Object.entries(lateEndings)) {
      it(`keeps its key after the 503 of handlerTimeout, until the handler ${how}`, async () => {
        const clock = sinon.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
        const { site, entered, resume } = await serve(finish, {}, { handlerTimeout: 5000 });
        const answer = site.send('/', { method: 'get' });
        await entered;
        clock.tick(5000);
        clock.restore();
        expect((await answer).status).to.equal(503);
        expect(await site.isHeld()).to.be.true;
        resume();
        await site.expectAllReleased();
      });
    }

    for (const [how, [finish]] of Object.entries(answers)) {
      it(`holds its key over HTTP/2 until the handler of a cancelled stream ${how}`, async () => {
        const served = await serve(finish, {}, { http2: true });
        await cancelDuring(served);
        expect(await served.site.isHeld()).to.be.true;
        served.resume();
        await served.site.expectAllReleased();
      });
    }
  });
}

describe('a request on Fastify whose HTTP/2 stream is cancelled', () => {
  const newSite = useFastify();

  it('frees its key if that happens in a hook after the lock', async () => {
    const { app, site, locker } = newSite({ http2: true } as never);
    const [entry, exit] = [gate<FastifyRequest>(), gate()];
    const slowHook = (request: FastifyRequest) => (entry.open(request), exit.opened);
    app.post('/', { preHandler: [lockAction(locker), slowHook] }, async () => ({}));
    await cancelDuring({ app, entered: entry.opened });
    exit.open();
    await site.expectAllReleased();
  });
});

describe('a handler that lockAction wraps, on Fastify', () => {
  const newSite = useFastify();

  it('may answer from a callback, and has the instance as `this`', async () => {
    const { app, site, locker } = newSite();
    const entered = gate<{ reply: FastifyReply; self: unknown }>();
    const handler = lockAction(locker, { key: 'k' }, function (_request, reply) {
      entered.open({ reply, self: this });
    });
    app.post('/', handler);
    const answer = site.send();
    const { reply, self } = await entered.opened;
    expect([self === app, await site.isHeld()]).to.eql([true, true]);
    void reply.code(201).send({ late: true });
    expect(await answer).to.deep.include({ status: 201, body: { late: true } });
    await site.expectAllReleased();
  });
});
