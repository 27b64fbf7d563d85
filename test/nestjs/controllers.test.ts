import { Body, Controller, Injectable, Param, Post, Req, Scope } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import { ApiOperation, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { expect } from 'chai';
import sinon from 'sinon';
import { require as requireAsCommonJs } from 'tsx/cjs/api';
import { CurrentLock, Idempotent, LockAction } from '../../src/adapters/nestjs/index.js';
import type { Lock } from '../../src/index.js';
import { compile, controller, decorate } from '../http/support/nest-app.js';
import { addRoute, nestOf, onEachPlatform, serve } from './support.js';

const keysOf = (lock: Lock) => lock.keys;

/** Another library's decorator that wraps the method, and copies none of its metadata. */
const wrapping: MethodDecorator = (_prototype, _name, descriptor: PropertyDescriptor) => {
  const inner = descriptor.value;
  descriptor.value = function (...args: unknown[]) {
    return inner.apply(this, args);
  };
};

onEachPlatform('a controller', (newSite) => {
  it('is locked wherever the decorator stands', async () => {
    const site = newSite();
    const lock = () => LockAction({ key: 'k' });
    const orders = [
      [lock(), Post('0')],
      [Post('1'), lock()],
      [Post('2'), wrapping, lock()],
      [lock(), Post('3'), wrapping],
      [Post('4'), wrapping, Idempotent({ scope: 's', required: false }), wrapping, lock()],
    ];
    for (const decorators of orders) addRoute(site, decorators, [CurrentLock()], keysOf);
    for (const n of orders.keys()) expect((await site.send(`/${n}`)).body).to.eql(['RedisLock:k']);
  });

  it('is locked when it is request-scoped, and when it inherits its route', async () => {
    const site = newSite();
    const Base = controller([Post(), LockAction({ key: 'k' })], [CurrentLock()], keysOf);
    class Scoped extends Base {}
    class Plain extends Base {}
    Controller({ path: 'scoped', scope: Scope.REQUEST })(Scoped);
    Controller('plain')(Plain);
    nestOf(site).controllers.push(Base, Scoped, Plain);
    for (const path of ['/', '/scoped', '/plain']) {
      expect((await site.send(path)).body).to.eql(['RedisLock:k']);
    }
    await site.expectAllReleased(3);
  });

  it('serves two applications, each with its own locker and records', async () => {
    const sites = ['a', 'b'].map((sysCode) => newSite({ sysCode }));
    const decorators = [Post(), Idempotent({ scope: 's' }), LockAction({ key: 'k' })];
    const Orders = controller(decorators, [CurrentLock()], keysOf);
    for (const site of sites) nestOf(site).controllers.push(Orders);
    for (const site of sites) await site.port();
    const headers = { 'Idempotency-Key': 'a' };
    expect((await sites[0]!.send('/', { headers })).body).to.eql(['a:RedisLock:k']);
    expect((await sites[1]!.send('/', { headers })).body).to.eql(['b:RedisLock:k']);
  });

  it('cannot run a locked route from another route, even by passing the request on', async () => {
    const site = newSite();
    const ran = sinon.spy();
    const Base = controller([Post('base'), LockAction({ key: 'k' })], [Req()], ran);
    class Orders extends Base {
      other(request: unknown) {
        return this.handle(request);
      }
    }
    decorate(Orders, 'other', [Post(), LockAction({ key: 'other' })], [Req()]);
    Controller()(Orders);
    nestOf(site).controllers.push(Orders);
    expect([(await site.send()).status, ran.called]).to.eql([500, false]);
    expect(String(site.app.errors)).to.include('not called for an HTTP request');
    await site.expectAllReleased();
  });

  it("lets a provider re-enter the route's key under reentrant", async () => {
    const site = newSite({ reentrant: true });
    const Payments = controller([LockAction({ key: 'k' })], [CurrentLock()], keysOf);
    nestOf(site).providers.push(Payments);
    let payments: InstanceType<typeof Payments>;
    nestOf(site).configure = (app) => void (payments = app.get(Payments));
    serve(site, [LockAction({ key: 'k' })], [], () => payments.handle());
    expect((await site.send()).body).to.eql(['RedisLock:k']);
    await site.expectAllReleased(2);
  });
});

describe("NestJS: the framework's own tools", () => {
  it('Swagger describes a locked route as it does a plain one', async () => {
    const documents = [];
    for (const locks of [[], [Idempotent({ scope: 's' }), LockAction()]]) {
      const decorators = [Post(':id'), ...locks, ApiOperation({ summary: 'Pays' })];
      const parameters = [Param('id'), Body(), locks[0] && CurrentLock()];
      const module = await compile({ controllers: [controller(decorators, parameters, () => {})] });
      const app = module.createNestApplication(new ExpressAdapter());
      documents.push(SwaggerModule.createDocument(app, new DocumentBuilder().build()));
    }
    expect(documents[1]).to.eql(documents[0]);
    expect(documents[1]!.paths['/{id}']!.post).to.include({ summary: 'Pays' });
  });

  it("Fastify's inject gets a lock, a refusal and a replay", async () => {
    const decorators = [Post(), Idempotent({ scope: 's' }), LockAction({ cooldown: 60_000 })];
    const module = await compile({
      controllers: [controller(decorators, [CurrentLock()], keysOf)],
    });
    const app = await module
      .createNestApplication<NestFastifyApplication>(new FastifyAdapter())
      .init();
    const answers = [];
    for (const key of ['a', 'a', 'b']) {
      const headers = { 'Idempotency-Key': key };
      const { statusCode, body } = await app.inject({
        method: 'POST',
        headers,
        payload: { id: 1 },
        url: '/',
      });
      answers.push(statusCode === 201 ? body : statusCode);
    }
    await app.close();
    expect(answers).to.eql(['["RedisLock:default"]', '["RedisLock:default"]', 429]);
  });

  it("a provider from the CommonJS build uses the ESM build's module", async () => {
    const commonJs = requireAsCommonJs('../../src/adapters/nestjs/index.ts', import.meta.url);
    expect(commonJs.LockAction).not.to.equal(LockAction);
    const Jobs = controller([commonJs.LockAction()], [commonJs.CurrentLock()], keysOf);
    Injectable()(Jobs);
    expect(await (await compile({ providers: [Jobs] })).get(Jobs).handle()).to.eql([
      'RedisLock:default',
    ]);
  });
});
