// One instance of a payment service. Each charge is a line in a file, which no kill can take back.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { createLocker } from '../../src/index.js';
import { FRAMEWORKS } from './frameworks.js';
import { SHORT_LEASE_MS } from './workload.js';

const [name, redis, ledger] = process.argv.slice(2) as [keyof typeof FRAMEWORKS, string, string];
process.on('disconnect', () => process.exit());
const { adapter, bare, createApp } = await FRAMEWORKS[name]();
const locker = createLocker({ redis, watchdogTimeout: SHORT_LEASE_MS });
// A loaded machine can miss a renewal of so short a lease, which must not make a second charge either.
locker.on('lost', () => {});

const charge = bare(async ({ req, reply }) => {
  const workMs = Number(req.headers['x-work-ms']);
  const id = randomUUID();
  await pause(workMs / 2);
  appendFileSync(ledger, `${req.headers['idempotency-key']} ${id}\n`);
  await pause(workMs / 2);
  reply({ id }, 201);
});

const app = createApp();
app.route('post', '/', adapter.idempotent(locker, { scope: 'shop' }), charge);
const server = createServer(await app.listener()).listen(0, '127.0.0.1');
await once(server, 'listening');
process.send!((server.address() as AddressInfo).port);
