// The benchmark's command line. docs/performance.md explains the flags and the method.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { format } from 'prettier';
import { PEERS } from './contenders.js';
import { measure } from './measure.js';
import { publish } from './publish.js';
import { medianTable, ratioTable } from './report.js';
import { extraRows, ratio, rows } from './rows.js';
import { CPU } from './workloads.js';

const { values: flags } = parseArgs({
  options: {
    row: { type: 'string', multiple: true },
    peer: { type: 'string' },
    against: { type: 'string' },
    rounds: { type: 'string' },
    profiles: { type: 'string' },
    quick: { type: 'boolean' },
    write: { type: 'boolean' },
  },
});

const allRows = { ...rows, ...extraRows };

function refuse(message) {
  console.error(message);
  process.exit(2);
}

if (flags.row?.some((id) => !Object.hasOwn(allRows, id))) {
  refuse(`--row is one of: ${Object.keys(allRows).join(', ')}`);
}
const peers = PEERS.filter(({ name }) => name === (flags.peer ?? name));
if (peers.length === 0) refuse(`--peer is one of: ${PEERS.map(({ name }) => name).join(' | ')}`);
if (!/^[1-9]\d*$/.test(flags.rounds ?? '1')) refuse('--rounds is a whole number from 1 up');
if (flags.write && (flags.row || flags.against)) {
  refuse('--write needs every row as it is, so it does not go with --row or --against');
}

/** The same work, with this build against another in place of the row's own contenders. */
function againstBuild(row, folder) {
  const [{ of, metric }] = row.ratios;
  const build = pathToFileURL(join(folder, '/')).href;
  const other = { ...of, name: 'the other build', build };
  const metrics = new Set([metric, CPU]);
  const ratios = [...metrics].map((each) => ratio(`${each} ÷ the other build`, of, other, each));
  return { ...row, ratios };
}

/** One round of everything: enough for the checks, and too little for the figures. */
function shortened({ workload, ...row }) {
  const heats = { ...workload.heats, rounds: [1, 1] };
  const warmUps = Math.min(workload.warmUps, 1);
  return { ...row, workload: { ...workload, heats, warmUps, warmUpCount: 0, rounds: 1 } };
}

function profilePath(id, { name }) {
  return join(flags.profiles, `${id}.${name.replace(/\W+/g, '-')}.cpuprofile`);
}

function run(id) {
  const rounds = flags.rounds && Number(flags.rounds);
  if (allRows[id].measure) return allRows[id].measure({ rounds: flags.quick ? 1 : rounds });
  const row = flags.against ? againstBuild(allRows[id], flags.against) : allRows[id];
  const profileTo = flags.profiles && ((contender) => profilePath(id, contender));
  return measure(flags.quick ? shortened(row) : row, { peers, rounds, profileTo });
}

// The Redis servers are stopped at exit, which a signal would skip.
process.on('SIGTERM', () => process.exit(143));

if (flags.profiles) await mkdir(flags.profiles, { recursive: true });
const results = {};
// The rows that need PostgreSQL come first, so that a run without it fails at once.
const wholeRun = Object.keys(rows).sort((a, b) => !rows[a].measure - !rows[b].measure);
for (const id of flags.row ?? wholeRun) {
  const start = performance.now();
  const result = await run(id);
  results[id] = result;
  const heading = `## ${id} (${Math.round((performance.now() - start) / 1000)} s)`;
  const text = [heading, medianTable([result]), ratioTable([result])].join('\n\n');
  console.log(await format(text, { parser: 'markdown' }));
}
if (flags.write || Object.keys(flags).length === 0) await publish(results);
