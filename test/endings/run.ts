// The long run: every triple of values with the stack in it, then random cells, for a bounded time.
// ENDINGS and ENDINGS_SEED are as in endings.test.ts. ENDINGS_SECONDS is the time, by default 280.
import { Random } from '../chaos/random.js';
import { AXIS_NAMES, formatCell, parsePattern, type Cell } from './axes.js';
import type { Violation } from './oracle.js';
import { report, Rig } from './rig.js';
import { keyOf, PAIRS, Sampler } from './sample.js';

const AT_ONCE = 24;
const TRIPLES = PAIRS.flatMap(([a, b]) =>
  AXIS_NAMES.slice(AXIS_NAMES.indexOf(b!) + 1).map((c) => [a!, b!, c]),
);

const { ENDINGS, ENDINGS_SEED = String(Date.now()), ENDINGS_SECONDS = '280' } = process.env;
const startedAt = performance.now();
const seconds = () => (performance.now() - startedAt) / 1000;
const sampler = new Sampler(new Random(ENDINGS_SEED), parsePattern(ENDINGS));
if (!sampler.any()) throw new Error('ENDINGS selects no cell. See gaps.ts.');
const planned = sampler.random.shuffle(sampler.cover(TRIPLES.filter(([a]) => a === 'stack')));

const played = new Map<string, Cell>();
const failed: { cell: Cell; violations: Violation[] }[] = [];
const rig = await Rig.start();
async function playUntilTimeIsUp() {
  while (seconds() < Number(ENDINGS_SECONDS)) {
    const cell = planned.pop() ?? sampler.any()!;
    const violations = await rig.check(cell);
    played.set(formatCell(cell), cell);
    if (violations.length > 0) failed.push({ cell, violations });
  }
}
await Promise.all(Array.from({ length: AT_ONCE }, playUntilTimeIsUp));
await rig.stop();

/** Prints one example of each problem, and the values that all of its cells share. */
function printFailures() {
  const classes = new Map<string, typeof failed>();
  for (const each of failed) {
    for (const { rule, problem } of each.violations) {
      const general = problem
        .split('\n')[0]!
        .replace(/\b\d+ (characters|bytes)|(?<=of )\d+$/g, 'N');
      const name = `${each.cell.stack} ${rule}: ${general}`;
      classes.set(name, [...(classes.get(name) ?? []), each]);
    }
  }
  for (const name of [...classes.keys()].sort()) {
    const members = classes.get(name)!;
    const shared = AXIS_NAMES.slice(1)
      .map((axis) => ({ axis, values: [...new Set(members.map(({ cell }) => cell[axis]))] }))
      .filter(({ axis, values }) => values.length <= (axis === 'handler' ? 6 : 1))
      .map(({ axis, values }) => `${axis}=${values}`);
    console.log(`${name}\n  ${members.length} times, all with: ${shared.join(' ')}`);
    console.log(
      `${report(members[0]!.cell, name.includes(' crash: ') ? members[0]!.violations : [])}`,
    );
  }
}

function coverage(groups: typeof PAIRS) {
  let [covered, all] = [0, 0];
  for (const axes of groups) {
    covered += new Set([...played.values()].map((cell) => keyOf(axes, cell))).size;
    all += sampler.combinations(axes).length;
  }
  return `${covered} of ${all}`;
}

printFailures();
console.log(
  `Seed ${ENDINGS_SEED}: ${played.size} cells in ${seconds().toFixed(0)} s, and ${failed.length} failed.`,
);
console.log(`They cover ${coverage(PAIRS)} pairs of values, and ${coverage(TRIPLES)} triples.`);
process.exitCode = failed.length > 0 ? 1 : 0;
