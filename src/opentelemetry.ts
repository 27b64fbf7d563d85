import type { EventEmitter } from 'node:events';
import { metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, BatchObservableResult, Meter } from '@opentelemetry/api';
import { engineOf, type Engine } from './core/engine.js';
import type { EventName, LockEvent } from './core/events.js';
import type { LockError, LockErrorCode } from './errors.js';
import type { Locker } from './locker.js';

const SCOPE = 'reqlock';
/** The SDK's own buckets suit milliseconds. These reach from one round trip to the default lease. */
const SECONDS = {
  unit: 's',
  advice: {
    explicitBucketBoundaries: [0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300, 1800],
  },
};

const REJECTED_REPLAYS: Partial<Record<LockErrorCode, string>> = {
  IDEMPOTENCY_MISMATCH: 'mismatch',
  IDEMPOTENCY_OUTCOME_UNKNOWN: 'outcome_unknown',
};

/** A registered symbol, so that the ESM and CommonJS builds replace each other's instrumentation too. */
const UNDO = Symbol.for('reqlock.opentelemetry');
type Instrumented = Engine & { [UNDO]?: () => void };
type Listeners = Record<EventName, (event: LockEvent) => void>;

/**
 * Records the locker's metrics and wait spans with the global providers, so call it after the SDK
 * has started. Returns a function that undoes it. A second call replaces the first.
 */
export function instrument(locker: Locker): () => void {
  const engine: Instrumented = engineOf(locker, 'instrument');
  engine[UNDO]?.();

  const meter = metrics.getMeter(SCOPE);
  const engines = censusOf(meter).add(engine);
  const listeners = listenersFor(meter);
  const events = Object.keys(listeners) as (keyof Listeners)[];
  const emitter = locker as EventEmitter;
  for (const event of events) emitter.on(event, listeners[event]);

  const undo = (): void => {
    if (engine[UNDO] !== undo) return;
    delete engine[UNDO];
    engines.delete(engine);
    for (const event of events) emitter.off(event, listeners[event]);
  };
  return (engine[UNDO] = undo);
}

function listenersFor(meter: Meter): Listeners {
  const tracer = trace.getTracer(SCOPE);
  const outcomes = meter.createCounter('reqlock.outcomes', {
    description: 'What became of calls for a lock, and of the locks that they got',
  });
  const waits = meter.createHistogram('reqlock.wait.duration', {
    description: 'Time from the call to the grant or the refusal',
    ...SECONDS,
  });
  const holds = meter.createHistogram('reqlock.hold.duration', {
    description: 'Time from the grant to the release or the loss',
    ...SECONDS,
  });

  const count = (outcome: string, { name }: LockEvent): Attributes => {
    const attributes = { 'reqlock.name': name, 'reqlock.outcome': outcome };
    outcomes.add(1, attributes);
    return attributes;
  };
  const endWait = (outcome: string, event: LockEvent): void => {
    const attributes = count(outcome, event);
    waits.record(event.waitedMs / 1000, attributes);
    // These events fire in the caller's async context, so its active span becomes the parent.
    const now = Date.now();
    const span = tracer.startSpan('reqlock.wait', { attributes, startTime: now - event.waitedMs });
    // The error itself stays out: what Redis said may hold a key.
    if (outcome === 'unavailable') span.setStatus({ code: SpanStatusCode.ERROR });
    span.end(now);
  };
  const endHold = (outcome: string, event: LockEvent): void =>
    holds.record(event.heldMs! / 1000, count(outcome, event));

  return {
    acquired: (event) => endWait('acquired', event),
    busy: (event) => endWait('busy', event),
    unavailable: (event) => {
      // A release that failed is followed by a 'released' event with the same error.
      if (event.heldMs === undefined) endWait('unavailable', event);
    },
    released: (event) => endHold(event.error ? 'release_failed' : 'released', event),
    lost: (event) => endHold('lost', event),
    fallbackError: (event) => count('fallback_failed', event),
    reclaimed: (event) => count('reclaimed', event),
    replayed: (event) => endWait('replayed', event),
    replayRejected: (event) => {
      endWait(REJECTED_REPLAYS[(event.error as LockError).code] ?? 'not_replayable', event);
    },
  };
}

const censuses = new WeakMap<Meter, Set<Engine>>();

/** The engines that a meter's gauges add up. With a callback each, the last one's count would win. */
function censusOf(meter: Meter): Set<Engine> {
  const known = censuses.get(meter);
  if (known) return known;

  const engines = new Set<Engine>();
  const held = meter.createObservableGauge('reqlock.held', { description: 'Locks held now' });
  const waiting = meter.createObservableGauge('reqlock.waiting', {
    description: 'Calls waiting for a lock now',
  });
  // A name stays, at 0, or an exporter would go on showing its last count.
  const counts = new Map<string, { held: number; waiting: number }>();

  const observe = (result: BatchObservableResult): void => {
    for (const count of counts.values()) count.held = count.waiting = 0;
    for (const engine of engines) {
      const census = engine.census();
      for (const state of ['held', 'waiting'] as const) {
        for (const name of census[state]) {
          if (!counts.has(name)) counts.set(name, { held: 0, waiting: 0 });
          counts.get(name)![state]++;
        }
      }
      if (engine.state === 'closed') engines.delete(engine);
    }
    for (const [name, count] of counts) {
      result.observe(held, count.held, { 'reqlock.name': name });
      result.observe(waiting, count.waiting, { 'reqlock.name': name });
    }
  };
  meter.addBatchObservableCallback(observe, [held, waiting]);
  censuses.set(meter, engines);
  return engines;
}
