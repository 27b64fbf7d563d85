import { Body, Get, Param, ParseIntPipe, Post, Query } from '@nestjs/common';
import { DefaultValuePipe, Req, UseGuards, UseInterceptors } from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';
import { expect } from 'chai';
import fc from 'fast-check';
import supertest from 'supertest';
import { CurrentLock, LockAction } from '../../src/adapters/nestjs/index.js';
import type { Lock } from '../../src/index.js';
import { fingerprint } from '../../src/keys/fingerprint.js';
import { rawRequest } from '../http/support/site.js';
import { addRoute, nestOf, onEachPlatform, serve } from './support.js';

const keysOf = (lock: Lock) => lock.keys;
const pipe = (transform: (value: never) => unknown) => ({ transform });

onEachPlatform('the key of a route', (newSiteWith, { name }) => {
  const newSite = () => newSiteWith({ defaults: { namespace: '' } });

  it('is one for 7 and 007 under ParseIntPipe, in a template and in a function', async () => {
    const site = newSite();
    const parameters = [CurrentLock(), Param('id', ParseIntPipe)];
    const key = ({ params, headers }) => `${headers['x-kind']}:${params.id}`;
    addRoute(site, [Post('a/:id'), LockAction({ key: 'order:<params.id>' })], parameters, keysOf);
    addRoute(site, [Post('b/:id'), LockAction({ key })], parameters, keysOf);
    for (const path of ['/a/7', '/a/007', '/b/007']) {
      const { body } = await site.send(path, { headers: { 'x-kind': 'order' } });
      expect(body, path).to.eql(['order:7']);
    }
  });

  it('is on what pipes make of a query, a field and a whole body', async () => {
    class Dto {
      constructor(readonly email: string) {}
    }
    const site = newSite();
    const key = ['<query.ids[*]>', 'page:<query.page>', '<query.raw>', '<body.email>:<body.n>'];
    const parameters = [
      CurrentLock(),
      Query(
        'ids',
        pipe((ids: string) => ids.split(',').map(Number)),
      ),
      Query('page', new DefaultValuePipe(1)),
      Body('n', ParseIntPipe),
      Body(pipe(({ email }: Dto) => new Dto(email.toLowerCase()))),
    ];
    serve(site, [LockAction({ key })], parameters, keysOf);
    const { body } = await site.send('/?ids=01,2&raw=03', { body: { email: 'A@B', n: '04' } });
    expect(body).to.eql(['03', '1', '2', 'a@b:4', 'page:1']);
  });

  it('is the fingerprint of the DTO that a pipe has made of the body, and of the body as sent', async () => {
    class Dto {
      constructor(readonly id: unknown) {}
    }
    const site = newSite();
    const toDto = pipe(({ id }: Dto) => new Dto(new Dto(id)));
    serve(site, [LockAction({ key: '<body|fingerprint>' })], [CurrentLock(), Body(toDto)], keysOf);
    for (const body of [{ id: 1 }, { id: 1, junk: true }, { id: 2 }]) {
      const expected = [{ id: { id: body.id } }, body].map((each) => fingerprint(each, 'the body'));
      expect((await site.send('/', { body })).body).to.have.members(expected);
    }
  });

  it('is the fingerprint of a DTO whose field has a function of its own, as a Decimal does', async () => {
    const site = newSite();
    const toDto = pipe(({ price }: { price: string }) => ({ price: { toJSON: () => price } }));
    serve(site, [LockAction({ key: '<body|fingerprint>' })], [CurrentLock(), Body(toDto)], keysOf);
    const body = { price: '1.50' };
    expect((await site.send('/', { body })).body).to.eql([fingerprint(body, 'the body')]);
  });

  it('reads into the entity that a pipe has loaded, and is never the text behind it', async () => {
    const site = newSite();
    const load = pipe((id: string) => ({ id: Number(id) }));
    const parameters = [CurrentLock(), Param('order', load)];
    addRoute(
      site,
      [Post('a/:order'), LockAction({ key: '<params.order.id>' })],
      parameters,
      keysOf,
    );
    addRoute(site, [Post('b/:order'), LockAction({ key: '<params.order>' })], parameters, keysOf);
    expect((await site.send('/a/007')).body).to.eql(['7']);
    expect((await site.send('/b/007')).body.code).to.equal('LOCK_KEY_INVALID');
  });

  it('leaves the request and the arguments of the handler as they were', async () => {
    const site = newSite();
    const handler = (id: number, request: { params: object }, ...rest: unknown[]) => ({
      id,
      params: request.params,
      rest,
    });
    const locks = [LockAction({ key: '<params.id>' }), LockAction({ key: 'second' })];
    addRoute(site, [Post(':id'), ...locks], [Param('id', ParseIntPipe), Req()], handler);
    expect((await site.send('/007')).body).to.eql({ id: 7, params: { id: '007' }, rest: [] });
  });

  it('reads the user of a middleware, and what a guard below the decorator has set', async () => {
    const site = newSite();
    nestOf(site).configure = (app) =>
      app.use((req, _res, next) => ((req.user = { id: 'u' }), next()));
    const guard = { canActivate: (context) => !!(context.getArgByIndex(0).tenant = 't') };
    const decorators = [UseGuards(guard), LockAction({ key: '<user.id>:<state.tenant>' })];
    serve(site, decorators, [CurrentLock()], keysOf);
    expect((await site.send()).body).to.eql(['u:t']);
  });

  if (name.endsWith('Express')) {
    it('reads a multipart field that FileInterceptor has parsed', async () => {
      const site = newSite();
      const decorators = [
        UseInterceptors(FileInterceptor('file')),
        LockAction({ key: '<body.id>' }),
      ];
      serve(site, decorators, [CurrentLock()], keysOf);
      const upload = supertest(`http://127.0.0.1:${await site.port()}`).post('/');
      const { body } = await upload.field('id', '7').attach('file', Buffer.from('a'), 'a.txt');
      expect(body).to.eql(['7']);
    });
  }

  it('is the value that the handler sees, for any spelling of the URL', async () => {
    const site = newSite();
    const seen: [id: number, keys: readonly string[]][] = [];
    const decorators = [Get('orders/:id'), LockAction({ key: '<params.id>' })];
    addRoute(site, decorators, [Param('id', ParseIntPipe), CurrentLock()], (id, lock: Lock) => {
      seen.push([id, lock.keys]);
    });
    const target = fc
      .tuple(
        fc.constantFrom('/orders/', '/ORDERS/', '/%6Frders/', 'http://localhost/orders/'),
        fc.stringMatching(/^(-|%2D)?(0|%30){0,2}([0-9]|%3[0-9])$/),
        fc.constantFrom('', '/', '?id=1', '#x'),
      )
      .map((parts) => rawRequest(parts.join(''), 'GET', 'Connection: close'));
    for (const request of fc.sample(target, { seed: 13, numRuns: 60 })) {
      await (
        await site.open(request)
      ).closed;
    }
    expect(seen.length).to.be.above(20);
    for (const [id, keys] of seen) expect(keys).to.eql([String(id)]);
  });
});
