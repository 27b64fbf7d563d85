import { once } from 'node:events';
import { context, metrics, propagation, SpanStatusCode, trace } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect } from 'chai';
import express from 'express';
import request from 'supertest';
import { idempotent, lockAction } from '../../src/adapters/express/index.js';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { instrument } from '../../src/opentelemetry.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, freePort, RedisServer } from '../support/redis-server.js';
import { SIGN_OF_LIFE } from '../support/stored.js';
import { aborted, gate, rejection, until } from '../support/wait.js';

const KEY = 'order:confidential';
const name = 'order';

describe('instrument', () => {
  let port: number;
  let meters: MeterProvider;
  let spans: InMemorySpanExporter;
  let lockers: Locker[];
  let locker: Locker;
  let undo: () => void;

  function open(options: LockerOptions = { store: 'memory' }) {
    lockers.push(createLocker(options));
    return lockers.at(-1)!;
  }

  const scrape = async () => (await request(`http://127.0.0.1:${port}`).get('/metrics')).text;

  /** The scraped values of one metric, by their reqlock labels: 'order busy'. */
  async function scraped(metric: string) {
    const lines = (await scrape()).split('\n').filter((line) => line.startsWith(`${metric}{`));
    const labels = (line: string) => [...line.matchAll(/reqlock_\w+="(.*?)"/g)].map((m) => m[1]);
    return Object.fromEntries(
      lines.map((line) => [labels(line).join(' '), Number(line.split(' ').at(-1))]),
    );
  }

  const waitSpans = () => spans.getFinishedSpans().filter((span) => span.name === 'reqlock.wait');

  beforeEach(async () => {
    port = await freePort();
    const exporter = new PrometheusExporter({ host: '127.0.0.1', port, preventServerStart: true });
    await exporter.startServer();
    meters = new MeterProvider({ readers: [exporter] });
    metrics.setGlobalMeterProvider(meters);
    spans = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }).register();
    lockers = [];
    locker = open();
    undo = instrument(locker);
  });

  afterEach(async () => {
    for (const each of lockers) await each.on('lost', () => {}).close({ drainMs: 0 });
    await meters.shutdown();
    for (const api of [metrics, trace, context, propagation]) api.disable();
  });

  it('counts outcomes by name, and never shows a key', async () => {
    await locker.withLock(KEY, () => locker.tryLock(KEY, { name }), { name });
    await aborted((await locker.lock(KEY, { expireTime: 5 })).signal);

    expect(await scraped('reqlock_outcomes_total')).to.eql({
      'order acquired': 1,
      'order busy': 1,
      'order released': 1,
      'manual acquired': 1,
      'manual lost': 1,
    });
    expect(await scrape()).not.to.include('confidential');
  });

  it('records the times waited and held, in seconds', async () => {
    let waitedMs = 0;
    let heldMs = 0;
    locker.on('busy', (event) => (waitedMs = event.waitedMs));
    locker.on('released', (event) => (heldMs = event.heldMs!));
    await locker.withLock(KEY, () => locker.tryLock(KEY, { name, timeOut: 30 }), { name });

    expect(waitedMs).to.be.at.least(30);
    expect(await scraped('reqlock_wait_duration_sum')).to.include({ 'order busy': waitedMs / 1e3 });
    expect(await scraped('reqlock_hold_duration_sum')).to.eql({ 'order released': heldMs / 1e3 });
    expect(await scrape()).to.match(/wait_duration_bucket\{.*"busy".*le="0.01"\} 0$/m);
    const [seconds, nanoseconds] = waitSpans()[1]!.duration;
    expect(seconds * 1e3 + nanoseconds / 1e6).to.be.closeTo(waitedMs, 0.01);
  });

  it('shows held locks and waiters, and 0 once they are gone', async () => {
    const lock = await locker.lock(KEY, { name });
    const waiters = [1, 2].map(() => locker.withLock(KEY, () => {}, { name, timeOut: 15_000 }));
    expect(await scraped('reqlock_held')).to.eql({ order: 1 });
    expect(await scraped('reqlock_waiting')).to.eql({ order: 2 });

    await Promise.all([lock.unlock(), ...waiters]);
    expect(await scraped('reqlock_held')).to.eql({ order: 0 });
    expect(await scraped('reqlock_waiting')).to.eql({ order: 0 });
  });

  it('adds up two lockers, one of which held its lock before it was instrumented', async () => {
    const other = open();
    await Promise.all([locker.lock(KEY, { name }), other.lock(KEY, { name })]);
    instrument(other);
    expect(await scraped('reqlock_held')).to.eql({ order: 2 });
  });

  it("parents each wait to its own caller's span, also through a hand-off", async () => {
    const callers = ['first', 'second', 'third'].map((caller) =>
      trace.getTracer('test').startActiveSpan(caller, async (span) => {
        await locker.withLock(KEY, () => {}, { name: caller, timeOut: 15_000 });
        span.end();
        return [caller, span.spanContext().spanId];
      }),
    );
    const expected = await Promise.all(callers);
    expect(
      waitSpans().map((span) => [span.attributes['reqlock.name'], span.parentSpanContext?.spanId]),
    ).to.have.deep.members(expected);
  });

  it("labels a route by its template, under the request's span", async () => {
    const parent = trace.getTracer('test').startSpan('request');
    const fallback = () => Promise.reject(new Error(KEY));
    const app = express()
      .use((req, res, next) => context.with(trace.setSpan(context.active(), parent), next))
      .post('/:id', lockAction(locker, { key: 'order:<params.id>', fallback }));
    await locker.lock(KEY);
    await request(app).post('/confidential').expect(429);

    expect(await scraped('reqlock_outcomes_total')).to.include({
      'order:<params.id> busy': 1,
      'order:<params.id> fallback_failed': 1,
    });
    const span = waitSpans()[1]!;
    expect(span.parentSpanContext?.spanId).to.equal(parent.spanContext().spanId);
    expect(span.status.code).to.equal(SpanStatusCode.UNSET);
  });

  it('counts replays, mismatches and responses that were not kept', async () => {
    const once = idempotent(locker, { scope: 'confidential', name, maxBytes: 2 });
    const app = express().post('/:text', once, (req, res) => void res.send(req.params.text));
    const send = (text: string, key: string) =>
      request(app).post(`/${text}`).set('Idempotency-Key', key);
    for (const status of [200, 200, 200]) await send('ok', KEY).expect(status);
    await send('other', KEY).expect(422);
    for (const status of [200, 410]) await send('long', 'long').expect(status);
    for (const result of [1, 2]) await locker.runOnce(KEY, () => result);

    const waits = {
      'order acquired': 2,
      'order replayed': 2,
      'order mismatch': 1,
      'order not_replayable': 1,
      'runOnce acquired': 1,
      'runOnce replayed': 1,
    };
    const holds = { 'order released': 2, 'runOnce released': 1 };
    expect(await scraped('reqlock_outcomes_total')).to.eql({ ...waits, ...holds });
    expect(await scraped('reqlock_wait_duration_count')).to.eql(waits);
    expect(waitSpans()).to.have.length(8);
    expect(await scrape()).not.to.include('confidential');
  });

  it('counts an unknown outcome under a name of its own', async () => {
    const guard = idempotent(locker, { scope: 'shop', name, expireTime: 20 });
    const resume = gate();
    const app = express().post('/', guard, (_req, res) => resume.opened.then(() => void res.end()));
    const post = () => request(app).post('/').set('Idempotency-Key', KEY);
    const [first] = [post().then(), await once(locker, 'lost')];
    await post().expect(500);
    resume.open();
    await first;
    expect(await scraped('reqlock_outcomes_total')).to.include({ 'order outcome_unknown': 1 });
  });

  describeWithRedis('with a dead holder', () => {
    it('counts its removal', async () => {
      const server = await RedisServer.start();
      const proxy = await FaultProxy.start(server.port);
      try {
        const dying = open({ redis: proxy.url, watchdogTimeout: 1000 });
        await dying.lock(KEY);
        await until(async () => (await server.client().keys(`${SIGN_OF_LIFE}*`)).length);
        proxy.refuse();
        const rival = open({ redis: server.url });
        instrument(rival);
        await rival.withLock(KEY, () => {}, { name, timeOut: 15_000 });
        expect(await scraped('reqlock_outcomes_total')).to.include({ 'order reclaimed': 1 });
      } finally {
        await Promise.all([server.stop(), proxy.stop()]);
      }
    });
  });

  it('counts once when called twice, whatever becomes of the first call', async () => {
    instrument(locker);
    await locker.lock('a', { name });
    undo();
    await locker.lock('b', { name });
    expect(await scraped('reqlock_outcomes_total')).to.eql({ 'order acquired': 2 });
    expect(await scraped('reqlock_held')).to.eql({ order: 2 });
    expect(waitSpans()).to.have.length(2);
  });

  it('can be undone', async () => {
    await locker.lock('a', { name });
    expect(await scraped('reqlock_held')).to.eql({ order: 1 });
    undo();
    await locker.lock('b', { name });
    expect(await scraped('reqlock_outcomes_total')).to.eql({ 'order acquired': 1 });
    expect(await scraped('reqlock_held')).to.eql({ order: 0 });
    expect(waitSpans()).to.have.length(1);
    expect(locker.eventNames()).to.be.empty;
  });

  it('refuses what is not a locker', () => {
    expect(() => instrument({} as Locker)).to.throw('instrument needs a locker');
  });

  describeWithRedis('when Redis refuses', () => {
    let server: RedisServer;
    before(async () => (server = await RedisServer.start()));
    after(() => server.stop());

    it('tells a failed wait from a failed release, and keeps the error out of the span', async () => {
      const onRedis = open({ redis: server.url });
      instrument(onRedis);
      const lock = await onRedis.lock(KEY, { name });
      await server.client().acl('SETUSER', 'default', 'resetkeys');
      await lock.unlock();
      expect((await rejection(onRedis.lock(KEY, { name }))).code).to.equal('LOCK_UNAVAILABLE');

      expect(await scraped('reqlock_outcomes_total')).to.eql({
        'order acquired': 1,
        'order release_failed': 1,
        'order unavailable': 1,
      });
      expect(waitSpans()).to.have.length(2);
      const { attributes, status, events } = waitSpans()[1]!;
      expect(attributes).to.eql({ 'reqlock.name': name, 'reqlock.outcome': 'unavailable' });
      expect(status).to.eql({ code: SpanStatusCode.ERROR });
      expect(events).to.be.empty;
    });
  });
});
