// Writes the results of one run into the README, docs/performance.md and its chart.
import { readFile, writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { drawChart } from './chart.js';
import { REDISSON_VERSION } from './processes.js';
import { figure, ratioTable, ratioText, table } from './report.js';
import { rows } from './rows.js';
import { HEAP } from './workloads.js';

const FIGURES = /(?<=<!-- figures -->)[^]*(?=<!-- \/figures -->)/;

const PROJECT = fileURLToPath(new URL('../..', import.meta.url));

/** The README's lines: a title, a row of rows.js, and which of the row's ratios. */
const HEADLINES = [
  ['One caller', 'one-caller', 'rate ÷ best peer'],
  ['64 callers on free keys', '64-callers', 'rate ÷ best peer'],
  ['The same with `timeOut`', '64-callers', 'rate with `timeOut` ÷ best peer'],
  ['64 waiters on one key', 'hot-key', 'rate ÷ best peer'],
  ['Their p99 wait, times shorter', 'hot-key', "best peer's p99 wait ÷ reqlock's"],
  ['An Express route', 'express', 'rate ÷ best peer'],
  ['A Koa route', 'koa', 'rate ÷ best peer'],
];

const machine = () => `${cpus().length} cores (${cpus()[0].model.trim()})`;

function headlines(results) {
  const cell = (id, label) => ratioText(results[id].ratios.find((each) => each.label === label));
  const lines = HEADLINES.map(([title, id, label]) => [title, cell(id, label)]);
  return [
    table(['Work', 'Against the best peer'], lines),
    `Above 1, reqlock is faster. Each figure is a median with its spread, on ${machine()}.`,
  ].join('\n\n');
}

const inOrder = (results) => Object.keys(rows).map((id) => results[id]);

function figures(results) {
  const { 'one-caller': near, 'one-caller-delayed': far, 'held-locks': held } = results;
  const facts = [
    `Measured on ${machine()} with Node ${process.versions.node},`,
    `Redis ${near.redisVersion}, Redisson ${REDISSON_VERSION} and PostgreSQL ${results['commit-once'].postgresVersion}, all on one machine.`,
    `A \`PING\` took ${near.roundTripMs.toFixed(2)} ms, and ${far.roundTripMs.toFixed(2)} ms with the delay.`,
    `A held lock took ${figure(held.entrants[0].figures[HEAP].median)} bytes of heap.`,
  ];
  return [
    facts.join('\n'),
    '![The ratios of rates in the table below, with their spreads](performance.svg)',
    ratioTable(inOrder(results)),
  ].join('\n\n');
}

async function replaceFigures(filepath, markdown) {
  const page = await readFile(filepath, 'utf8');
  if (!FIGURES.test(page)) throw new Error(`${filepath} has no <!-- figures --> section`);
  const text = page.replace(FIGURES, () => `\n\n${markdown}\n\n`);
  await writeFile(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

/** `results` has an entry for every row, under its name in rows.js. */
export async function publish(results, project = PROJECT) {
  await writeFile(join(project, 'docs/performance.svg'), drawChart(inOrder(results)));
  await replaceFigures(join(project, 'docs/performance.md'), figures(results));
  await replaceFigures(join(project, 'README.md'), headlines(results));
}
