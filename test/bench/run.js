// Runs every contender on every row in turn, round after round, and prints medians.
// A run of everything also rewrites the figures and the chart in docs/.
import { readFile, writeFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { format } from 'prettier';
import { drawChart } from './chart.js';
import { fullReport, rowTable } from './report.js';
import { Rig } from './rig.js';
import { rows } from './rows.js';

const { values: flags } = parseArgs({
  options: {
    row: { type: 'string', multiple: true },
    setting: { type: 'string', multiple: true },
    library: { type: 'string', multiple: true },
    rounds: { type: 'string' },
    profiles: { type: 'string' },
  },
});

const SETTINGS = ['standalone', 'delayed', 'cluster'];
const PEERS = ['@verrou/core', 'redis-semaphore', 'redlock', 'SET NX'];
const contenders = [
  { name: 'reqlock', library: 'reqlock' },
  { name: 'reqlock, reentrant', library: 'reqlock', reentrant: true },
  ...PEERS.flatMap((library) => [
    { name: library, library },
    { name: `${library}, pipelined`, library, pipelined: true },
  ]),
  { name: 'unlocked', library: 'unlocked' },
];

const known = {
  row: Object.keys(rows),
  setting: SETTINGS,
  library: [...new Set(contenders.map(({ library }) => library))],
};
for (const [flag, names] of Object.entries(known)) {
  if (flags[flag]?.some((name) => !names.includes(name)))
    throw new Error(`--${flag} is one of: ${names.join(' | ')}`);
}

if (!/^[1-9]\d*$/.test(flags.rounds ?? '1'))
  throw new Error('--rounds is a whole number from 1 up');

function takesPart({ library }, row) {
  if (flags.library && !flags.library.includes(library)) return false;
  return library === 'unlocked' ? row.withUnlocked : (row.only?.includes(library) ?? true);
}

function summarise(samples) {
  const figures = Object.keys(samples[0]).map((metric) => {
    const sorted = samples.map((sample) => sample[metric]).sort((a, b) => a - b);
    return [metric, { median: sorted[sorted.length >> 1], min: sorted[0], max: sorted.at(-1) }];
  });
  return Object.fromEntries(figures);
}

async function measure(rig, row) {
  const entrants = [];
  for (const contender of contenders.filter((each) => takesPart(each, row))) {
    entrants.push({ ...contender, round: await row.prepare(rig, contender), samples: [] });
  }
  const rounds = Number(flags.rounds ?? row.rounds);
  for (let round = -row.warmUps; round < rounds; round++) {
    // Nobody always follows the same neighbour's garbage.
    for (const entrant of round % 2 ? entrants.toReversed() : entrants) {
      const sample = await entrant.round();
      if (round >= 0) entrant.samples.push(sample);
    }
  }
  rig.stopWorkers();
  return Object.fromEntries(entrants.map(({ name, samples }) => [name, summarise(samples)]));
}

async function writeDocs(results, redisVersion) {
  const page = new URL('../../docs/performance.md', import.meta.url);
  const figures = `<!-- figures -->\n\n${fullReport(results, redisVersion)}\n\n<!-- /figures -->`;
  const text = (await readFile(page, 'utf8')).replace(
    /<!-- figures -->[^]*<!-- \/figures -->/,
    () => figures,
  );
  await writeFile(page, await format(text, { parser: 'markdown' }));
  await writeFile(new URL('performance.svg', page), drawChart(results.standalone));
}

const results = {};
let redisVersion;
for (const setting of flags.setting ?? SETTINGS) {
  const rig = await Rig.start(setting, flags.profiles);
  try {
    [, redisVersion] = /redis_version:(\S+)/.exec(await rig.admins[0].info('server'));
    results[setting] = {};
    for (const name of flags.row ?? Object.keys(rows)) {
      const row = (results[setting][name] = await measure(rig, rows[name]));
      console.log(
        await format(`## ${name}, ${setting}\n\n${rowTable(row)}`, { parser: 'markdown' }),
      );
    }
  } finally {
    await rig.stop();
  }
}
if (Object.keys(flags).length === 0) await writeDocs(results, redisVersion);
