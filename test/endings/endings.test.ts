// How a request can end, as one table: axes.ts has its axes, and oracle.ts judges every cell.
//
//   ENDINGS='stack=hono client=stays'   samples only those cells. A failure prints its own setting.
//   ENDINGS_SEED=2                      draws another sample.
//
// run.ts is the long run.
import { expect } from 'chai';
import { Random } from '../chaos/random.js';
import { markAsLacking } from '../http/support/capabilities.js';
import { describeWithRedis } from '../support/redis-server.js';
import { formatCell, formatPattern, parsePattern } from './axes.js';
import { GAPS } from './gaps.js';
import type { Violation } from './oracle.js';
import { report, Rig } from './rig.js';
import { PAIRS, Sampler } from './sample.js';

/** Cells spend most of their time waiting, so the next ones start ahead of their tests. */
const AT_ONCE = 32;

const { ENDINGS, ENDINGS_SEED = '1' } = process.env;
const sampler = new Sampler(new Random(ENDINGS_SEED), parsePattern(ENDINGS));
const cells = sampler.random.shuffle(
  sampler.cover([['stack', 'handler', 'client'], ['stack', 'mount', 'guard'], ...PAIRS]),
);
if (cells.length === 0) throw new Error('ENDINGS selects no cell. See gaps.ts.');

describeWithRedis('the ending of a request', function () {
  this.timeout(120_000);
  let rig: Rig;
  const results: Promise<Violation[]>[] = [];
  before(async () => (rig = await Rig.start()));
  after(() => Promise.all(results).then(() => rig.stop()));

  function startFrom(index: number) {
    for (let next = index; next < Math.min(index + AT_ONCE, cells.length); next++) {
      results[next] ??= rig.check(cells[next]!);
    }
    return results[index]!;
  }

  for (const [index, cell] of cells.entries()) {
    it(formatCell(cell), async () => {
      const violations = await startFrom(index);
      if (violations.length > 0) expect.fail(`\n${report(cell, violations)}`);
    });
  }

  for (const [capability, pattern] of ENDINGS ? [] : GAPS) {
    markAsLacking(capability, it(formatPattern(pattern)));
  }
});
