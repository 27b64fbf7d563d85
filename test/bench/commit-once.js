// A PostgreSQL transaction with one insert, with and without commitOnce.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { commitOnce, migrate } from '../../dist/esm/postgres/index.js';
import { CHARGES, charge, inTransaction } from '../postgres/support/charges.ts';
import { PostgresServer } from '../postgres/support/server.ts';
import { pairedRatio, summarise } from './statistics.js';
import { RATE } from './workloads.js';

const SLICE_MS = 200;
const WARM_UP_ROUNDS = 5;

const CONTENDERS = {
  'With commitOnce': (tx, key) => commitOnce(tx, { key, fingerprint: key }, () => charge(tx, key)),
  'The transaction alone': charge,
};

async function runSlice(pool, work, callers) {
  const start = performance.now();
  let count = 0;
  async function call() {
    for (; performance.now() - start < SLICE_MS; count++) {
      await inTransaction(pool, (tx) => work(tx, randomUUID()));
    }
  }
  await Promise.all(Array.from({ length: callers }, call));
  return { count, rate: (count * 1000) / (performance.now() - start) };
}

/** Resolves with a result like that of `measure`. Without `fsync`, the disk hides no cost. */
export async function measureCommitOnce({ rounds = 31, callers = 8, fsync = true } = {}) {
  const server = await PostgresServer.start([`fsync=${fsync}`]);
  try {
    const pool = server.pool('postgres', { max: callers });
    await pool.query(CHARGES);
    await migrate(pool);
    const entrants = Object.entries(CONTENDERS).map(([name, work]) => ({ name, work, runs: [] }));
    for (let round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
      for (const { work, runs } of round % 2 ? entrants.toReversed() : entrants) {
        runs.push(await runSlice(pool, work, callers));
      }
    }

    const [once, alone] = entrants.map(({ runs }) => runs.reduce((n, run) => n + run.count, 0));
    const { rows } = await pool.query(`SELECT current_setting('server_version') AS version,
      (SELECT count(*)::int FROM charges) AS charges,
      (SELECT count(*)::int FROM reqlock.records) AS records`);
    assert.deepEqual([rows[0].charges, rows[0].records], [once + alone, once]);

    const rates = entrants.map(({ runs }) => runs.slice(WARM_UP_ROUNDS).map(({ rate }) => rate));
    return {
      title: `One insert in PostgreSQL, ${callers} at a time, fsync ${fsync ? 'on' : 'off'}`,
      postgresVersion: rows[0].version.split(' ')[0],
      entrants: entrants.map(({ name }, at) => ({
        name,
        figures: { [RATE]: summarise(rates[at]) },
      })),
      ratios: [{ label: 'commitOnce ÷ the transaction alone', ...pairedRatio(...rates) }],
    };
  } finally {
    await server.stop();
  }
}
