import { Body, Header, HttpException, Inject, Post, UseInterceptors } from '@nestjs/common';
import { Controller, Sse, type ExceptionFilter } from '@nestjs/common';
import { expect } from 'chai';
import { setTimeout as pause } from 'node:timers/promises';
import { map, retry } from 'rxjs';
import { CurrentLock, LockAction } from '../../src/adapters/nestjs/index.js';
import { isLockError, type LockError } from '../../src/index.js';
import { decorate } from '../http/support/nest-app.js';
import type { Site } from '../http/support/site.js';
import { addRoute, interceptor, nestOf, onEachPlatform, serve } from './support.js';

const BUSY = { code: 'LOCK_BUSY', errorMsg: 'Later' };
const options = { key: 'k', errorMsg: 'Later' };

/** Serves '/' with a route that has no decorator of reqlock, and calls a locked provider. */
function serveProvider(site: Site) {
  class Payments {
    async pay() {}
  }
  decorate(Payments, 'pay', [LockAction(options)]);
  serve(site, [], [], function (this: { payments: Payments }) {
    return this.payments.pay();
  });
  Inject(Payments)(nestOf(site).controllers[0]!.prototype, 'payments');
  nestOf(site).providers.push(Payments);
}

onEachPlatform('a refusal', (newSite) => {
  const origins: Record<string, (site: Site) => void> = {
    'a route': (site) => serve(site, [LockAction(options)], [], () => ({})),
    'a route that sends CSV': (site) =>
      serve(site, [Header('Content-Type', 'text/csv'), LockAction(options)], [], () => 'a,b'),
    "a provider's method": serveProvider,
    'the injected locker': (site) =>
      serve(site, [], [], () => site.locker.withLock('k', () => ({}), { errorMsg: 'Later' })),
  };
  for (const [origin, setUp] of Object.entries(origins)) {
    it(`from ${origin} has the usual body and Retry-After, and is not logged`, async () => {
      const site = newSite();
      setUp(site);
      await site.locker.withLock('k', () => {}, { cooldown: 60_000 });
      const { status, type, body, headers } = await site.send();
      expect([status, type, body, site.app.errors]).to.eql([429, 'application/json', BUSY, []]);
      expect(Number(headers['retry-after'])).to.be.within(40, 60);
    });

    it(`from ${origin} reaches a filter as an HttpException that isLockError knows`, async () => {
      const site = newSite();
      let caught!: HttpException & LockError;
      const filter: ExceptionFilter = {
        catch: (error, host) => ((caught = error), host.getArgByIndex(1).status(409).send({})),
      };
      nestOf(site).configure = (app) => app.useGlobalFilters(filter);
      setUp(site);
      await site.locker.lock('k');
      const { status, headers } = await site.send();
      expect([status, headers['retry-after']]).to.eql([409, '1']);
      expect([caught instanceof HttpException, isLockError(caught)]).to.eql([true, true]);
      expect([caught.code, caught.message, caught.keys]).to.eql([
        BUSY.code,
        'Later',
        ['RedisLock:k'],
      ]);
      expect(JSON.stringify(caught)).not.to.include('RedisLock');
    });
  }

  it("leaves no header on the success of an interceptor's retry", async () => {
    const site = newSite();
    const held = await site.locker.lock('k');
    const again = interceptor(retry({ count: 1, delay: () => held.unlock() }));
    nestOf(site).configure = (app) => app.useGlobalInterceptors(again);
    serve(site, [Header('Content-Type', 'text/csv'), LockAction(options)], [], () => 'a,b');
    const { status, type, headers } = await site.send();
    expect([status, type, headers['retry-after']]).to.eql([200, 'text/csv', undefined]);
  });

  it('is replaced by the result of a fallback method, which passes the interceptors', async () => {
    const site = newSite();
    class Orders {
      tenant = 't1';
      create() {}
      queue(dto: object, error: LockError) {
        return { dto, code: error.code, tenant: this.tenant };
      }
    }
    const wrap = interceptor(map((data) => ({ data })));
    const decorators = [Post(), UseInterceptors(wrap), LockAction({ key: 'k', fallback: 'queue' })];
    decorate(Orders, 'create', decorators, [Body(), CurrentLock()]);
    Controller()(Orders);
    nestOf(site).controllers.push(Orders);
    await site.locker.lock('k');
    const { status, body } = await site.send('/', { body: { id: 1 } });
    expect([status, body.data]).to.eql([201, { dto: { id: 1 }, code: 'LOCK_BUSY', tenant: 't1' }]);
  });

  it('costs an event stream without a lock nothing: its late error keeps its status', async () => {
    const site = newSite();
    addRoute(site, [Sse()], [], () =>
      pause(5).then(() => Promise.reject(new HttpException('', 404))),
    );
    expect((await site.send('/', { method: 'get' })).status).to.equal(404);
  });
});
