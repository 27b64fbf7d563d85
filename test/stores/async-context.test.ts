import { createRequire } from 'node:module';
import { context, propagation, trace } from '@opentelemetry/api';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { InMemorySpanExporter, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect } from 'chai';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { PATIENT } from './contract/harness.js';
import { onRedis } from './on-redis.js';

describeWithRedis("under OpenTelemetry's ioredis instrumentation", () => {
  const redis = onRedis();
  const exporter = new InMemorySpanExporter();
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const traces = new Map<string, string>();
  let instrumentation: IORedisInstrumentation;

  before(() => {
    provider.register();
    instrumentation = new IORedisInstrumentation({
      requireParentSpan: false,
      dbStatementSerializer: (name, args) =>
        `${name} ${args.slice(name === 'eval' ? 1 : 0).join(' ')}`,
    });
    // It patches ioredis at the next `require`.
    createRequire(import.meta.url)('ioredis');
  });
  beforeEach(() => exporter.reset());
  after(() => [instrumentation, trace, context, propagation].forEach((each) => each.disable()));

  function inRequest<Result>(name: string, work: () => Promise<Result>) {
    return provider.getTracer('test').startActiveSpan(name, { root: true }, (span) => {
      traces.set(span.spanContext().traceId, name);
      return work();
    });
  }

  /** The commands in a request's trace, or in no request's. */
  function commandsOf(name: string | undefined) {
    return exporter
      .getFinishedSpans()
      .filter((span) => traces.get(span.spanContext().traceId) === name)
      .map(({ attributes }) => String(attributes['db.query.text']));
  }

  function expectOnlyItsOwn(name: string, key = name) {
    for (const command of commandsOf(name)) {
      expect(command, name).to.match(new RegExp(`^eval(sha)? .*RedisLock:${key} `));
    }
  }

  it("keeps each command of a shared write in its own request's trace", async () => {
    const locker = await redis.locker({ redis: redis.server.url });
    await locker.inspect('connected');
    const names = Array.from({ length: 20 }, (_, n) => `user${n}`);
    await Promise.all(names.map((name) => inRequest(name, () => locker.withLock(name, () => {}))));
    for (const name of names) {
      expect(commandsOf(name)).to.have.length.of.at.least(2);
      expectOnlyItsOwn(name);
    }
  });

  it('keeps renewals out of the trace of the request that started the watchdog', async () => {
    const locker = await redis.locker({ watchdogTimeout: 600 });
    const first = await inRequest('first', () => locker.lock('first', { expireTime: -1 }));
    await inRequest('second', () => locker.lock('second', { expireTime: -1 }));
    await first.unlock();
    await until(() => commandsOf(undefined).filter((text) => text.includes(':second ')).length > 1);
    ['first', 'second'].forEach((name) => expectOnlyItsOwn(name));
  });

  it("keeps the subscriber, and a hand-off's acquire, out of every request's trace", async () => {
    const locker = await redis.locker();
    const holder = await locker.lock('hot');
    const waiter = inRequest('waiter', () => locker.lock('hot', PATIENT));
    await redis.untilQuiet();
    await inRequest('holder', () => holder.unlock());
    await waiter;
    const { owner } = (await locker.inspect('hot'))!.holders[0]!;
    expect(commandsOf('holder').join()).to.not.contain(owner);
    expect(commandsOf(undefined).join()).to.contain(owner).and.contain('subscribe');
    ['holder', 'waiter'].forEach((name) => expectOnlyItsOwn(name, 'hot'));
  });

  it('keeps reconnects and retries out of the trace of the request that met the outage', async () => {
    const proxy = await FaultProxy.start(redis.server.port);
    try {
      const locker = await inRequest('first', () =>
        redis.locker({ redis: proxy.url, redisTimeout: 500 }),
      );
      exporter.reset();
      const held = await locker.on('unavailable', () => {}).lock('held');
      proxy.refuse();
      await inRequest('first', () => rejection(locker.lock('first')));
      await inRequest('held', () => held.unlock());
      proxy.heal();
      await until(async () => (await countKeys(redis.admin)) === 0);
      await until(() => commandsOf(undefined).includes('ping '));
      ['first', 'held'].forEach((name) => expectOnlyItsOwn(name));
    } finally {
      await proxy.stop();
    }
  });
});
