// The long run: BACK_TO_BACK=10000 npx mocha test/chaos/back-to-back.test.ts
import { Agent } from 'node:http';
import { expect } from 'chai';
import { createLocker } from '../../src/index.js';
import { FORMATS } from '../../src/stores/redis/kinds/formats.js';
import { AXES, type Cell } from '../endings/axes.js';
import { servePlainApp } from '../endings/plain-app.js';
import { PATH } from '../endings/stacks/stack.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { gate } from '../support/wait.js';
import { Tally } from './history.js';
import { post } from './post.js';

const REQUESTS = Number(process.env.BACK_TO_BACK ?? 300);
const PAIRS = 20;

describeWithRedis('two instances, of which one is 3 ms further from Redis', function () {
  this.timeout(60_000 + 100 * REQUESTS);
  const agent = new Agent({ keepAlive: true });
  const closers: (() => unknown)[] = [() => agent.destroy()];
  let server: RedisServer;
  let urls: string[];

  before(async () => {
    server = await RedisServer.start();
    const proxy = Object.assign(await FaultProxy.start(server.port), { delayMs: 3 });
    closers.push(
      () => server.stop(),
      () => proxy.stop(),
    );
    urls = [proxy.url, server.url];
  });
  after(async () => {
    for (const close of closers.reverse()) await close();
  });

  /** Resolves with a function for each instance, which sends it a request. */
  function start(
    stack: Cell['stack'],
    key: string | (() => Promise<string>),
    work?: () => Promise<unknown>,
  ) {
    const headers = { 'content-type': 'application/json' };
    const instances = urls.map(async (redis) => {
      const locker = createLocker({ redis, redisTimeout: 10_000 });
      closers.push(() => locker.close());
      const { port } = await servePlainApp(stack, {
        locker,
        guards: [{ name: 'lockAction', options: { key } }],
        handle: async (out) => (await work?.(), out.json({})),
        onClose: (close) => closers.push(close),
      });
      return async () => (await post({ port, path: PATH, agent, headers, body: '{}' })).status;
    });
    return Promise.all(instances);
  }

  async function alternate(stack: Cell['stack']) {
    const instances = await start(stack, stack);
    const statuses = new Tally();
    for (let sent = 0; sent < REQUESTS; sent++) statuses.add(String(await instances[sent % 2]!()));
    return [stack, statuses.counts];
  }

  it(`refuse none of ${REQUESTS} requests that alternate between them back to back`, async () => {
    const statuses = await Promise.all(AXES.stack.map(alternate));
    expect(statuses).to.eql(AXES.stack.map((stack) => [stack, { 201: REQUESTS }]));
  });

  for (const stack of AXES.stack) {
    it(`run one of two fast duplicates that come to one instance at once, on ${stack}`, async () => {
      let [waiting, both] = [0, gate<string>()];
      // The two ask for their key together, so no timing of their connections decides.
      const key = () => (++waiting % 2 === 0 && both.open(`${stack}:${waiting}`), both.opened);
      for (const send of await start(stack, key)) {
        for (let pair = 0; pair < PAIRS; pair++) {
          both = gate();
          expect(await Promise.all([send(), send()])).to.have.members([201, 429]);
        }
      }
    });

    // Work that is over before the far instance's question arrives has no duplicate to refuse. So
    // this work ends as soon as Redis has both questions, and a contender that asked again would run.
    it(`run one of two fast duplicates that come to both instances, on ${stack}`, async () => {
      const admin = server.client();
      // Otherwise the first question would fail, and be put again with the script.
      await admin.script('LOAD', FORMATS.plain.acquire.source);
      const monitor = await admin.monitor();
      closers.push(() => monitor.disconnect());
      let [asked, both] = [0, gate()];
      monitor.on('monitor', (_time, [, sha]: string[]) => {
        if (sha === FORMATS.plain.acquire.sha && ++asked === 2) both.open();
      });
      const instances = await start(stack, `${stack}:both`, () => both.opened);
      for (let pair = 0; pair < PAIRS; pair++) {
        [asked, both] = [0, gate()];
        expect(await Promise.all(instances.map((send) => send()))).to.have.members([201, 429]);
      }
      monitor.disconnect();
    });
  }
});
