// The long run: npx tsx test/chaos/run.ts --seconds 420 --seeds 1,2,3
// The seeds run in turn and share the time, and each finishes its last round. --twemproxy runs
// through that proxy. Exits with 1 on a violation. --broken shows what a failure is like.
import { parseArgs } from 'node:util';
import { runChaos } from './chaos.js';
import { now, Tally } from './history.js';
import { SHORT_LEASE_MS } from './workload.js';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '1' },
    seconds: { type: 'string', default: '420' },
    'round-seconds': { type: 'string', default: '20' },
    'bulk-callers': { type: 'string', default: '8' },
    'wide-clients': { type: 'string', default: '240' },
    'allowance-ms': { type: 'string', default: '1000' },
    twemproxy: { type: 'boolean', default: false },
    broken: { type: 'boolean', default: false },
  },
});

function wholeNumber(option: string, text: string) {
  if (/^\d+$/.test(text)) return Number(text);
  console.error(`--${option} takes whole numbers, not ${JSON.stringify(text)}.`);
  process.exit(2);
}

const allSeconds = wholeNumber('seconds', values.seconds);
const roundMs = 1000 * wholeNumber('round-seconds', values['round-seconds']);
const bulkCallers = wholeNumber('bulk-callers', values['bulk-callers']);
const wideClients = wholeNumber('wide-clients', values['wide-clients']);
const allowanceMs = wholeNumber('allowance-ms', values['allowance-ms']);
const seeds = values.seeds.split(',').map((seed) => wholeNumber('seeds', seed));

const startedAt = now();
const seconds = () => Math.round((now() - startedAt) / 1000);
const sum = ({ counts }: Tally) => Object.values(counts).reduce((all, count) => all + count, 0);
const totals = {
  outcomes: new Tally(),
  faults: new Tally(),
  excused: new Tally(),
  violations: new Tally(),
};
const takeoversMs: number[] = [];
let acquisitions = 0;

for (const [index, seed] of seeds.entries()) {
  const endsAt = (allSeconds * (index + 1)) / seeds.length;
  const summary = await runChaos({
    seed,
    roundMs,
    bulkCallers,
    wideClients,
    allowanceMs,
    topology: values.twemproxy ? 'twemproxy' : 'server',
    broken: values.broken ? 'store' : undefined,
    isDone(progress) {
      const count = acquisitions + progress.acquisitions;
      const found = `${count} acquisitions in ${seconds()} s, ${progress.violations} violations`;
      console.error(`seed ${seed}, round ${progress.rounds}: ${found}`);
      return seconds() >= endsAt;
    },
  });
  takeoversMs.push(...summary.takeoversMs);
  acquisitions += summary.acquisitions;
  for (const [name, tally] of Object.entries(totals)) {
    tally.addAll(summary[name as keyof typeof totals]);
  }
  for (const example of summary.examples) console.dir({ seed, ...example }, { depth: null });
}

for (const [name, { counts }] of Object.entries(totals)) {
  console.dir({ [name]: counts }, { sorted: true });
}
const count = (...names: string[]) =>
  names.reduce((all, name) => all + (totals.outcomes.counts[name] ?? 0), 0);
const share = (...names: string[]) => `${Math.round((100 * count(...names)) / acquisitions)}%`;
console.log(
  `${share('http waiting', 'http not waiting')} of the acquisitions went through HTTP, and ` +
    `${share('http waiting', 'node waiting')} were ready to wait.`,
);
if (takeoversMs.length > 0) {
  console.log(
    `${takeoversMs.length} keys of killed processes had their next holder after at most ` +
      `${Math.round(Math.max(...takeoversMs))} ms, with a watchdogTimeout of ${SHORT_LEASE_MS} ms.`,
  );
}
const violations = sum(totals.violations);
console.log(
  `${acquisitions} acquisitions and ${sum(totals.faults)} faults ` +
    `in ${seconds()} s, ${violations} violations.`,
);
if (violations > 0) process.exitCode = 1;
