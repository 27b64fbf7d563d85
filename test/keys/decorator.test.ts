import 'reflect-metadata';
import { expect } from 'chai';
import sinon from 'sinon';
import { createLocker, LockAction, type Locker, type LockEvent } from '../../src/index.js';
import { gate, rejection, until } from '../support/wait.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- one suite drives both kinds of decorator */
type Work = (this: any, ...args: any[]) => unknown;
type Decorator = (...args: any[]) => any;

class Base {
  locker?: Locker;
  tenant = 't1';
  whenBusy(...args: unknown[]) {
    return { tenant: this.tenant, args };
  }
}

/** Each decorates `update`, with the decorators listed from the outermost. */
const styles = {
  standard(work: Work, lock: Decorator, inner: Decorator = () => {}) {
    class Orders extends Base {
      @lock
      @inner
      async update(dto?: unknown, options?: unknown) {
        return work.call(this, dto, options);
      }
    }
    return new Orders();
  },
  legacy(work: Work, lock: Decorator, inner: Decorator = () => {}) {
    class Orders extends Base {
      async update(dto?: unknown, options?: unknown) {
        return work.call(this, dto, options);
      }
    }
    // What TypeScript emits under experimentalDecorators.
    const { prototype } = Orders;
    const plain = Object.getOwnPropertyDescriptor(prototype, 'update');
    Object.defineProperty(
      prototype,
      'update',
      Reflect.decorate([lock, inner], prototype, 'update', plain),
    );
    return new Orders();
  },
};

const failure = new Error('from the method');

