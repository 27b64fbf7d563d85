import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import express from 'express';

const require = createRequire(import.meta.url);
const esm = { name: 'esm', ...(await import('reqlock')), ...(await import('reqlock/express')) };
const cjs = { name: 'cjs', ...require('reqlock'), ...require('reqlock/express') };
assert.notEqual(esm.createLocker, cjs.createLocker);

async function mix(own, other) {
  const locker = own.createLocker({ redis: process.env.REDIS_URL });
  const options = { key: 'order:<query.id>' };
  // The second lock re-enters the first, although another build made it.
  const locks = [own.lockAction(locker, options), other.lockAction(locker, options)];
  const server = express()
    .get('/', locks, (req, res) => res.end())
    .get('/other', locks[1], (req, res) => res.end())
    .listen(0, '127.0.0.1');
  await once(server, 'listening');
  const statusOf = async (path) =>
    (await fetch(`http://127.0.0.1:${server.address().port}${path}`)).status;

  await locker.withLock('order:1', async () => {
    await assert.rejects(locker.lock('order:1'), (error) => other.isLockError(error));
    assert.equal(await statusOf('/other?id=1'), 429);
  });
  assert.equal(await statusOf('/other'), 400);
  assert.equal(await statusOf('/?id=1'), 200);

  server.close();
  await locker.close();
  console.log(`${own.name} with ${other.name}`);
}

await mix(esm, cjs);
await mix(cjs, esm);
