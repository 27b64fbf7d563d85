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
  const client = await pool.connect();
  let isOpen = true;
  const tx = {
    async query(...args) {
      if (!isOpen) throw new Error('The transaction has ended.'); // It would commit by itself.
      return client.query(...args);
    },
  };
  try {
    // A frozen process blocks its key in the table until its transaction ends.
    await client.query("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'");
    const result = await work(tx);
    isOpen = false;
    const { command } = await client.query('COMMIT');
    if (command !== 'COMMIT') throw new Error('An SQL error was caught, so all was rolled back.');
    client.release();
    return result;
  } catch (error) {
    isOpen = false;
    await client.query('ROLLBACK').then(() => client.release(), client.release);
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
