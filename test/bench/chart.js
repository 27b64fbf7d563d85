// Results as an SVG: one group of bars for each row that has a rate.
import { figure } from './report.js';
import { RATE } from './rows.js';

const GROUPS = ['one caller', '64 callers', 'hot key', 'Express', 'Koa'];
const [WIDTH, LEFT, BAR, LINE] = [720, 130, 500, 18];

/** Each library once, in its faster setting, the fastest first. */
function bars(row) {
  const all = Object.entries(row)
    .filter(([name]) => name !== 'reqlock, reentrant')
    .map(([name, figures]) => ({ name: name.split(',')[0], ...figures[RATE] }))
    .sort((a, b) => b.median - a.median);
  return all.filter(({ name }, index) => all.findIndex((bar) => bar.name === name) === index);
}

export function drawChart(results) {
  const shapes = [];
  let y = 0;
  for (const group of GROUPS) {
    const rates = bars(results[group]);
    const x = (rate) => Math.round(LEFT + (rate / Math.max(...rates.map(({ max }) => max))) * BAR);
    shapes.push(`<text x="10" y="${(y += 28)}" font-weight="bold">${group}, per second</text>`);
    for (const { name, median, min, max } of rates) {
      y += LINE;
      const fill = name === 'reqlock' ? '#1f6feb' : '#b6bec8';
      shapes.push(
        `<text x="${LEFT - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${LEFT}" y="${y - 11}" width="${x(median) - LEFT}" height="13" fill="${fill}"/>`,
        `<path d="M${x(min)} ${y - 4.5}H${x(max)}" stroke="#24292f"/>`,
        `<text x="${x(max) + 6}" y="${y}">${figure(median)}</text>`,
      );
    }
  }
  shapes.push(`<text x="10" y="${(y += 28)}">Bars are medians; lines span the rounds.</text>`);
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 12}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
${shapes.join('\n')}
</svg>
`;
}
