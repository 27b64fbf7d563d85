import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import express from 'express';
import type { Redis } from 'ioredis';
import { idempotent } from '../../src/adapters/express/index.js';
import type { Locker } from '../../src/index.js';
import { scopedKey } from '../../src/keys/names.js';
import { gate } from '../support/wait.js';
import { untilNoLocks } from './shared.js';

const RECORDS = { namespace: 'Idempotency' };
const DUPLICATES = 20;
const MESSAGES = 12;
/** These bytes are not UTF-8. */
const RECEIPT = Buffer.from([0xff, 0x00, 0xfe, 0x0d, 0x0a]);

/** Call in a suite. `runOnce` and `idempotent`, between the two lockers that `connect` opens. */
export function keepsRecords(connect: () => { lockers: Locker[]; admins: Redis[] }) {
  it('runs the work of runOnce once, and gives every duplicate its result', () => {
    const { lockers, admins } = connect();
    return exerciseRunOnce(lockers, admins);
  });

  it('runs an idempotent handler once, and gives every duplicate its response', () => {
    const { lockers, admins } = connect();
    return exerciseIdempotent(lockers, admins);
  });
}

/** Many keys at once, so that they spread over the servers behind a proxy. */
export async function exerciseRunOnce(lockers: Locker[], admins: Redis[]) {
  const [first, second] = lockers as [Locker, Locker];
  const consume = async (key: string) => {
    const [started, done] = [gate(), gate()];
    const work = async () => (started.open(), await done.opened, { key });
    const ran = first.runOnce(key, work);
    await Promise.race([started.opened, ran]);
    const waiters = lockers.map((locker) => locker.runOnce(key, work, { timeOut: 10_000 }));
    expect(await second.runOnce(key, work)).to.deep.equal({ outcome: 'busy' });
    done.open();
    expect(await ran).to.deep.equal({ outcome: 'ran', result: { key } });
    for (const answer of await Promise.all([...waiters, second.runOnce(key, work)])) {
      expect(answer).to.deep.equal({ outcome: 'replayed', result: { key } });
    }
    expect(await second.inspect(`once:${key}`, RECORDS)).to.include({ kind: 'record' });
    expect(await second.forceUnlock(`once:${key}`, RECORDS)).to.be.true;
  };
  await Promise.all(Array.from({ length: MESSAGES }, (_, n) => consume(`message:${n}`)));
  await untilNoLocks(admins);
}

async function exerciseIdempotent(lockers: Locker[], admins: Redis[]) {
  let orders = 0;
  const servers = lockers.map((locker) =>
    express()
      .use(express.json(), idempotent(locker, { scope: 'everyone', timeOut: 10_000 }))
      .post('/orders', (_req, res) => void res.status(201).location(`/${++orders}`).send(RECEIPT))
      .listen(0, '127.0.0.1'),
  );
  const post = async (instance: number, sku: string) => {
    const { port } = servers[instance % servers.length]!.address() as AddressInfo;
    const response = await fetch(`http://127.0.0.1:${port}/orders`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': 'click' },
      body: JSON.stringify({ sku }),
    });
    const { status, headers } = response;
    return { status, headers, body: Buffer.from(await response.arrayBuffer()) };
  };

  try {
    await Promise.all(servers.map((server) => once(server, 'listening')));
    const answers = await Promise.all(Array.from({ length: DUPLICATES }, (_, n) => post(n, 'tea')));
    for (const { status, headers, body } of answers) {
      expect([status, headers.get('location'), body]).to.deep.equal([201, '/1', RECEIPT]);
    }
    const replays = answers.filter(({ headers }) => headers.has('idempotent-replayed'));
    expect(replays).to.have.length(DUPLICATES - 1);
    expect((await post(1, 'coffee')).status).to.equal(422);
    expect(orders).to.equal(1);
    expect(await lockers[0]!.forceUnlock(scopedKey('everyone', 'click'), RECORDS)).to.be.true;
    await untilNoLocks(admins);
  } finally {
    for (const server of servers) server.close().closeAllConnections();
  }
}
