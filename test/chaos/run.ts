// The long run: npx tsx test/chaos/run.ts --acquisitions 1000000 --seed 1
// Exits with 1 on a violation, or if the time ran out first. --broken shows what a failure is like.
import { parseArgs } from 'node:util';
import { runChaos } from './chaos.js';

const { values } = parseArgs({
  options: {
    acquisitions: { type: 'string', default: '1000000' },
    seed: { type: 'string', default: '1' },
    'max-seconds': { type: 'string', default: '1200' },
    broken: { type: 'boolean', default: false },
  },
});

function wholeNumber(name: 'acquisitions' | 'seed' | 'max-seconds') {
  if (/^\d+$/.test(values[name])) return Number(values[name]);
  console.error(`--${name} must be a whole number, not ${JSON.stringify(values[name])}.`);
  process.exit(2);
}

const target = wholeNumber('acquisitions');
const maxSeconds = wholeNumber('max-seconds');
const summary = await runChaos({
  seed: wholeNumber('seed'),
  broken: values.broken,
  isDone({ rounds, acquisitions, seconds }) {
    console.error(`round ${rounds}: ${acquisitions} acquisitions in ${seconds} s`);
    return acquisitions >= target || seconds >= maxSeconds;
  },
});

console.dir(summary, { depth: null, sorted: true });
const violations = Object.values(summary.violations).reduce((sum, count) => sum + count, 0);
console.log(`${summary.acquisitions} of ${target} acquisitions, ${violations} violations.`);
if (violations > 0 || summary.acquisitions < target) process.exitCode = 1;
