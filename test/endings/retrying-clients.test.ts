import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import axios from 'axios';
import axiosRetry from 'axios-retry';
import { expect } from 'chai';
import got from 'got';
import ky from 'ky';
import { Agent, request, RetryAgent } from 'undici';
import { createLocker } from '../../src/index.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { AXES, type Cell } from './axes.js';
import { servePlainApp } from './plain-app.js';
import { PATH, type Responder } from './stacks/stack.js';

const WORK_MS = 2500;
const ORDER = { sku: 'tea' };

type Post = (url: string, headers: Record<string, string>) => Promise<[number, unknown]>;

/** Each has retries turned on for POST, and its other settings as they come. */
const CLIENTS: Record<string, Post> = {
  async got(url, headers) {
    const response = await got.post(url, { headers, json: ORDER, retry: { methods: ['POST'] } });
    return [response.statusCode, JSON.parse(response.body)];
  },
  async ky(url, headers) {
    const response = await ky.post(url, { headers, json: ORDER, retry: { methods: ['post'] } });
    return [response.status, await response.json()];
  },
  async 'axios-retry'(url, headers) {
    // The test's server is on loopback, whatever proxy the environment names.
    const client = axios.create({ proxy: false });
    axiosRetry(client, { retryCondition: axiosRetry.isRetryableError });
    const { status, data } = await client.post(url, ORDER, { headers });
    return [status, data];
  },
  async undici(url, own) {
    const dispatcher = new RetryAgent(new Agent(), { methods: ['POST'] });
    const headers = { ...own, 'content-type': 'application/json' };
    try {
      const { statusCode, body } = await request(url, {
        dispatcher,
        method: 'POST',
        headers,
        body: JSON.stringify(ORDER),
      });
      return [statusCode, await body.json()];
    } finally {
      await dispatcher.close();
    }
  },
};

describeWithRedis('a client that retries, whose connection is cut during the work', () => {
  const closers: (() => unknown)[] = [];
  const cases = AXES.stack.flatMap((stack) =>
    Object.keys(CLIENTS).map((name) => ({ stack, name })),
  );
  let outcomes: PromiseSettledResult<Awaited<ReturnType<typeof order>>>[];

  async function order(redis: string, stack: Cell['stack'], post: Post) {
    const locker = createLocker({ redis, redisTimeout: 10_000 });
    closers.push(() => locker.close({ drainMs: 0, force: true }));
    const receipts: object[] = [];
    async function handle(out: Responder) {
      const receipt = { id: randomUUID() };
      if (receipts.push(receipt) === 1) network.cut();
      await pause(WORK_MS);
      return out.json(receipt);
    }
    const guards = [{ name: 'idempotent' as const, options: { scope: 'shop' } }];
    const { port } = await servePlainApp(stack, {
      locker,
      guards,
      handle,
      onClose: (close) => closers.push(close),
    });
    const network = await FaultProxy.start(port);
    closers.push(() => network.stop());
    const answer = await post(`http://127.0.0.1:${network.port}${PATH}`, {
      'idempotency-key': randomUUID(),
    });
    return { answer, receipts, connections: network.accepted };
  }

  // They all wait at the same time.
  before(async function () {
    this.timeout(60_000);
    const server = await RedisServer.start();
    closers.push(() => server.stop());
    outcomes = await Promise.allSettled(
      cases.map(({ stack, name }) => order(server.url, stack, CLIENTS[name]!)),
    );
  });
  after(async () => {
    for (const close of closers.reverse()) await close();
  });

  for (const [index, { stack, name }] of cases.entries()) {
    it(`gets the first response: ${name} on ${stack}`, () => {
      const outcome = outcomes[index]!;
      if (outcome.status === 'rejected') throw outcome.reason;
      const { answer, receipts, connections } = outcome.value;
      expect(receipts).to.have.length(1);
      expect(answer).to.eql([201, receipts[0]]);
      expect(connections).to.be.above(1);
    });
  }
});
