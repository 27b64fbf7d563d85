import { Body, Global, Injectable, Module, Post, Scope } from '@nestjs/common';
import { HttpException, SetMetadata } from '@nestjs/common';
import { ExternalContextCreator, LazyModuleLoader, ModuleRef } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { expect } from 'chai';
import { defer } from 'rxjs';
import sinon from 'sinon';
import { CurrentLock, Idempotent, InjectLocker } from '../../src/adapters/nestjs/index.js';
import { LockAction, ReqlockModule } from '../../src/adapters/nestjs/index.js';
import { createLocker, type Lock, type Locker } from '../../src/index.js';
import { compile, controller, decorate } from '../http/support/nest-app.js';
import { rejection } from '../support/wait.js';

/** A new class each time, whose `pay` returns the keys that it holds. */
function payments(options: object = { key: 'pay:<args[0]>' }) {
  const ran = sinon.spy((lock?: Lock): unknown => lock?.keys);
  class Payments {
    async pay(_id?: unknown, lock?: Lock) {
      return ran(lock);
    }
  }
  decorate(Payments, 'pay', [LockAction(options)], [undefined, CurrentLock()]);
  return { Payments, ran };
}

async function expectMistake(promise: Promise<unknown>, advice: RegExp) {
  const error = await rejection(promise);
  expect(error.message).to.match(advice);
  expect(error.code).to.equal('LOCK_CONFIG_INVALID');
}

describe("NestJS: @LockAction on a provider's method", () => {
  it('reads its key from the arguments, and refuses with an HttpException', async () => {
    const { Payments } = payments();
    const app = await compile({ providers: [Payments] });
    expect(await app.get(Payments).pay(1)).to.eql(['RedisLock:pay:1']);
    await app.get<Locker>('ReqlockLocker').lock('pay:1');
    const error = await rejection(app.get(Payments).pay(1));
    expect(error).to.be.instanceOf(HttpException).and.include({ code: 'LOCK_BUSY', status: 429 });
  });

  it('has fallbacks, fencing and several keys', async () => {
    const fallback = (id: unknown, { code }: { code: string }) => [id, code];
    const [several, fenced] = [
      payments({ key: '<args[0][*]>', fallback }),
      payments({ fencing: true }),
    ];
    const app = await compile({ providers: [several.Payments, fenced.Payments] });
    await app.get<Locker>('ReqlockLocker').lock('c');
    expect(await app.get(several.Payments).pay(['a', 'b'])).to.have.length(2);
    expect(await app.get(several.Payments).pay(['c'])).to.eql([['c'], 'LOCK_BUSY']);
    await app.get(fenced.Payments).pay();
    expect(fenced.ran.firstCall.firstArg.fencingToken).to.equal(1);
  });

  for (const scope of ['REQUEST', 'TRANSIENT'] as const) {
    it(`works in the scope ${scope}`, async () => {
      const { Payments } = payments();
      Injectable({ scope: Scope[scope] })(Payments);
      const app = await compile({ providers: [Payments] });
      expect(await (await app.resolve(Payments)).pay(1)).to.eql(['RedisLock:pay:1']);
    });
  }

  it('works when it is inherited, or called through super', async () => {
    const { Payments } = payments();
    class Inherits extends Payments {}
    class Overrides extends Payments {
      override pay() {
        return super.pay('super');
      }
    }
    const app = await compile({ providers: [Inherits, Overrides] });
    expect(await app.get(Inherits).pay(1)).to.eql(['RedisLock:pay:1']);
    expect(await app.get(Overrides).pay()).to.eql(['RedisLock:pay:super']);
  });

  it('works in a lazy module, and on an instance from ModuleRef.create', async () => {
    const [lazy, created] = [payments(), payments()];
    class Lazy {}
    Module({ providers: [lazy.Payments] })(Lazy);
    const app = await compile({});
    const loaded = await app.get(LazyModuleLoader).load(() => Lazy, { logger: false });
    expect(await loaded.get(lazy.Payments).pay(1)).to.eql(['RedisLock:pay:1']);
    const instance = await app.get(ModuleRef).create(created.Payments);
    expect(await instance.pay(2)).to.eql(['RedisLock:pay:2']);
  });

  it('works from onModuleInit to onApplicationShutdown, after which the locker is closed', async () => {
    const { Payments, ran } = payments();
    class Jobs extends Payments {
      onModuleInit = () => this.pay('start');
      onApplicationShutdown = () => this.pay('end');
    }
    const app = await (await compile({ providers: [Jobs] })).init();
    await app.close();
    expect(ran.returnValues).to.eql([['RedisLock:pay:start'], ['RedisLock:pay:end']]);
    expect(await rejection(app.get(Jobs).pay(1))).to.include({ code: 'LOCK_CLOSED' });
  });

  it("uses its own application's locker, with two in one process", async () => {
    const { Payments } = payments();
    const lockers = ['a', 'b'].map((sysCode) => createLocker({ store: 'memory', sysCode }));
    const [a, b] = await Promise.all(
      lockers.map((each) => compile({ providers: [Payments] }, each)),
    );
    expect(await a!.get(Payments).pay(1)).to.eql(['a:RedisLock:pay:1']);
    await a!.close();
    expect(await b!.get(Payments).pay(1)).to.eql(['b:RedisLock:pay:1']);
  });

  it('works on a handler of another transport, and keeps its metadata', async () => {
    const decorators = [LockAction({ key: '<args[0].id>' }), SetMetadata('pattern', 'orders')];
    const Consumer = controller(
      decorators,
      [undefined, CurrentLock()],
      (_, { keys }: Lock) => keys,
    );
    const app = await compile({ controllers: [Consumer] });
    const consumer = app.get(Consumer);
    expect(Reflect.getMetadata('pattern', consumer.handle)).to.equal('orders');
    // GraphQL calls its resolvers through this.
    const call = app.get(ExternalContextCreator).create(consumer, consumer.handle, 'handle');
    expect(await call({ id: 7 })).to.eql(['RedisLock:7']);
  });
});

