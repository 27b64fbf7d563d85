// The long run: KILLS=200 npx mocha test/chaos/kills.test.ts
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { Agent } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { FRAMEWORKS } from './frameworks.js';
import { Tally } from './history.js';
import { post } from './post.js';
import { Random } from './random.js';

const KILLS = Number(process.env.KILLS ?? 8);
const CLIENTS = 32;
const UNKNOWN = 'IDEMPOTENCY_OUTCOME_UNKNOWN';

interface Instance {
  child: ChildProcess;
  port: number;
  served: number;
}

describeWithRedis('an idempotent route under load', function () {
  const limitMs = 60_000 + 10_000 * KILLS;
  this.timeout(limitMs);
  const agent = new Agent({ keepAlive: true });
  const children: ChildProcess[] = [];
  /** Those that take requests. */
  const instances: Instance[] = [];
  /** The last two answers for each key: the id of a charge, or that the outcome is unknown. */
  const answers = new Map<string, string[]>();
  let [isLoaded, isOver] = [true, false];
  let server: RedisServer;
  let directory: string;

  before(async () => {
    server = await RedisServer.start();
    directory = mkdtempSync(join(tmpdir(), 'reqlock-ledger-'));
  });
  after(async () => {
    isOver = true;
    agent.destroy();
    for (const child of children) child.kill('SIGKILL');
    await server.stop();
    rmSync(directory, { recursive: true });
  });

  async function launch() {
    const names = Object.keys(FRAMEWORKS);
    const args = [names[children.length % names.length]!, server.url, join(directory, 'ledger')];
    const child = fork(new URL('payments-app.ts', import.meta.url), args, {
      execArgv: ['--import=tsx'],
    });
    children.push(child);
    const ended = once(child, 'exit').then(() => []);
    const [port] = await Promise.race([once(child, 'message'), ended]);
    if (!port) throw new Error('An instance did not start.');
    instances.push({ child, port, served: 0 });
  }

  /** Retries on any instance, until an answer is final. */
  async function pay(key: string, random: Random) {
    const headers = { 'idempotency-key': key, 'x-work-ms': String(random.between(0, 80)) };
    while (!isOver) {
      const instance = random.pick(instances);
      const answer = await post({ port: instance.port, path: '/', agent, headers }).catch(() => {});
      instance.served++;
      if (answer?.code === UNKNOWN) return UNKNOWN;
      if (answer?.status === 201) return JSON.parse(answer.body).id as string;
      if (answer) expect(answer.status, answer.body).to.be.oneOf([409, 503]);
      await pause(10);
    }
    throw new Error('The test is over.');
  }

  async function keepPaying(client: number) {
    const random = new Random('kills', client);
    for (let count = 0; isLoaded; count++) {
      const key = `${client}-${count}`;
      answers.set(key, [await pay(key, random), await pay(key, random)]);
    }
  }

  async function keepKilling() {
    for (let kills = 0; kills < KILLS && !isOver; kills++) {
      await launch();
      await until(() => instances[0]!.served > CLIENTS, 60_000);
      instances.shift()!.child.kill('SIGKILL');
    }
    isLoaded = false;
  }

  it(`charges no key twice through ${KILLS} kills of an instance`, async () => {
    await launch();
    await Promise.all([keepKilling(), ...Array.from({ length: CLIENTS }, (_, n) => keepPaying(n))]);

    const lines = readFileSync(join(directory, 'ledger'), 'utf8').trim().split('\n');
    const charges = new Map<string, string[]>();
    for (const [key, id] of lines.map((line) => line.split(' '))) {
      charges.set(key!, [...(charges.get(key!) ?? []), id!]);
    }
    const tally = new Tally();
    for (const [key, [first, retry]] of answers) {
      const ids = charges.get(key) ?? [];
      expect(ids.length, `the charges of ${key}`).to.be.below(2);
      for (const answer of [first, retry]) expect(answer, key).to.be.oneOf([...ids, UNKNOWN]);
      const outcome = first === UNKNOWN ? 'unknown' : 'answered';
      tally.add(`${outcome}, ${ids.length > 0 ? 'charged' : 'not charged'}`);
    }
    if (process.env.KILLS) console.log({ kills: KILLS, keys: answers.size, ...tally.counts });
    // Otherwise no kill has struck between a charge and its answer.
    expect(tally.counts['unknown, charged']).to.be.above(0);
  });
});
