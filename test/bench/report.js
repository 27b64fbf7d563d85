// Results as Markdown.
import { cpus } from 'node:os';
import { targets } from './targets.js';

export function figure(value) {
  return value.toLocaleString('en', { maximumSignificantDigits: 3 });
}

function table([header, ...rows]) {
  return [header, header.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

export function rowTable(row) {
  const metrics = Object.keys(Object.values(row)[0]);
  const cell = ({ median, min, max }) => `${figure(median)} (${figure(min)}–${figure(max)})`;
  const lines = Object.entries(row).map(([name, figures]) => [
    name,
    ...metrics.map((each) => cell(figures[each])),
  ]);
  return table([['', ...metrics], ...lines]);
}

function targetTable({ standalone, delayed, cluster }) {
  const lines = targets.map(({ row, what, value, goal, meets }) => {
    const of = (results, us = 'reqlock') => value(results[row], us);
    const verdict = meets(of(standalone)) ? 'met' : '**missed**';
    const others = [of(delayed), of(cluster), of(standalone, 'reqlock, reentrant')].map(figure);
    return [row, what, goal, figure(of(standalone)), verdict, ...others];
  });
  return table([
    ['Work', 'Measure', 'Aim', 'reqlock', '', '1 ms delay', 'Cluster', '`reentrant`'],
    ...lines,
  ]);
}

export function fullReport(results, redisVersion) {
  const machine = `${cpus().length} cores (${cpus()[0].model.trim()}), Node ${process.versions.node}`;
  const details = Object.entries(results.standalone).map(
    ([name, row]) => `### ${name}\n\n${rowTable(row)}`,
  );
  return [
    `Measured on ${machine} and Redis ${redisVersion}, all on one machine.`,
    targetTable(results),
    'The tables below are for a standalone Redis: the median, then the range over the rounds.',
    ...details,
  ].join('\n\n');
}
