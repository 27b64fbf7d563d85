// A database with a table of charges, and the transactions that an application would write.
import { expect } from 'chai';
import type pg from 'pg';
import { isLockError } from '../../../src/index.js';
import { commitOnce, migrate, type CommitKey } from '../../../src/postgres/index.js';
import { describeWith } from '../../support/programs.js';
import { gate, rejection } from '../../support/wait.js';
import { CHARGES, charge, inTransaction } from './charges.js';
import { POSTGRES, PostgresServer } from './server.js';

export const ISOLATION_LEVELS = ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];

export class Shop {
  server!: PostgresServer;
  database!: string;
  pool!: pg.Pool;

  /** Opens a new database, with reqlock's schema and no charges. */
  async open(server: PostgresServer, options?: string) {
    this.server = server;
    this.database = await server.createDatabase(options);
    this.pool = server.pool(this.database);
    await this.pool.query(CHARGES);
    await migrate(this.pool);
    return this;
  }

  /** Charges once for the key, in a transaction of its own. */
  charge(key: string | CommitKey, { pool = this.pool, level = '' } = {}) {
    const name = typeof key === 'string' ? key : key.key;
    return inTransaction(pool, (tx) => commitOnce(tx, key, () => charge(tx, name)), level);
  }

  /** As `charge`, but resolves when the work has written its row, and waits there for `finish`. */
  async startCharge(key: string, { pool = this.pool, level = '' } = {}) {
    const [started, finishing] = [gate(), gate()];
    const work = async (tx: pg.PoolClient) => {
      const row = await charge(tx, key);
      started.open();
      await finishing.opened;
      return row;
    };
    const done = inTransaction(pool, (tx) => commitOnce(tx, key, () => work(tx)), level);
    await Promise.race([started.opened, done]);
    return { finish: () => (finishing.open(), done) };
  }

  /** Commits `work` once, in a transaction of its own. */
  once<Result>(key: unknown, work: (tx: pg.PoolClient) => Result) {
    return inTransaction(this.pool, (tx) => commitOnce(tx, key as string, () => work(tx)));
  }

  async charges(key?: string) {
    const text = 'SELECT id, key FROM charges WHERE $1::text IS NULL OR key = $1 ORDER BY id';
    return (await this.pool.query(text, [key])).rows;
  }

  async countRecords() {
    return (await this.pool.query('SELECT count(*)::int FROM reqlock.records')).rows[0].count;
  }
}

/** A `describe` with a server, and a shop whose tables are empty before each test. */
export function describeShop(title: string, body: (shop: Shop) => void, ...programs: string[]) {
  describeWith(POSTGRES, ...programs)(title, function () {
    this.timeout(60_000);
    const shop = new Shop();
    before(async () => shop.open(await PostgresServer.start()));
    beforeEach(() => shop.pool.query('DELETE FROM charges; DELETE FROM reqlock.records'));
    after(() => shop.server?.stop());
    body(shop);
  });
}

export async function expectRefusal(promise: Promise<unknown>, code: string, message = /./) {
  const error = await rejection(promise);
  if (!isLockError(error)) throw error;
  expect(error.code, error.message).to.equal(code);
  expect(error.message).to.match(message);
  return error;
}

export function mustNotRun(): never {
  throw new Error('The work ran.');
}
