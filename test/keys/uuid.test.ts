import { createHash } from 'node:crypto';
import { expect } from 'chai';
import fc from 'fast-check';
import { createLocker, LockAction, type Lock, type Locker } from '../../src/index.js';
import { onEachStore } from '../idempotency/support.js';
import { gate, rejection } from '../support/wait.js';
import { compile, keysOf } from './support.js';

const LOWER = '9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d';
const UPPER = LOWER.toUpperCase();
const MIXED = LOWER.replace('bad', 'BAD');
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

describe('a UUID in a key template', () => {
  it('gives the key as it was sent, and the key in lower case', () => {
    const keys = (id: string, template = 'Order:<body.id>') => keysOf(template, { body: { id } });
    expect(keys(LOWER)).to.eql([`Order:${LOWER}`]);
    expect(keys(UPPER)).to.eql([`Order:${UPPER}`, `Order:${LOWER}`]);
    expect(keys(`ID_{${MIXED}}`)).to.eql([`Order:ID_{${MIXED}}`, `Order:ID_{${LOWER}}`]);
    expect(keys(UPPER, '<body.id|lower>')).to.eql([LOWER]);
    expect(keys(UPPER, '<body.id|sha256>')).to.eql([sha256(UPPER), sha256(LOWER)]);
    expect(keys('A', `${UPPER}:<body.id>`)).to.eql([`${UPPER}:A`, `${LOWER}:A`]);
    expect(keys('SKU-AB-12')).to.eql(['Order:SKU-AB-12']);
  });

  it('meets every other spelling of the same UUIDs, and no other UUIDs', () => {
    const spelled = (uuid: string, isUpper: boolean[]) =>
      [...uuid].map((digit, at) => (isUpper[at] ? digit.toUpperCase() : digit)).join('');
    const cases = fc.array(fc.boolean(), { minLength: 36, maxLength: 36 });
    const template = fc.constantFrom(
      '<body.a>:<body.b>',
      '<body.a><body.b|sha256>',
      '<body.list[*]>:<body.a>',
      '<body|fingerprint>',
    );
    const uuids = fc.uniqueArray(fc.uuid(), { minLength: 3, maxLength: 3 });
    const property = fc.property(template, uuids, cases, cases, (key, [x, y, z], one, other) => {
      const keys = (a: string, b: string) =>
        keysOf(key, { body: { a, b, list: [b], byId: { [a]: 1, [b]: 2 } } });
      const [canonical] = keys(x!, y!);
      const sent = keys(spelled(x!, one), spelled(y!, other));
      expect(sent).to.include(canonical).and.have.length.at.most(2);
      for (const each of keys(spelled(x!, one), spelled(z!, other)))
        expect(sent).not.to.include(each);
    });
    fc.assert(property, { seed: 18, numRuns: 300 });
  });

  it('counts once against the limit on keys', () => {
    const ids = (length: number) =>
      Array.from({ length }, (_, n) => UPPER.slice(0, -3) + String(n).padStart(3, '0'));
    expect(keysOf('<body.ids[*]>', { body: { ids: ids(100) } })).to.have.length(200);
    expect(() => keysOf('<body.ids[*]>', { body: { ids: ids(101) } })).to.throw('than 100 keys');
  });

  it('is left alone in the result of a key function', async () => {
    expect(await compile(() => UPPER).keysFor([{}])).to.eql([UPPER]);
  });
});

onEachStore('the spellings of a UUID', (store) => {
  let locker: Locker;
  beforeEach(() => (locker = createLocker({ ...store(), reentrant: true })));
  afterEach(() => locker.close({ drainMs: 0 }));

  function service(options = {}) {
    class Orders {
      @LockAction(locker, { key: '<args[0]>', lockArg: 2, ...options })
      async run(_id: string, work: (lock: Lock) => unknown = () => 'ran', lock?: Lock) {
        return await work(lock!);
      }
    }
    const orders = new Orders();
    const hold = async (id: string) => {
      const [entry, exit] = [gate(), gate()];
      const run = orders.run(id, () => (entry.open(), exit.opened));
      await Promise.race([entry.opened, run]);
      return () => (exit.open(), run);
    };
    return { run: orders.run.bind(orders), hold };
  }

  for (const options of [{}, { fencing: true }, { mode: 'write' }, { permits: 1 }]) {
    it(`exclude each other under ${JSON.stringify(options)}, and leave no key`, async () => {
      const { run, hold } = service(options);
      for (const first of [LOWER, UPPER, MIXED]) {
        const finish = await hold(first);
        for (const second of [LOWER, UPPER, MIXED]) {
          expect((await rejection(run(second))).code).to.equal('LOCK_BUSY');
        }
        await finish();
        for (const id of [LOWER, UPPER, MIXED]) expect(await locker.inspect(id)).to.equal(null);
      }
    });
  }

  it('share one limit of permits', async () => {
    const { run, hold } = service({ permits: 2 });
    const holders = [await hold(UPPER), await hold(LOWER)];
    expect((await rejection(run(MIXED))).code).to.equal('LOCK_BUSY');
    await holders.pop()!();
    expect(await run(MIXED)).to.equal('ran');
    await holders.pop()!();
  });

  it('share a cooldown', async () => {
    const { run } = service({ cooldown: 60_000 });
    await run(UPPER);
    expect((await rejection(run(LOWER))).code).to.equal('LOCK_BUSY');
  });

  it('take turns when they wait', async () => {
    const { run } = service({ timeOut: 15_000 });
    let inside = 0;
    const work = async () => (inside++, await new Promise(setImmediate), inside--);
    const ids = Array.from({ length: 30 }, (_, n) => [UPPER, LOWER, MIXED][n % 3]!);
    expect(await Promise.all(ids.map((id) => run(id, work)))).to.eql(Array(30).fill(1));
  });

  it('re-enter each other, and are both in lock.keys', async () => {
    const { run } = service();
    const both = [`RedisLock:${UPPER}`, `RedisLock:${LOWER}`];
    expect(await run(LOWER, () => run(UPPER, ({ keys }) => keys))).to.eql(both);
    expect(await run(UPPER, () => run(LOWER, ({ keys }) => keys))).to.eql(both.slice(1));
  });

  it('have one rising series of fencing tokens, above those of each single key', async () => {
    const { run } = service({ fencing: true });
    const tokenOf = ({ fencingToken }: Lock) => fencingToken!;
    const templated = (id: string) => run(id, tokenOf) as Promise<number>;
    const literal = (id: string) => locker.withLock(id, tokenOf, { fencing: true });
    const tokens = [await literal(UPPER), await literal(UPPER), await literal(UPPER)];
    for (const id of [UPPER, LOWER, LOWER, MIXED, UPPER]) tokens.push(await templated(id));
    tokens.push(await literal(UPPER));
    expect(
      tokens.every((token, at) => at === 0 || token > tokens[at - 1]!),
      `${tokens}`,
    ).to.be.true;
  });
});
