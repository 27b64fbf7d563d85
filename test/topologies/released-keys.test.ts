import { deepStrictEqual } from 'node:assert';
import { expect } from 'chai';
import express from 'express';
import supertest from 'supertest';
import * as adapter from '../../src/adapters/express/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { warningsOf } from '../idempotency/support.js';
import { RedisServer } from '../support/redis-server.js';
import { buildReleased, describeWithReleased } from '../support/released.js';
import { gate } from '../support/wait.js';

const never = () => expect.fail('The work ran again');

describeWithReleased(2, 'keys and results beside an instance of format 2', () => {
  let server: RedisServer;
  let released: Awaited<ReturnType<typeof buildReleased>>;
  let oldAdapter: typeof adapter;
  let [older, newer] = [] as Locker[];

  before(async function () {
    this.timeout(120_000);
    released = await buildReleased(2);
    oldAdapter = await released.load('adapters/express.js');
    server = await RedisServer.start();
    older = released.createLocker({ redis: server.client() });
    newer = createLocker({ redis: server.client() });
  });
  after(async () => {
    await Promise.all([older.close(), newer.close()]);
    await server.stop();
    released.remove();
  });

  it('replays what the older one recorded, and knows a lost result from undefined', async () => {
    for (const [n, result] of [undefined, null, { at: 'é', n: [1] }].entries()) {
      await older.runOnce(`old:${n}`, () => result);
      const repeat = await newer.runOnce(`old:${n}`, never, { fingerprint: 1 });
      deepStrictEqual(repeat, { outcome: 'replayed', result });
    }
    await warningsOf(() => older.runOnce('old:lost', () => 1n));
    const lost = await newer.runOnce('old:lost', never);
    expect(() => lost.result).to.throw('could not be kept');
  });

  it('gives the older one what it would have recorded itself', async () => {
    const results = [
      undefined,
      { id: 1 },
      { at: new Date(0), all: new Map() },
      1n,
      new WeakRef({}),
    ];
    const expected = [undefined, { id: 1 }, { at: new Date(0).toJSON(), all: {} }];
    for (const [n, result] of results.entries()) {
      await warningsOf(() => newer.runOnce(`new:${n}`, () => result, { fingerprint: n }));
      const repeat = await older.runOnce(`new:${n}`, never);
      deepStrictEqual(repeat, { outcome: 'replayed', result: expected[n] });
    }
  });

  for (const key of ['<params.id>', '<params.id|sha256>', '<params|fingerprint>']) {
    it(`meets it at an upper-case UUID under ${key}`, async () => {
      const path = '/9B1DEB4D-3B7D-4BAD-9BDD-2B0D7B3DCB6D';
      const [entry, exit] = [gate(), gate()];
      const first = express().post(
        '/:id',
        adapter.lockAction(newer, { key }),
        async (_req, res) => {
          entry.open();
          await exit.opened;
          res.end();
        },
      );
      const second = express().post('/:id', oldAdapter.lockAction(older, { key }), never);
      const held = Promise.resolve(supertest(first).post(path).expect(200));
      await entry.opened;
      const { status } = await supertest(second).post(path);
      exit.open();
      await held;
      expect(status).to.equal(429);
    });
  }
});