describe('NestJS: ReqlockModule', () => {
  it('takes its options from a factory, and gives its locker to every module', async () => {
    class Config {}
    Module({ providers: [{ provide: 'CODE', useValue: 'shop' }], exports: ['CODE'] })(Config);
    class Jobs {
      constructor(readonly locker: Locker) {}
    }
    InjectLocker()(Jobs, undefined, 0);
    class Feature {}
    Module({ providers: [Jobs] })(Feature);
    const locks = ReqlockModule.forRootAsync({
      imports: [Config],
      inject: ['CODE'],
      useFactory: async (sysCode: string) => ({ store: 'memory', sysCode }),
    });
    const app = await Test.createTestingModule({ imports: [Feature, locks] }).compile();
    expect((await app.get(Jobs).locker.lock('k')).keys).to.eql(['shop:RedisLock:k']);
  });

  it('closes its locker after the hook of a global module that is imported before it', async () => {
    const { Payments, ran } = payments();
    class Outbox extends Payments {
      onApplicationShutdown = () => this.pay('end');
    }
    class Early {}
    Reflect.decorate([Global(), Module({ providers: [Outbox] })], Early);
    const imports = [Early, ReqlockModule.forRoot({ store: 'memory' })];
    const app = await (await Test.createTestingModule({ imports }).compile()).init();
    await app.close();
    expect(ran.returnValues).to.eql([['RedisLock:pay:end']]);
    expect(await rejection(app.get(Outbox).pay(1))).to.include({ code: 'LOCK_CLOSED' });
  });

  const close = { drainMs: 0, force: true };
  const withModule = (locks: object) => Test.createTestingModule({ imports: [locks as never] });
  const useFactory = () => ({ store: 'memory' }) as const;
  const waysToClose = {
    forRoot: () => withModule(ReqlockModule.forRoot({ store: 'memory', close })),
    forRootAsync: () => withModule(ReqlockModule.forRootAsync({ useFactory, close })),
    'an overridden provider': () =>
      withModule(ReqlockModule.forRootAsync({ useFactory }))
        .overrideProvider('ReqlockCloseOptions')
        .useValue(close),
  };
  for (const [way, builder] of Object.entries(waysToClose)) {
    it(`takes the options of close from ${way}, also for a replaced locker`, async () => {
      const locker = createLocker({ store: 'memory' }).on('lost', () => {});
      const closing = sinon.spy(locker, 'close');
      const app = await builder().overrideProvider('ReqlockLocker').useValue(locker).compile();
      const { signal } = await locker.lock('k');
      await app.close();
      expect([closing.args, signal.aborted]).to.eql([[[close]], true]);
    });
  }

  it('stops the start if the options of close are wrong, or in the wrong place', async () => {
    const misspelt = ReqlockModule.forRoot({ store: 'memory', close: { drain: 0 } as never });
    await expectMistake(withModule(misspelt).compile(), /Did you mean "drainMs"/);
    const misplaced = ReqlockModule.forRootAsync({
      useFactory: () => ({ store: 'memory', close }),
    });
    await expectMistake(withModule(misplaced).compile(), /beside useFactory/);
  });
});

