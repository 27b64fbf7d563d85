import { expect } from 'chai';
import { createLocker } from '../../src/index.js';
import { Random } from '../chaos/random.js';
import { Program, send } from '../examples/program.js';
import { countKeys } from '../support/stored.js';
import type { Started } from './endpoint.js';
import { untilNoLocks } from './shared.js';

const CALLERS = 40;
const REQUESTS_PER_CALLER = 20;
const ORDERS = 60;
/** The orders below this number are held by a third instance from start to end. */
const HELD_ORDERS = 20;
const WORK_MS = 60;
/** A timer can fire a little early by another process's clock. */
const TIMER_SLACK_MS = 5;

interface Answer {
  order: number;
  status: number;
  sentAt: number;
  receivedAt: number;
}

/** Each handler took WORK_MS, so two in turn need twice that, whichever went first. */
function overlap(a: Answer, b: Answer) {
  const longest = Math.max(a.receivedAt - b.sentAt, b.receivedAt - a.sentAt);
  return a.order === b.order && longest < 2 * WORK_MS - TIMER_SLACK_MS;
}

async function placeOrders(urls: string[], caller: number) {
  const random = new Random('orders', caller);
  const answers: Answer[] = [];
  while (answers.length < REQUESTS_PER_CALLER) {
    const order = random.between(0, ORDERS);
    const sentAt = performance.now();
    const url = `${random.pick(urls)}/orders?ms=${WORK_MS}`;
    const { status } = await send('POST', url, { queryCondition: { id: order } });
    answers.push({ order, status, sentAt, receivedAt: performance.now() });
  }
  return answers;
}

/** Call in a suite. Two processes of each example shop, and many callers on many orders. */
export function servesShopsUnderLoad(started: Started) {
  for (const file of ['examples/express-shop.js', 'examples/koa-shop.js']) {
    it(`gives two instances of ${file} no overlap and no 503, and keeps no key`, async () => {
      const { endpoint, admins } = started;
      const shops = [1, 2].map(() => new Program(file, { PORT: '0', REDIS_URL: endpoint.url }));
      const third = createLocker({ redis: endpoint.client(), sysCode: 'shop' }).on(
        'lost',
        () => {},
      );
      try {
        const urls = await Promise.all(shops.map((shop) => shop.url()));
        const held = [];
        while (held.length < HELD_ORDERS) held.push(await third.lock(`order:${held.length}`));
        // The load proves nothing unless the keys are spread over every server.
        for (const admin of admins) expect(await countKeys(admin)).to.be.above(0);

        const callers = Array.from({ length: CALLERS }, (_, caller) => placeOrders(urls, caller));
        const answers = (await Promise.all(callers)).flat();
        const served = answers.filter(({ status }) => status === 200);
        expect({
          failed: answers.filter(({ status }) => status !== 200 && status !== 429).length,
          ranOnHeldKey: served.filter(({ order }) => order < HELD_ORDERS).length,
          overlapped: served.filter((a) => served.some((b) => a !== b && overlap(a, b))).length,
        }).to.deep.equal({ failed: 0, ranOnHeldKey: 0, overlapped: 0 });
        expect(new Set(served.map(({ order }) => order)).size).to.equal(ORDERS - HELD_ORDERS);

        for (const lock of held) expect(await lock.unlock()).to.be.true;
        await untilNoLocks(admins);
        for (const shop of shops) expect(shop.output).to.match(/^.* in Redis\.\n$/);
      } finally {
        await Promise.all([third.close({ drainMs: 0 }), ...shops.map((shop) => shop.stop())]);
      }
    }).timeout(55_000);
  }
}
