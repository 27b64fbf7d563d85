import { expect } from 'chai';
import express from 'express';
import supertest from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { createLocker, LockAction, type Locker } from '../../src/index.js';
import { onEachStore } from '../idempotency/support.js';
import { gate, rejection } from '../support/wait.js';

onEachStore('permits as a function', (store) => {
  let locker: Locker;
  let exit: ReturnType<typeof gate<void>>;
  beforeEach(() => ((locker = createLocker(store())), (exit = gate())));
  afterEach(() => (exit.open(), locker.close()));

  function reports(options = {}) {
    class Reports {
      plans: Record<string, unknown> = { free: 1, pro: 3 };

      @LockAction(locker, {
        key: 'report:<args[0]>',
        async permits(this: Reports, tenant: string) {
          return this.plans[tenant] as number;
        },
        ...options,
      })
      async build(_tenant: string, work: () => unknown = () => 'ran') {
        return await work();
      }
    }
    const service = new Reports();
    /** Resolves once the call holds its permit, with a function that ends it. */
    const hold = async (tenant: string) => {
      const [entry, own] = [gate(), gate()];
      const work = () => (entry.open(), Promise.race([own.opened, exit.opened]));
      const run = service.build(tenant, work);
      await Promise.race([entry.opened, run]);
      return () => (own.open(), run);
    };
    const isBusy = async (tenant: string) =>
      expect((await rejection(service.build(tenant))).code).to.equal('LOCK_BUSY');
    return { service, hold, isBusy };
  }

  it('gives each tenant the limit of its plan', async () => {
    const { hold, isBusy } = reports();
    for (const tenant of ['free', 'pro', 'pro', 'pro']) await hold(tenant);
    await isBusy('free');
    await isBusy('pro');
  });

  it('follows a plan that changes while permits are held, and evicts nobody', async () => {
    const { service, hold, isBusy } = reports();
    const holders = [await hold('free')];
    service.plans.free = 3;
    holders.push(await hold('free'), await hold('free'));
    await isBusy('free');
    service.plans.free = 2;
    await holders.pop()!();
    await isBusy('free');
    expect((await locker.inspect('report:free'))!.holders).to.have.length(2);
    await holders.pop()!();
    expect(await service.build('free')).to.equal('ran');
  });

  it('does not keep a call that has room behind a waiter with a lower limit', async () => {
    const { service, hold } = reports({ timeOut: 5000 });
    const finish = await hold('free');
    const waiter = service.build('free');
    await new Promise(setImmediate);
    service.plans.free = 2;
    expect(await Promise.race([service.build('free', () => 'second'), waiter])).to.equal('second');
    await finish();
    expect(await waiter).to.equal('ran');
  });

  it('names a bad value, and takes no permit', async () => {
    const { service } = reports();
    const values = [undefined, null, 0, -1, 1.5, NaN, Infinity, '3', true];
    for (const value of values) {
      service.plans.odd = value;
      const error = await rejection(service.build('odd', () => expect.fail('It ran')));
      expect([error.code, error.message, error.keys]).to.eql([
        'LOCK_CONFIG_INVALID',
        'reqlock: The result of the permits function of "report:<args[0]>" must be a whole number ' +
          `from 1 up, not ${value === '3' ? '"3"' : value}.`,
        ['RedisLock:report:odd'],
      ]);
    }
    expect(await locker.inspect('report:odd')).to.equal(null);
  });

  it('is not asked about a call that is skipped', async () => {
    expect(await reports({ skip: () => true }).service.build('unknown')).to.equal('ran');
  });

  it('is refused where there is no call to ask about, and beside another kind', async () => {
    const permits = (() => 1) as never;
    const problem = 'must be a whole number from 1 up, not a function';
    expect((await rejection(locker.lock('k', { permits }))).message).to.include(problem);
    expect(() => createLocker({ store: 'memory', defaults: { permits } })).to.throw(problem);
    expect(() => reports({ mode: 'read' })).to.throw('mode and permits');
  });

  it('receives the request in middleware', async () => {
    const permits = (req: express.Request) => Number(req.query.limit);
    const app = express()
      .set('env', 'test')
      .post('/', lockAction(locker, { key: 'k', permits }), (_req, res) => void res.end());
    const held = await locker.lock('k', { permits: 1 });
    await supertest(app).post('/?limit=1').expect(429);
    await supertest(app).post('/?limit=2').expect(200);
    await supertest(app)
      .post('/')
      .expect(500, /not NaN/);
    await held.unlock();
  });
});
