import { expect } from 'chai';
import { commitOnce } from '../../src/postgres/index.js';
import { FaultProxy } from '../support/proxy.js';
import { rejection, until } from '../support/wait.js';
import { charge, inTransaction } from './support/charges.js';
import { describeShop, mustNotRun } from './support/shop.js';

describeShop('commitOnce under a fault', (shop) => {
  /** PostgreSQL frees a key when it notices that the connection has closed. */
  function retry(key: string) {
    return until(() =>
      shop.charge(key).catch((error) => {
        if (error.code !== 'LOCK_BUSY') throw error;
      }),
    );
  }

  const statements = { BEGIN: 0, 'reqlock.claim': 0, INSERT: 0, 'reqlock.finish': 0, COMMIT: 1 };
  for (const [statement, committed] of Object.entries(statements)) {
    it(`has one effect when the reply to ${statement} is lost`, async () => {
      const proxy = await FaultProxy.start(shop.server.port);
      const connectionString = `postgres://postgres@${proxy.host}:${proxy.port}/${shop.database}`;
      const pool = shop.server.pool(shop.database, { connectionString });
      void proxy.dropNextReply(new RegExp(statement));
      const error = await rejection(shop.charge('a', { pool })).finally(() => proxy.stop());
      expect(error.message).to.match(/Connection terminated|ECONNRESET/);
      expect(await shop.charges()).to.have.length(committed);
      expect([await retry('a')]).to.eql(await shop.charges());
    });
  }

  it('keeps committed keys and frees running ones when PostgreSQL crashes', async () => {
    const committed = await shop.charge('a');
    const running = await shop.startCharge('b');
    await shop.server.crash();
    await rejection(running.finish());
    await shop.server.launch();
    expect(await shop.once('a', mustNotRun)).to.eql(committed);
    expect([committed, await shop.charge('b')]).to.eql(await shop.charges());
  });

  it('is exact without its advisory lock, through the primary key', async () => {
    const first = await shop.charge('a');
    const { rows } = await shop.pool.query('SELECT * FROM reqlock.records');
    await shop.pool.query('DELETE FROM reqlock.records');
    let duplicate;
    await inTransaction(shop.pool, async (tx) => {
      await tx.query(
        'INSERT INTO reqlock.records VALUES ($1, $2, $3, $4, $5)',
        Object.values(rows[0]),
      );
      duplicate = inTransaction(shop.pool, (own) => commitOnce(own, 'a', () => charge(own, 'a')));
      await until(async () => (await tx.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount);
    });
    expect(await duplicate).to.eql(first);
  });
});
