import { createHash } from 'node:crypto';
import { expect } from 'chai';
import { migrate, schema, sweep } from '../../src/postgres/index.js';
import { until } from '../support/wait.js';
import { CHARGES, inTransaction } from './support/charges.js';
import { describeShop, ISOLATION_LEVELS, mustNotRun } from './support/shop.js';

describeShop("reqlock's schema", (shop) => {
  async function emptyDatabase(config = {}) {
    return shop.server.pool(await shop.server.createDatabase(), config);
  }

  describe('migrate', () => {
    for (const level of ISOLATION_LEVELS) {
      it(`lets six calls race at ${level}`, async () => {
        const options = `-c default_transaction_isolation=${level.replace(' ', '\\ ')}`;
        const pool = await emptyDatabase({ options });
        let racing!: Promise<unknown>;
        // The first install stays open until all the others have seen an empty database.
        await inTransaction(pool, async (tx) => {
          await migrate(tx);
          racing = Promise.all([1, 2, 3, 4, 5].map(() => migrate(pool)));
          const waiting = 'SELECT FROM pg_locks WHERE NOT granted';
          await until(async () => (await shop.pool.query(waiting)).rowCount === 5);
        });
        await racing;
        await pool.query(CHARGES);
        expect(await shop.charge('a', { pool })).to.eql(await shop.charge('a', { pool }));
      });
    }

    it('keeps the records, and does not wait for running work', async () => {
      const first = await shop.charge('a');
      const running = await shop.startCharge('b');
      await migrate(shop.pool);
      await running.finish();
      expect(await shop.once('a', mustNotRun)).to.eql(first);
    });

    it('leaves a later version as it is', async () => {
      const pool = await emptyDatabase();
      await pool.query(schema.replace("'SELECT 1'", "'SELECT 2'"));
      await migrate(pool);
      expect((await pool.query('SELECT reqlock.format_version() AS n')).rows).to.eql([{ n: 2 }]);
    });

    it('needs only a schema that the role owns', async () => {
      const database = await shop.server.createDatabase();
      const setUp = 'CREATE ROLE migrator LOGIN; CREATE SCHEMA reqlock AUTHORIZATION migrator';
      await shop.server.pool(database).query(setUp);
      const connectionString = shop.server.url(database, 'migrator');
      const pool = shop.server.pool(database, { connectionString });
      await migrate(pool);
      expect(await sweep(pool)).to.equal(0);
    });
  });

  describe('format 1', () => {
    it('has not changed. A change needs a new version, and a step from this one', () => {
      const sql = schema.replace(/--.*/g, '').replace(/\s+/g, ' ');
      expect(createHash('sha256').update(sql).digest('hex').slice(0, 16)).to.equal(
        '4765b2b4c98b51ac',
      );
    });

    it('is what commitOnce writes', async () => {
      await shop.once({ key: 'order:茶', fingerprint: { sku: 'tea' } }, () => ({ id: 7 }));
      const { rows } = await shop.pool.query(`
        SELECT key_hash = sha256('order:茶') AS key,
          fingerprint = encode(sha256('{"sku":"tea"}'), 'hex') AS fingerprint,
          convert_from(result, 'UTF8') AS result, unfinished, reqlock.format_version() AS version
        FROM reqlock.records`);
      const result = '{"result":{"id":7}}';
      expect(rows).to.eql([{ key: true, fingerprint: true, result, unfinished: null, version: 1 }]);
    });

    it('is what commitOnce reads', async () => {
      await shop.pool.query(`INSERT INTO reqlock.records VALUES
        (sha256('a'), '', '{"result":{"id":7}}', now() + '1 hour'),
        (sha256('b'), '', '{"v8":"/w9aEAcAAAAAAAAA"}', now() + '1 hour')`);
      expect(await shop.once('a', mustNotRun)).to.eql({ id: 7 });
      expect(await shop.once('b', mustNotRun)).to.equal(7n);
    });
  });

  describe('sweep', () => {
    const addExpired = (count: number) =>
      shop.pool.query(
        `INSERT INTO reqlock.records
         SELECT sha256(n::text::bytea), '', '{}', now() - '1 s'::interval FROM generate_series(1, $1) n`,
        [count],
      );

    it('deletes every expired record and no other', async () => {
      await addExpired(2500);
      const kept = await shop.charge('a');
      expect(await sweep(shop.pool)).to.equal(2500);
      expect(await shop.countRecords()).to.equal(1);
      expect(await shop.once('a', mustNotRun)).to.eql(kept);
    });

    it('shares the rows among several instances', async () => {
      await addExpired(5000);
      const counts = await Promise.all([1, 2, 3].map(() => sweep(shop.pool)));
      expect(counts.reduce((a, b) => a + b)).to.equal(5000);
      expect(await shop.countRecords()).to.equal(0);
    });

    it('passes over an expired record whose key is running again', async () => {
      await addExpired(3);
      const running = await shop.startCharge('2');
      expect(await sweep(shop.pool)).to.equal(2);
      const second = await running.finish();
      expect(await shop.once('2', mustNotRun)).to.eql(second);
    });
  });
});
