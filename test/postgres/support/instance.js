// One instance of a shop, in a process of its own. It uses the built package, to start quickly.
import { setTimeout as pause } from 'node:timers/promises';
import express from 'express';
import pg from 'pg';
import { createLocker } from 'reqlock';
import { idempotent } from 'reqlock/express';
import { commitOnce } from 'reqlock/postgres';

const { databaseUrl, redisUrl, withoutCommitOnce, idleTimeoutMs, expireTime } = JSON.parse(
  process.argv[2],
);
process.on('disconnect', () => process.exit());

// A short period, so that a retry does not wait long for the key of a dead instance.
const locker = createLocker({ redis: redisUrl, watchdogTimeout: 1000 });
// Tests freeze an instance on purpose, and without a listener the locker would print a warning.
locker.on('lost', () => {});
const pool = new pg.Pool({
  connectionString: databaseUrl,
  idle_in_transaction_session_timeout: idleTimeoutMs,
});
// A connection that PostgreSQL has ended fails its next query.
pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));

async function charge(tx, req) {
  const insert = 'INSERT INTO charges (key) VALUES ($1) RETURNING id, key';
  const { rows } = await tx.query(insert, [req.get('idempotency-key')]);
  if (req.get('x-freeze')) process.kill(process.pid, 'SIGSTOP');
  return rows[0];
}

const app = express().set('env', 'test');
const once = idempotent(locker, { scope: 'shop', remember: 'success', expireTime });
app.post('/', once, async (req, res) => {
  const tx = await pool.connect();
  let row;
  try {
    await tx.query('BEGIN');
    const work = () => charge(tx, req);
    row = await (withoutCommitOnce ? work() : commitOnce(tx, res.locals.idempotency, work));
    await tx.query('COMMIT');
  } finally {
    tx.release(!row);
  }
  // Stands for what a handler does between its COMMIT and its response.
  await pause(5);
  res.status(201).json(row);
});

const server = app.listen(0, '127.0.0.1', () => process.send(server.address().port));
