import { Readable } from 'node:stream';
import { Body, Header, HttpCode, HttpException, Post, Redirect, Res } from '@nestjs/common';
import {
  ParseIntPipe,
  StreamableFile,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import compression from 'compression';
import { expect } from 'chai';
import { defer, map, retry, tap, timeout } from 'rxjs';
import { CurrentLock, Idempotent, LockAction } from '../../src/adapters/nestjs/index.js';
import type { Lock } from '../../src/index.js';
import { rawRequest, type Site } from '../http/support/site.js';
import { until } from '../support/wait.js';
import { abandon, addRoute, interceptor, nestOf, onEachPlatform, serve, slow } from './support.js';

const once = (options = {}) => Idempotent({ scope: 'shop', timeOut: 0, ...options });
const KEYED = rawRequest('/', 'POST', 'Idempotency-Key: a');
const send = (site: Site, body?: object, headers = {}) =>
  site.send('/', { body, headers: { 'Idempotency-Key': 'a', ...headers } });

/** Everything that a replay must repeat. */
function essence({ status, headers, body, text }: Awaited<ReturnType<typeof send>>) {
  const own = /^(date|connection|keep-alive|content-length|transfer-encoding|idempotent-replayed)$/;
  return {
    status,
    body,
    text,
    headers: Object.entries(headers)
      .filter(([name]) => !own.test(name))
      .sort(),
  };
}

onEachPlatform('@Idempotent', (newSite, { name }) => {
  const fail = (error: unknown) => Promise.reject(error);
  const wrap = UseInterceptors(interceptor(map(({ n }) => ({ data: n }))));
  const filter = { catch: (error, host) => host.getArgByIndex(1).status(418).send({ error }) };
  type Response = [status: number, () => MethodDecorator[], (n: number, res) => unknown];
  const responses: Record<string, Response> = {
    'JSON with a status and headers': [
      202,
      () => [HttpCode(202), Header('X-Fixed', 'yes')],
      (n, res) => (res.header('Location', `/orders/${n}`), { n }),
    ],
    text: [201, () => [], (n) => `é ${n}`],
    'no content': [204, () => [HttpCode(204)], () => {}],
    'a redirect': [303, () => [Redirect('/', 303)], (n) => ({ url: `/orders/${n}` })],
    'a binary stream': [
      201,
      () => [],
      (n) => new StreamableFile(Readable.from([Buffer.of(255, n), Buffer.of(0)])),
    ],
    'an Observable': [201, () => [], (n) => defer(async () => ({ n }))],
    'a result that an interceptor wraps': [201, () => [wrap], (n) => ({ n })],
    'an HttpException': [402, () => [], (n) => fail(new HttpException({ n }, 402))],
    'an unknown error': [500, () => [], () => fail(new Error('from the handler'))],
    'an error that a filter answers': [418, () => [UseFilters(filter)], (n) => fail(n)],
  };
  for (const [what, [status, decorators, respond]] of Object.entries(responses)) {
    it(`replays ${what}`, async () => {
      const site = newSite();
      let runs = 0;
      const handler = (res: unknown) => respond(++runs, res);
      addRoute(site, [Post(), ...decorators(), once()], [Res({ passthrough: true })], handler);
      const [first, second] = [await send(site), await send(site)];
      expect([first.status, runs]).to.eql([status, 1]);
      expect(essence(second)).to.eql(essence(first));
      const marks = [first, second].map(({ headers }) => headers['idempotent-replayed']);
      expect(marks).to.eql([undefined, 'true']);
      expect(site.app.errors).to.have.length(Number(status === 500));
    });
  }

  it('replays what a handler has sent through @Res', async () => {
    const site = newSite();
    let runs = 0;
    serve(
      site,
      [once()],
      [Res()],
      (res) => void setImmediate(() => res.status(207).send([++runs])),
    );
    const [first, second] = [await send(site), await send(site)];
    expect(essence(second))
      .to.eql(essence(first))
      .and.deep.include({ status: 207, body: [1] });
  });

  it('lets a replay meet no interceptor, pipe or filter', async () => {
    const site = newSite();
    const met: string[] = [];
    nestOf(site).configure = (app) =>
      app
        .useGlobalInterceptors(interceptor(tap({ subscribe: () => met.push('interceptor') })))
        .useGlobalPipes({ transform: () => met.push('pipe') });
    serve(site, [UseFilters({ catch: () => met.push('filter') }), once()], [Body()], () => ({}));
    await send(site);
    await send(site);
    expect(met).to.eql(['interceptor', 'pipe']);
  });

  it("gives a replay this request's CORS headers and request id, and no cookie", async () => {
    const site = newSite();
    let requests = 0;
    nestOf(site).configure = (app) => app.enableCors({ origin: true });
    const label = {
      canActivate: (context) => !!context.getArgByIndex(1).header('X-Id', ++requests),
    };
    const handler = (res) => void res.header('Set-Cookie', 'session=1');
    serve(site, [UseGuards(label), once()], [Res({ passthrough: true })], handler);
    await send(site, undefined, { Origin: 'https://a.example' });
    const { headers } = await send(site, undefined, { Origin: 'https://b.example' });
    expect(headers).to.include({
      'idempotent-replayed': 'true',
      'access-control-allow-origin': 'https://b.example',
      'x-id': '2',
    });
    expect(headers).not.to.have.property('set-cookie');
  });

  it("replays through the platform's own rewriting of bodies, once", async () => {
    const site = newSite();
    nestOf(site).configure = (app) => {
      if (name.endsWith('Express')) return app.use(compression({ threshold: 0 }));
      const fastify = app.getHttpAdapter().getInstance();
      return void fastify.addHook('onSend', async (_request, _reply, body) => `[${body}]`);
    };
    serve(site, [once()], [], () => ({ id: 1 }));
    const [first, second] = [await send(site), await send(site)];
    expect(first.body).to.eql(name.endsWith('Express') ? { id: 1 } : [{ id: 1 }]);
    expect(essence(second)).to.eql(essence(first));
  });

  it('answers 400, 409 and 422 as exceptions that are not logged', async () => {
    const site = newSite();
    const work = slow();
    serve(site, [once()], [], work.handler);
    expect((await site.send()).body.code).to.equal('LOCK_KEY_INVALID');
    const first = send(site, { id: 1 });
    await work.entered;
    const { status, body, headers } = await send(site, { id: 1 });
    expect([status, body.code, headers['retry-after']]).to.eql([409, 'LOCK_BUSY', '1']);
    work.resume();
    await first;
    const other = await send(site, { id: 2 });
    expect([other.status, other.body.code]).to.eql([422, 'IDEMPOTENCY_MISMATCH']);
    expect([work.runs, site.app.errors]).to.eql([1, []]);
  });

  it('gives every waiter the replay, and passes GET and a request without a key', async () => {
    const site = newSite();
    const work = slow(() => [work.runs]);
    serve(site, [once({ timeOut: 60_000, required: false })], [], work.handler);
    const answers = Array.from({ length: 5 }, () => send(site));
    await work.entered;
    await site.untilWaiting(4);
    work.resume();
    for (const { body } of await Promise.all(answers)) expect(body).to.eql([1]);
    expect((await site.send()).body).to.eql([2]);
    const read = await site.send('/', { method: 'get', headers: { 'Idempotency-Key': 'a' } });
    expect(read.body).to.eql([3]);
  });

  const endings = {
    'a value': () => ({ id: 1 }),
    'an Observable': () => defer(async () => ({ id: 1 })),
    'an exception': () => fail(new HttpException({ id: 1 }, 402)),
  };
  for (const [ending, finish] of Object.entries(endings)) {
    it(`keeps ${ending} whose client has left, for its retry`, async () => {
      const site = newSite();
      const work = slow(finish);
      serve(site, [once({ timeOut: 60_000 }), LockAction()], [], work.handler);
      await abandon(site, work.entered, KEYED);
      work.resume();
      expect([(await send(site)).body, work.runs]).to.eql([{ id: 1 }, 1]);
    });
  }

  for (const position of ['above', 'below']) {
    const beside = (own: MethodDecorator, other: MethodDecorator) =>
      position === 'above' ? [own, other] : [other, own];

    it(`is outside a @LockAction that it stands ${position}`, async () => {
      const site = newSite();
      serve(
        site,
        beside(once(), LockAction({ key: 'k', status: 423 })),
        [CurrentLock()],
        (lock: Lock) => lock.keys,
      );
      const held = await site.locker.lock('k');
      expect((await send(site)).status).to.equal(423);
      await held.unlock();
      expect((await send(site)).body).to.eql(['RedisLock:k']);
      await site.locker.lock('k');
      expect((await send(site)).headers['idempotent-replayed']).to.equal('true');
    });

    it(`comes after a guard that it stands ${position}, and keeps users apart`, async () => {
      const site = newSite();
      const canActivate = (context) => {
        const request = context.getArgByIndex(0);
        request.user = { id: request.headers['x-user'] };
        return !request.headers['x-banned'];
      };
      let runs = 0;
      serve(site, beside(once({ scope: '<user.id>' }), UseGuards({ canActivate })), [], () => [
        ++runs,
      ]);
      const bodyFor = async (user: string) => (await send(site, {}, { 'x-user': user })).body;
      expect([await bodyFor('a'), await bodyFor('b'), await bodyFor('a')]).to.eql([[1], [2], [1]]);
      expect((await send(site, {}, { 'x-user': 'a', 'x-banned': '1' })).status).to.equal(403);
    });
  }

  it("keeps a fallback's answer, and nothing for a waiter whose client left", async () => {
    const site = newSite();
    const locked = LockAction({
      key: 'k',
      timeOut: 60_000,
      maxWaiters: 1,
      fallback: () => ['queued'],
    });
    serve(site, [once({ timeOut: 60_000 }), locked], [], () => ['ran']);
    const held = await site.locker.lock('k');
    const other = { 'Idempotency-Key': 'b' };
    const whileWaiting = async () => {
      await until(() => site.events.acquired.length === 2);
      await site.untilWaiting(1);
      expect((await send(site, undefined, other)).body).to.eql(['queued']);
    };
    await abandon(site, whileWaiting(), KEYED);
    await held.unlock();
    expect((await send(site)).body).to.eql(['ran']);
    expect((await send(site, undefined, other)).body).to.eql(['queued']);
  });

  it("keeps a timeout's 408, so that three attempts start the handler once", async () => {
    const site = newSite();
    const work = slow();
    const late = interceptor(timeout({ first: 5, with: () => fail(new HttpException('', 408)) }));
    serve(site, [UseInterceptors(late), once()], [], work.handler);
    expect((await send(site)).status).to.equal(408);
    work.resume();
    for (const retry of [await send(site), await send(site)]) {
      expect([retry.status, retry.headers['idempotent-replayed']]).to.eql([408, 'true']);
    }
    expect(work.runs).to.equal(1);
  });

  it("frees the key after a pipe's 400, so that the corrected request runs", async () => {
    const site = newSite();
    serve(site, [once()], [Body('id', ParseIntPipe)], (id: number) => [id]);
    expect((await send(site, { id: 'x' })).status).to.equal(400);
    expect((await send(site, { id: '7' })).body).to.eql([7]);
  });

  it('runs no handler whose pipe has outlasted a timeout, and with it the key', async () => {
    const site = newSite();
    const [pipe, work] = [slow(), slow()];
    const late = interceptor(timeout({ first: 5, with: () => fail(new HttpException('', 408)) }));
    serve(site, [UseInterceptors(late), once()], [Body({ transform: pipe.handler })], work.handler);
    expect((await send(site)).status).to.equal(408);
    pipe.resume();
    await site.expectAllReleased();
    expect(work.runs).to.equal(0);
  });

  it("keeps the last attempt of an interceptor's retry", async () => {
    const site = newSite();
    let runs = 0;
    const flaky = () => (++runs === 1 ? fail(new Error('Try again')) : [runs]);
    serve(site, [UseInterceptors(interceptor(retry(1))), once(), LockAction()], [], flaky);
    expect([(await send(site)).body, (await send(site)).body]).to.eql([[2], [2]]);
  });
});
