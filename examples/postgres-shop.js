// DATABASE_URL=postgres://user@127.0.0.1/shop node examples/postgres-shop.js
import express from 'express';
import pg from 'pg';
import { idempotent } from 'reqlock/express';
import { commitOnce, migrate, sweep } from 'reqlock/postgres';
import { locker, serve } from './runtime.js';

const { DATABASE_URL, CRASH_AFTER_COMMIT } = process.env;
if (!DATABASE_URL) throw new Error('Set DATABASE_URL, or run `npm run example:postgres`.');

const pool = new pg.Pool({ connectionString: DATABASE_URL, allowExitOnIdle: true });
pool.on('error', console.error).on('connect', (client) => client.on('error', console.error));

await pool.query('CREATE TABLE IF NOT EXISTS orders (id serial PRIMARY KEY, sku text)');
await migrate(pool);
setInterval(() => sweep(pool).catch(console.error), 60_000).unref();

async function inTransaction(work) {
  const tx = await pool.connect();
  try {
    // A frozen process keeps its key until its transaction ends.
    await tx.query("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'");
    const result = await work(tx);
    await tx.query('COMMIT');
    tx.release();
    return result;
  } catch (error) {
    await tx.query('ROLLBACK').then(() => tx.release(), tx.release);
    throw error;
  }
}

async function createOrder(tx, { sku } = {}) {
  const { rows } = await tx.query('INSERT INTO orders (sku) VALUES ($1) RETURNING *', [sku]);
  return rows[0];
}

const app = express();
// A real shop has a scope for each customer, such as '<user.id>'.
const once = idempotent(locker, { scope: 'shop', remember: 'success' });

app.post('/orders', express.json(), once, async (req, res) => {
  const order = await inTransaction((tx) =>
    commitOnce(tx, res.locals.idempotency, () => createOrder(tx, req.body)),
  );
  // The worst moment to die: the order exists, and neither the locker nor the client knows.
  if (CRASH_AFTER_COMMIT) process.kill(process.pid, 'SIGKILL');
  res.status(201).json(order);
});

await serve('The PostgreSQL shop', app);
