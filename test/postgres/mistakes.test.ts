import { expect } from 'chai';
import type pg from 'pg';
import { commitOnce, sweep } from '../../src/postgres/index.js';
import { gate, rejection } from '../support/wait.js';
import { charge, inTransaction } from './support/charges.js';
import { describeShop, expectRefusal, mustNotRun } from './support/shop.js';

const INVALID = 'LOCK_CONFIG_INVALID';

describeShop("commitOnce under an application's mistake", (shop) => {
  /** Nothing was kept, so the retry has the only effect. */
  async function expectRetryToCharge() {
    expect(await shop.countRecords()).to.equal(0);
    expect([await shop.charge('a')]).to.eql(await shop.charges());
  }

  it('refuses the pool before the work runs', async () => {
    await expectRefusal(commitOnce(shop.pool, 'a', mustNotRun), INVALID, /not the pool/);
    await expectRetryToCharge();
  });

  it('refuses a client that has not run BEGIN', async () => {
    const client = await shop.pool.connect();
    const call = commitOnce(client, 'a', mustNotRun).finally(() => client.release());
    await expectRefusal(call, INVALID, /open transaction/);
    await expectRetryToCharge();
  });

  it('rejects when the work has swallowed an SQL error', async () => {
    const call = shop.once('a', async (tx) => {
      await charge(tx, 'a');
      await tx.query('SELECT 1 / 0').catch(() => {});
    });
    await expectRefusal(call, INVALID, /SQL error has aborted/);
    await expectRetryToCharge();
  });

  it("fails the COMMIT when the application has swallowed the work's error", async () => {
    const call = inTransaction(shop.pool, (tx) =>
      commitOnce(tx, 'a', () => charge(tx, 'a').then(mustNotRun)).catch(() => {}),
    );
    expect((await rejection(call)).message).to.include('reqlock_work_is_unfinished');
    await expectRetryToCharge();
  });

  const endings = {
    'rolls back': (tx: pg.PoolClient) => tx.query('ROLLBACK'),
    commits: (tx: pg.PoolClient) => rejection(tx.query('COMMIT')),
    'starts another transaction': (tx: pg.PoolClient) => tx.query('ROLLBACK AND CHAIN'),
  };
  for (const [title, end] of Object.entries(endings)) {
    it(`records nothing when the work ${title}`, async () => {
      const call = shop.once('a', (tx) => charge(tx, 'a').finally(() => end(tx)));
      await expectRefusal(call, INVALID, /transaction ended before the work/);
      await expectRetryToCharge();
    });
  }

  it("does not overwrite a retry's result after the work has rolled back", async () => {
    const call = shop.once('a', async (tx) => {
      await tx.query('ROLLBACK');
      await shop.charge('a');
      return 'late';
    });
    await expectRefusal(call, INVALID, /transaction ended before the work/);
    expect([await shop.charge('a')]).to.eql(await shop.charges());
  });

  it('fails the COMMIT when commitOnce is not awaited', async () => {
    const [started, finishing] = [gate(), gate()];
    let forgotten!: Promise<unknown>;
    const call = inTransaction(shop.pool, async (tx) => {
      forgotten = commitOnce(tx, 'a', () => (started.open(), finishing.opened));
      await started.opened;
    });
    expect((await rejection(call)).message).to.include('reqlock_work_is_unfinished');
    finishing.open();
    await expectRefusal(forgotten, INVALID, /Await commitOnce/);
    await expectRetryToCharge();
  });

  it('names the missing schema', async () => {
    const pool = shop.server.pool(await shop.server.createDatabase());
    await expectRefusal(shop.charge('a', { pool }), INVALID, /migrate\(db\)/);
    await expectRefusal(sweep(pool), INVALID, /migrate\(db\)/);
    await pool.query('CREATE SCHEMA reqlock');
    await expectRefusal(shop.charge('a', { pool }), INVALID, /migrate\(db\)/);
  });
});
