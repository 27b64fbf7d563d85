// The long run is `KILLS=200 npm run test:postgres -- -g killed`.
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { Random } from '../chaos/random.js';
import { RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { retryUntilCreated, startInstance, type InstanceSettings } from './support/instances.js';
import { describeShop } from './support/shop.js';

const KILLS = Number(process.env.KILLS ?? 25);
const CLIENTS = 16;

/** Kills one of two instances at a time, under constant load. Resolves with each key's answer. */
async function runWithKills(settings: InstanceSettings) {
  const [victims, routing] = [new Random('kills'), new Random('routing')];
  const instances = await Promise.all([startInstance(settings), startInstance(settings)]);
  const pick = () => routing.pick(instances);
  const answers = new Map<string, unknown>();
  const retries: Promise<unknown>[] = [];
  let [keys, cutOff, isOver] = [0, 0, false];

  async function client() {
    while (!isOver) {
      const key = `k${keys++}`;
      const { status, body } = await pick().post(key);
      if (status === 201) {
        answers.set(key, JSON.parse(body));
        continue;
      }
      if (status === 0) cutOff++;
      // The retry waits for a lease to end, so the load goes on beside it.
      const retry = retryUntilCreated(pick, key).catch((error) => error);
      retries.push(retry.then((answer) => answers.set(key, answer)));
      await pause(20);
    }
  }

  const clients = Array.from({ length: CLIENTS }, client);
  try {
    for (let kill = 0; kill < KILLS; kill++) {
      const answered = answers.size;
      await until(() => answers.size > answered, 30_000);
      await pause(victims.between(0, 300));
      const [victim] = instances.splice(victims.between(0, 2), 1);
      await victim!.kill();
      instances.push(await startInstance(settings));
    }
  } finally {
    isOver = true;
    await Promise.all(clients);
    await Promise.all(retries);
    await Promise.all(instances.map((instance) => instance.kill()));
  }
  return { answers, cutOff };
}

describeShop(
  `a shop on two instances that is killed ${KILLS} times`,
  (shop) => {
    async function run(withoutCommitOnce: boolean) {
      const redis = await RedisServer.start();
      const databaseUrl = shop.server.url(shop.database);
      const settings = { databaseUrl, redisUrl: redis.url, withoutCommitOnce };
      const { answers, cutOff } = await runWithKills(settings).finally(() => redis.stop());
      const rows = await shop.charges();
      const doubled = rows.length - new Set(rows.map(({ key }) => key)).size;
      console.log(`\n  ${answers.size} keys, ${cutOff} cut off, ${doubled} charged twice`);
      return { answers, cutOff, rows, doubled };
    }

    it('has one row for each key, and gives each client that row', async () => {
      const { answers, cutOff, rows, doubled } = await run(false);
      expect(cutOff).to.be.above(KILLS);
      expect(doubled).to.equal(0);
      expect(rows).to.have.length(answers.size);
      for (const row of rows) expect(answers.get(row.key)).to.eql(row);
    }).timeout(90_000 + KILLS * 10_000);

    it('charges twice without commitOnce', async () => {
      expect((await run(true)).doubled).to.be.above(0);
    }).timeout(90_000 + KILLS * 10_000);
  },
  'redis-server',
);
