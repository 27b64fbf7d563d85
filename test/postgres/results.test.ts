import { expect } from 'chai';
import fc from 'fast-check';
import { commitOnce } from '../../src/postgres/index.js';
import { rejection } from '../support/wait.js';
import { charge, inTransaction } from './support/charges.js';
import { describeShop, expectRefusal, mustNotRun, Shop } from './support/shop.js';

const LIMIT = 256 * 1024;
const AWKWARD = [
  '\0',
  'a\0b',
  "'; DROP TABLE charges; --",
  '$1 ? $reqlock$',
  ' a b\n',
  '\\x',
  '茶🍵',
];

describeShop('the keys and results of commitOnce', (shop) => {
  async function expectToSurvive(key: string, result: unknown, own = shop) {
    expect(await own.once({ key, fingerprint: key }, () => result)).to.eql(result);
    expect(await own.once({ key, fingerprint: key }, mustNotRun)).to.eql(result);
  }

  it('keeps each kind of value', async () => {
    const simple = [undefined, null, false, 0, -0, NaN, '', '\ud800', 2n ** 70n];
    const objects = [new Date(1), Buffer.from([0, 255]), new Map([[1, new Set(['a'])]])];
    for (const [index, value] of [...simple, ...objects, { simple, objects }].entries()) {
      await expectToSurvive(`k${index}`, value);
    }
  });

  it("keeps pg's intervals, also one of no length, which has no fields", async () => {
    const select = "SELECT interval '1 day' AS some, interval '0' AS none";
    const row = await shop.once('a', async (tx) => (await tx.query(select)).rows[0]);
    expect(row).to.eql({ some: { days: 1 }, none: {} });
  });

  for (const encoding of ['UTF8', 'LATIN1', 'SQL_ASCII']) {
    it(`keeps awkward text in a ${encoding} database`, async () => {
      const own = await new Shop().open(shop.server, `TEMPLATE template0 ENCODING '${encoding}'`);
      for (const text of AWKWARD) await expectToSurvive(text, text, own);
      expect(await own.countRecords()).to.equal(AWKWARD.length);
    });
  }

  it('keeps any text as a key, and any data as a result', async () => {
    const data = fc.anything({ withBigInt: true, withDate: true, stringUnit: 'binary' });
    let count = 0;
    const property = fc.asyncProperty(fc.string({ unit: 'binary' }), data, (text, result) =>
      expectToSurvive(`${count++}:${text}`, result),
    );
    await fc.assert(property, { seed: 20, numRuns: 100 });
  });

  it('sends the same statements whatever the key and the result are', async () => {
    const statements = new Set<string>();
    for (const text of AWKWARD) {
      await inTransaction(shop.pool, (tx) => {
        const query = (sql: string, values: string[]) => (
          statements.add(sql),
          tx.query(sql, values)
        );
        return commitOnce(query, text, () => text);
      });
    }
    expect(statements.size).to.equal(2);
  });

  it('gives the first call what a replay gets: the JSON form of a model', async () => {
    const user = { name: 'a', password: 'secret', toJSON: () => ({ name: 'a' }) };
    expect(await shop.once('a', () => user)).to.eql({ name: 'a' });
    expect(await shop.once('a', mustNotRun)).to.eql({ name: 'a' });
  });

  it("takes pg's own result object", async () => {
    const insert = "INSERT INTO charges (key) VALUES ('a') RETURNING id, key";
    const first = await shop.once('a', (tx) => tx.query(insert));
    expect(first).to.deep.include({ rowCount: 1, rows: await shop.charges() });
    expect(await shop.once('a', mustNotRun)).to.eql(first);
  });

  it('keeps a result at the limit', () => expectToSurvive('a', 'x'.repeat(LIMIT - 2)));

  it('rolls back the work of a result past the limit, even if the error is caught', async () => {
    const call = inTransaction(shop.pool, async (tx) => {
      const large = commitOnce(tx, 'a', () => charge(tx, 'a').then(() => 'x'.repeat(LIMIT)));
      await expectRefusal(large, 'LOCK_CONFIG_INVALID', /262144 bytes/);
    });
    expect((await rejection(call)).constraint).to.equal('reqlock_work_is_unfinished');
    expect(await shop.charges()).to.eql([]);
  });

  it('rolls back the work of a result that cannot be copied', async () => {
    const call = shop.once('a', (tx) => charge(tx, 'a').then(() => new Response('a')));
    await expectRefusal(call, 'LOCK_CONFIG_INVALID', /instance of \w*Response/);
    expect(await shop.charges()).to.eql([]);
  });

  it('does not run again when the stored result cannot be read', async () => {
    await shop.charge('a');
    await shop.pool.query(`UPDATE reqlock.records SET result = '{"v8":"/38="}'`);
    await expectRefusal(shop.once('a', mustNotRun), 'IDEMPOTENCY_NOT_REPLAYABLE');
  });
});