describe('NestJS: a mistake in wiring', () => {
  it('throws where the class is declared, if it can be seen there', () => {
    const locker = createLocker({ store: 'memory' });
    const apply = (...decorators: MethodDecorator[]) => controller(decorators, [], () => {});
    const mistakes: [() => unknown, RegExp][] = [
      [() => LockAction(locker as never), /takes no locker/],
      [() => LockAction((() => locker) as never), /takes no locker/],
      [() => LockAction({ timeout: 5 } as never), /Did you mean "timeOut"/],
      [() => LockAction({ lockArg: 1 } as never), /@CurrentLock/],
      [() => Idempotent({ scope: 's', ttl: 5 } as never), /Did you mean "retention"/],
      [() => apply(LockAction({ fallback: 'queue' })), /not a method of its class/],
      [() => apply(Idempotent({ scope: 's' }), Idempotent({ scope: 's' })), /twice/],
      [() => controller([], [CurrentLock(), CurrentLock()], () => {}), /twice/],
      [() => Reflect.decorate([LockAction() as never], class {}), /for the methods/],
      [() => LockAction()(class {}, 'staticMethod', {}), /for the methods/],
      [() => LockAction()(() => {}, { kind: 'method' } as never, {}), /experimentalDecorators/],
      [() => ReqlockModule.forRootAsync({} as never), /useFactory .* must be a function/],
      [() => ReqlockModule.forRootAsync({ useClass: Object } as never), /no option "useClass"/],
    ];
    for (const [mistake, advice] of mistakes) expect(mistake, String(mistake)).to.throw(advice);
  });

  const atStart: Record<string, [() => MethodDecorator[], RegExp]> = {
    'args on a route': [() => [LockAction({ key: '<args[0]>' }), Post()], /params, query, body/],
    'the request on a method': [() => [LockAction({ key: '<body.id>' })], /one of args/],
    'an HTTP option on a method': [() => [LockAction({ abortGrace: 1 })], /HTTP routes only/],
    'two kinds of lock': [() => [LockAction({ mode: 'read', permits: 2 })], /two kinds/],
    '@Idempotent on a method': [() => [Idempotent({ scope: 's' })], /runOnce/],
    '@Idempotent without a scope': [() => [Post(), Idempotent({} as never)], /needs a scope/],
    '@CurrentLock alone': [() => [Post()], /neither @LockAction nor @Idempotent/],
  };
  for (const [mistake, [decorators, advice]] of Object.entries(atStart)) {
    it(`stops the start, and names the method: ${mistake}`, async () => {
      const start = compile({ controllers: [controller(decorators(), [CurrentLock()], () => {})] });
      await expectMistake(start, advice);
      await expectMistake(start, /Orders\.handle/);
    });
  }

  it('stops the start if the module is missing, even where another application has it', async () => {
    const { Payments } = payments();
    const Orders = controller([Post(), LockAction()], [], () => {});
    for (const metadata of [{ providers: [Payments] }, { controllers: [Orders] }]) {
      await compile(metadata);
      const { message } = await rejection(Test.createTestingModule(metadata).compile());
      expect(message).to.include('ReqlockModule.forRoot()');
    }
  });

  it('stops the start if the module is there twice, or has no store', async () => {
    await expectMistake(compile({ imports: [ReqlockModule.forRoot({ store: 'memory' })] }), /once/);
    const imports = [ReqlockModule.forRoot({ redis: undefined })];
    await expectMistake(Test.createTestingModule({ imports }).compile(), /REDIS_URL/);
  });

  it('fails the call on an instance that Nest has not made, or not finished', async () => {
    const { Payments, ran } = payments();
    class Eager extends Payments {
      early = expectMistake(this.pay(1), /after the constructor/);
    }
    const made = { provide: 'made', useFactory: () => new Payments() };
    const app = await compile({ providers: [Payments, Eager, made] });
    const { pay } = app.get(Payments);
    for (const call of [new Payments().pay(1), app.get('made').pay(1), pay(1)]) {
      await expectMistake(call, /Payments\.pay has no locker/);
    }
    await app.get(Eager).early;
    expect(ran.called).to.be.false;
  });

  for (const [name, decorator] of Object.entries({ LockAction, Idempotent })) {
    it(`fails a call to a route with @${name} that is not an HTTP request`, async () => {
      const ran = sinon.spy();
      const options = name === 'Idempotent' ? { scope: 's' } : {};
      const Orders = controller([decorator(options as never), Post()], [Body()], ran);
      const app = await compile({ controllers: [Orders] });
      const orders = app.get(Orders);
      const external = app.get(ExternalContextCreator);
      const unset = [undefined, undefined, undefined, undefined] as const;
      const enhancers = { filters: false, guards: true, interceptors: true };
      const viaRpc = external.create(orders, orders.handle, 'handle', ...unset, enhancers, 'rpc');
      for (const call of [() => orders.handle({}), () => orders.handle(), () => viaRpc({})]) {
        await expectMistake(call() as Promise<unknown>, /not called for an HTTP request/);
      }
      expect(ran.called).to.be.false;
    });
  }

  it('fails a method whose Observable or generator would run after the release', async () => {
    const ran = sinon.spy();
    const generator = async function* () {
      yield ran();
    };
    for (const work of [() => defer(ran), generator]) {
      const Jobs = controller([LockAction()], [], work);
      const app = await compile({ providers: [Jobs] });
      await expectMistake(app.get(Jobs).handle() as Promise<unknown>, /lastValueFrom/);
    }
    expect(ran.called).to.be.false;
  });
});
