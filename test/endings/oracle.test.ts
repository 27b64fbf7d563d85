import { expect } from 'chai';
import { Random } from '../chaos/random.js';
import { describeWithRedis } from '../support/redis-server.js';
import { gate } from '../support/wait.js';
import { AXES, matches, parsePattern, PLAIN_CELL, type Axis, type Cell } from './axes.js';
import { isPossible } from './gaps.js';
import type { Violation } from './oracle.js';
import { Rig } from './rig.js';
import { keyOf, PAIRS, Sampler } from './sample.js';
import type { Plan, Responder } from './stacks/stack.js';

const withOptions = (more: object) => (plan: Plan) => ({
  ...plan,
  guards: plan.guards.map(({ name, options }) => ({ name, options: { ...options, ...more } })),
});
const beforeHandler = (act: (out: Responder, plan: Plan) => unknown) => (plan: Plan) => ({
  ...plan,
  handle: (out: Responder) => (act(out, plan), plan.handle(out)),
});

/** Each breaks the application of a cell that passes, as a fault in reqlock would. */
const FAULTS: Record<string, [Violation['rule'], Partial<Cell>, (plan: Plan) => Plan]> = {
  'a release when the client leaves': [
    'exclusion',
    { client: 'leaves-handler' },
    beforeHandler((out) => out.raw().on('close', () => out.lock!.unlock())),
  ],
  'a release at the answer of a handler that works on': [
    'exclusion',
    { handler: 'works-on' },
    beforeHandler((out) => out.raw().on('finish', () => out.lock?.unlock())),
  ],
  'a key that is never released': [
    'release',
    { client: 'leaves-handler' },
    beforeHandler((out) => out.lock!.waitUntil(gate().opened)),
  ],
  'a lost cooldown': ['cooldown', { guard: 'cooldown' }, withOptions({ cooldown: undefined })],
  'a second run': ['once', { guard: 'idempotent' }, withOptions({ remember: () => false })],
  'a response that is not kept': ['replay', { guard: 'idempotent' }, withOptions({ maxBytes: 1 })],
  'an unread response that is not kept': [
    'replay',
    { guard: 'idempotent', client: 'leaves-handler' },
    withOptions({ maxBytes: 1 }),
  ],
  'an outer header that is stored': [
    'replay',
    { guard: 'idempotent', before: 'header' },
    beforeHandler((out) => out.raw().setHeader('x-early', 'stored')),
  ],
  'a header that only a locked response has': [
    'wire',
    {},
    beforeHandler((out) => out.lock && out.raw().setHeader('x-locked', 'yes')),
  ],
  'a valid request that is refused': ['progress', {}, withOptions({ key: '<body.missing>' })],
  'an unhandled rejection': ['crash', {}, beforeHandler(() => Promise.reject(new Error('lost')))],
};

describeWithRedis('the oracle of endings', () => {
  let rig: Rig;
  before(async () => (rig = await Rig.start()));
  after(() => rig.stop());

  for (const [fault, [rule, values, alter]] of Object.entries(FAULTS)) {
    it(`finds ${fault}`, async () => {
      const cell = { ...PLAIN_CELL, ...values };
      expect(await rig.check(cell)).to.eql([]);
      // The key that is never released would take all of the usual patience.
      const patienceMs = rule === 'release' ? 500 : undefined;
      const violations = await rig.check(cell, { alter, patienceMs });
      expect(violations.map((each) => each.rule)).to.include(rule);
    });
  }
});

describe('a sample of endings', () => {
  it('has every pair of values that random cells have, and only possible cells', () => {
    const cells = new Sampler(new Random(1)).cover(PAIRS);
    expect(cells.filter((cell) => !isPossible(cell))).to.eql([]);
    const covered = new Set(cells.flatMap((cell) => PAIRS.map((axes) => keyOf(axes, cell))));
    const random = new Random(2);
    const draw = () =>
      Object.entries(AXES).map(([axis, values]) => [axis, random.pick<string>(values)]);
    const others = Array.from({ length: 5000 }, () => Object.fromEntries(draw())).filter(
      isPossible,
    );
    const pairs = others.flatMap((cell) => PAIRS.map((axes: Axis[]) => keyOf(axes, cell)));
    expect(new Set(pairs).size).to.be.above(1000);
    expect(pairs.filter((pair) => !covered.has(pair))).to.eql([]);
  });

  it('keeps to a filter, and names a mistake in one', () => {
    const filter = parsePattern('stack=koa2,hono  client=stays');
    const cells = new Sampler(new Random(1), filter).cover(PAIRS);
    expect(new Set(cells.map(({ stack }) => stack))).to.eql(new Set(['koa2', 'hono']));
    expect(cells.every((cell) => matches(cell, filter))).to.be.true;
    expect(() => parsePattern('stack=koa')).to.throw('koa2, koa3');
  });
});
