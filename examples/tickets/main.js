// 100 customers race for 30 seats on two instances, and one instance is replaced meanwhile.
// Run it with `node examples/tickets/main.js`. Without REDIS_URL, it starts its own redis-server.
import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { Deployment, startRedis } from './deployment.js';

const CUSTOMERS = 100;
const SEATS = Array.from({ length: 30 }, (_, index) => `A${index + 1}`);
const HOLD_MS = Number(process.env.HOLD_MS ?? 4000);
/** What the first customers to get a hold do with it. All later ones buy. */
const PLANS = ['abandon', 'abandon', 'abandon', 'cancel', 'cancel'];

const REDIS_URL = process.env.REDIS_URL ?? (await startRedis());
const SALES = `tickets-${randomUUID()}`;
const shop = new Deployment({ REDIS_URL, HOLD_MS, SALES });
await Promise.all([shop.start('web-1'), shop.start('web-2')]);

const unsold = new Set(SEATS);
const abandoned = [];
const count = { holds: 0, refused: 0, cancelled: 0, outlived: 0, lost: 0 };
let oldInstanceGone;
let newInstanceUp;

/** Every fifth customer wants two seats, or none. */
function chooseSeats(customer) {
  const left = [...unsold];
  const first = randomInt(left.length);
  return left.slice(first, first + (customer % 5 === 0 ? 2 : 1));
}

/** Begins when ten holds are open. */
function redeploy() {
  oldInstanceGone = shop.stopOldest();
  newInstanceUp = shop.start('web-3');
}

async function visit(customer) {
  while (unsold.size > 0) {
    const seats = chooseSeats(customer);
    const heldUntil = performance.now() + HOLD_MS;
    const { status, token, instance } = await shop.post('/holds', { seats });
    if (status !== 201) {
      count.refused++;
      await pause(randomInt(200, 1000));
      continue;
    }
    const plan = PLANS[count.holds++] ?? 'buy';
    if (count.holds === 10) redeploy();
    if (plan === 'abandon') return abandoned.push(...seats);

    // The customer thinks it over for so long that one of the instances is gone by then.
    while (!oldInstanceGone) await pause(10);
    await oldInstanceGone;
    const answer = await shop.post(plan === 'buy' ? '/purchases' : '/cancellations', { token });
    if (answer.status >= 400) {
      if (performance.now() < heldUntil) count.lost++;
      continue;
    }
    if (!shop.has(instance)) count.outlived++;
    if (plan === 'cancel') return count.cancelled++;
    return seats.forEach((seat) => unsold.delete(seat));
  }
}

await Promise.all(Array.from({ length: CUSTOMERS }, (_, customer) => visit(customer)));
await newInstanceUp;
await shop.stopAll();

const database = new Redis(REDIS_URL);
const sales = await database.lrange(SALES, 0, -1);
await database.del(SALES);
await database.quit();

const soldTwice = sales.length - new Set(sales).size;
const resold = abandoned.filter((seat) => sales.includes(seat));
console.log(`${CUSTOMERS} customers raced for ${SEATS.length} seats, while an instance was replaced.
Holds: ${count.holds}
Refused requests for a hold: ${count.refused}
Holds that were used after their instance had exited: ${count.outlived}
Holds that were cancelled: ${count.cancelled}
Holds that were lost: ${count.lost}
Abandoned seats: ${abandoned.length}
Abandoned seats that were sold after their hold had ended: ${resold.length}
Seats sold: ${sales.length}
Seats sold twice: ${soldTwice}`);
process.exitCode = soldTwice + count.lost > 0 ? 1 : 0;
