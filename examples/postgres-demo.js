// Starts a temporary PostgreSQL and two shops. One dies after its COMMIT, and the other gets the retry.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { PostgresServer } from '../test/postgres/support/server.ts';

const SHOP = fileURLToPath(new URL('postgres-shop.js', import.meta.url));
const server = await PostgresServer.start();
const pool = server.pool();
const shops = [];

async function startShop(settings) {
  const env = { ...process.env, DATABASE_URL: server.url(), PORT: 0, REDIS_URL: '', ...settings };
  const shop = spawn(process.execPath, [SHOP], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  shops.push(shop);
  const [line] = await once(shop.stdout, 'data', { signal: AbortSignal.timeout(30_000) });
  return /http:\S+/.exec(line)[0];
}

async function order(title, url, key) {
  const headers = { 'content-type': 'application/json', 'idempotency-key': key };
  const answer = await fetch(`${url}/orders`, { method: 'POST', headers, body: '{"sku":"tea"}' })
    .then(async (response) => `${response.status} ${await response.text()}`)
    .catch(() => 'none, because the connection broke');
  const { rowCount } = await pool.query('SELECT FROM orders');
  console.log(`${title}\n  Answer: ${answer}\n  Orders in the table: ${rowCount}\n`);
}

try {
  const doomed = await startShop({ CRASH_AFTER_COMMIT: 'yes' });
  const healthy = await startShop();
  await order('An order reaches a shop that is killed just after its COMMIT.', doomed, 'first');
  await order('The retry reaches another shop, which shares only the database.', healthy, 'first');
  await order('An order with another Idempotency-Key follows.', healthy, 'second');
  console.log('The route is in examples/postgres-shop.js.');
} finally {
  for (const shop of shops) shop.kill('SIGKILL');
  await server.stop();
}