for (const [style, decorate] of Object.entries(styles)) {
  describe(`@LockAction as a ${style} decorator`, () => {
    let locker: Locker;
    beforeEach(() => (locker = createLocker({ store: 'memory' })));
    // Some tests leave a lock held, to make the key busy.
    afterEach(() => locker.on('lost', () => {}).close({ drainMs: 0, force: true }));

    const orders = (options: object, work: Work = () => 'done') =>
      decorate(work, LockAction(locker, { key: 'k', ...options }));
    const isHeld = async (key = 'k') => (await locker.inspect(key)) !== null;

    it('holds the key of its arguments while the method runs on its instance', async () => {
      const work = gate();
      const service = orders({ key: 'order:<args[0].query.id>' }, async function (_dto, options) {
        await work.opened;
        return [this.tenant, options];
      });
      const first = service.update({ query: { id: 1 } }, 'second');
      await until(() => isHeld('order:1'));
      const busy = await rejection(service.update({ query: { id: '1' } }));
      expect(busy).to.include({ code: 'LOCK_BUSY', status: 429 });
      work.open();
      expect(await first).to.eql(['t1', 'second']);
      expect(await isHeld('order:1')).to.be.false;
    });

    it("releases, and rejects with the method's own error", async () => {
      const service = orders({ fallback: 'whenBusy' }, () => Promise.reject(failure));
      expect(await rejection(service.update())).to.equal(failure);
      expect(await isHeld()).to.be.false;
    });

    it('rejects an unusable key without running the method or its fallback', async () => {
      const work = sinon.spy();
      const service = orders({ key: '<args[0].id>', fallback: work }, work);
      expect(await rejection(service.update({}))).to.include({ code: 'LOCK_KEY_INVALID' });
      expect(work.called).to.be.false;
    });

    it('calls key, skip and errorMsg with the instance and the arguments', async () => {
      const [key, errorMsg] = [sinon.stub().resolves('k'), sinon.stub().returns('Later')];
      const skip = sinon.spy(async (dto) => dto === 'dry');
      const service = orders({ key, skip, errorMsg });
      await locker.lock('k');
      expect(await service.update('dry')).to.equal('done');
      expect((await rejection(service.update('dto'))).message).to.equal('Later');
      for (const { lastCall } of [key, skip, errorMsg]) {
        expect([lastCall.thisValue === service, lastCall.args]).to.eql([true, ['dto']]);
      }
    });

    for (const fallback of ['whenBusy', Base.prototype.whenBusy]) {
      it(`returns the result of a fallback ${typeof fallback}, whose error follows every parameter`, async () => {
        await locker.lock('k');
        const { tenant, args } = (await orders({ fallback }).update('dto')) as any;
        expect([tenant, args[0], args[1], args[2].code]).to.eql([
          't1',
          'dto',
          undefined,
          'LOCK_BUSY',
        ]);
      });
    }

    it('rejects as busy when the fallback fails, with that failure as the cause', async () => {
      const events: LockEvent[] = [];
      locker.on('fallbackError', (event) => events.push(event));
      await locker.lock('k');
      const service = orders({ key: () => 'k', fallback: sinon.stub().throws(failure) });
      expect(await rejection(service.update())).to.include({ code: 'LOCK_BUSY', cause: failure });
      expect(events.map(({ name, error }) => [name, error])).to.eql([['update', failure]]);
    });

    it('does not take a busy lock inside the method for its own', async () => {
      await locker.lock('inner');
      const service = orders({ fallback: 'whenBusy' }, () => locker.lock('inner'));
      expect(await rejection(service.update())).to.include({ code: 'LOCK_BUSY' });
    });

    it("uses each instance's injected locker, with its defaults", async () => {
      const keys: unknown[] = [];
      const service = decorate(
        () => {},
        LockAction((self) => self.locker),
      );
      for (const key of ['one:<args[0]>', 'two:<args[0]>']) {
        service.locker = createLocker({ store: 'memory', defaults: { key } });
        service.locker.on('acquired', (event) => keys.push(...event.keys));
        await service.update(7);
      }
      expect(keys).to.eql(['RedisLock:one:7', 'RedisLock:two:7']);
    });

    it('says so when no locker was injected, or the method has lost its instance', async () => {
      const service = decorate(
        () => {},
        LockAction((self) => self.locker),
      );
      for (const call of [() => service.update(), service.update]) {
        const { code, message } = await rejection(call());
        expect(code).to.equal('LOCK_CONFIG_INVALID');
        expect(message).to.include('on update found no locker on the instance');
      }
    });

    it("keeps the method's name and length, and what other decorators put on it", () => {
      const post: Decorator = (target, _context, descriptor) => {
        Reflect.defineMetadata('path', '/orders', descriptor?.value ?? target);
        Object.assign(descriptor?.value ?? target, { roles: ['admin'] });
      };
      const { update } = decorate(() => {}, LockAction(locker), post);
      expect(Reflect.getMetadata('path', update)).to.equal('/orders');
      expect([update.name, update.length, (update as any).roles]).to.eql(['update', 2, ['admin']]);
    });

    it('throws its set-up mistakes before any call, also with an injected locker', () => {
      const mistakes: [object, RegExp][] = [
        [{ fallback: 'whenBussy' }, /"whenBussy", which is not a method/],
        [{ fallbackMethod: 'whenBusy' }, /is "fallback" here/],
        [{ key: '<body.id>' }, /must start with one of args/],
        [{ abortGrace: 5 }, /HTTP middleware only/],
        [{ key: ['a', 'b'], fencing: true }, /fencing takes one key/],
      ];
      for (const [options, advice] of mistakes) {
        expect(() => orders(options)).to.throw(advice);
        expect(() =>
          decorate(
            () => {},
            LockAction(() => locker, options),
          ),
        ).to.throw(advice);
      }
      expect(() => decorate(() => {}, LockAction(undefined as never))).to.throw('needs a locker');
    });

    const kinds: [options: object, kind: string, together: number][] = [
      [{ key: '<args[0][*]>' }, 'plain', 1],
      [{ fencing: true }, 'plain', 1],
      [{ mode: 'read' }, 'read', 3],
      [{ mode: 'write' }, 'write', 1],
      [{ permits: 2 }, 'permits', 2],
    ];
    for (const [options, kind, together] of kinds) {
      it(`lets ${together} of 3 calls run under ${JSON.stringify(options)}`, async () => {
        const work = gate();
        let [running, refused] = [0, 0];
        const service = orders(options, () => (running++, work.opened));
        const calls = [1, 2, 3].map((id) => service.update([id, 'k']).catch(() => refused++));
        await until(() => running + refused === 3);
        expect([running, (await locker.inspect('k'))?.kind]).to.eql([together, kind]);
        work.open();
        await Promise.all(calls);
        expect(await isHeld()).to.be.false;
      });
    }

    it('cools down after a method that returns, and not after one that throws', async () => {
      const service = orders({ cooldown: 60_000 }, (fails) => fails && Promise.reject(failure));
      expect(await rejection(service.update(true))).to.equal(failure);
      await service.update(false);
      const { headers } = await rejection(service.update(false));
      expect(Number(headers['Retry-After'])).to.be.within(45, 60);
    });

    it('re-enters its own key under reentrant only', async () => {
      const recurse: Work = function (depth) {
        return depth === 0 ? 'bottom' : this.update(depth - 1);
      };
      expect(await rejection(orders({}, recurse).update(2))).to.include({ code: 'LOCK_BUSY' });
      locker = createLocker({ store: 'memory', reentrant: true });
      expect(await orders({}, recurse).update(2)).to.equal('bottom');
      expect(await isHeld()).to.be.false;
    });

    it('passes the lock at lockArg, also after an omitted argument', async () => {
      const options = { fencing: true, lockArg: 1 };
      const service = orders(options, (dto, lock) => [dto, lock.fencingToken]);
      expect(await service.update('dto')).to.eql(['dto', 1]);
      expect(await service.update()).to.eql([undefined, 2]);
    });

    it('reaches its fencing token by re-entering', async () => {
      locker = createLocker({ store: 'memory', reentrant: true });
      const readToken = () => locker.withLock('k', (lock) => lock.fencingToken, { fencing: true });
      const service = orders({ fencing: true }, readToken);
      const first = (await service.update()) as number;
      expect(await service.update()).to.equal(first + 1);
    });
  });
}

describe('@LockAction', () => {
  const lock: Decorator = LockAction(createLocker({ store: 'memory' }), { fallback: 'whenBusy' });

  it('decorates a static method', async () => {
    class Jobs {
      @lock
      static async run(): Promise<string> {
        return `ran, and ${await this.run()}`;
      }
      static whenBusy() {
        return `${this.name} was busy`;
      }
    }
    expect(await Jobs.run()).to.equal('ran, and Jobs was busy');
  });

  it('refuses anything but a method', () => {
    const onField = () =>
      class {
        @lock
        update = async () => {};
      };
    const legacyUses = [[Base], [Base.prototype, 'tenant'], [Base.prototype, 'id', { get() {} }]];
    for (const use of [onField, ...legacyUses.map((args) => () => lock(...args))]) {
      expect(use).to.throw('decorates methods only');
    }
  });
});
