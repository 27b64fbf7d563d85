// Ratios of rates as an SVG: a dot for each median and a line for its spread, on a log scale.
import { ratioText } from './report.js';

/** The ratios that are drawn, by their label in rows.js, with the heading of each group. */
const GROUPS = {
  'rate ÷ best peer': "reqlock's rate against the best peer's",
  'rate with `timeOut` ÷ best peer': 'The same for calls that would wait',
  'rate ÷ Redisson': "reqlock's rate against Redisson's",
  'rate ÷ unlocked': 'A locked route against an unlocked one',
  'first requests ÷ locked route': 'First requests under idempotent against a locked route',
  'replays ÷ first requests': 'Replays against first requests',
  'rate ÷ the transaction alone': 'A transaction with commitOnce against one without',
};
const TICKS = [0.25, 0.33, 0.5, 0.67, 1, 1.5, 2, 3, 4];
const [WIDTH, LEFT, RIGHT, LINE] = [800, 200, 600, 20];
const [INK, GREY, BLUE, GRID] = ['#24292f', '#8c959f', '#1f6feb', '#e4e8ec'];

const text = (x, y, content, style = '') => `<text x="${x}" y="${y}" ${style}>${content}</text>`;

export function drawChart(results) {
  const ratios = results
    .flatMap(({ title, ratios }) => ratios.map((ratio) => ({ title, ...ratio })))
    .filter(({ label }) => label in GROUPS);
  const least = Math.min(0.5, ...ratios.map(({ low }) => low));
  const most = Math.max(2, ...ratios.map(({ high }) => high));
  const x = (value) =>
    Math.round(LEFT + (Math.log(value / least) / Math.log(most / least)) * (RIGHT - LEFT));
  const ticks = TICKS.filter((tick) => tick >= least && tick <= most);

  const shapes = [];
  let y = 0;
  for (const [label, heading] of Object.entries(GROUPS)) {
    const group = ratios.filter((ratio) => ratio.label === label);
    if (group.length === 0) continue;
    shapes.push(text(10, (y += 30), heading, 'font-weight="bold"'));
    for (const tick of ticks) {
      const stroke = tick === 1 ? INK : GRID;
      shapes.push(`<path d="M${x(tick)} ${y + 6}v${group.length * LINE}" stroke="${stroke}"/>`);
    }
    for (const ratio of group) {
      y += LINE;
      const colour = ratio.isTie ? GREY : BLUE;
      shapes.push(
        text(LEFT - 12, y, ratio.title, 'text-anchor="end"'),
        `<path d="M${x(ratio.low)} ${y - 4}H${x(ratio.high)}" stroke="${colour}" stroke-width="3"/>`,
        `<circle cx="${x(ratio.median)}" cy="${y - 4}" r="5" fill="${colour}"/>`,
        text(RIGHT + 20, y, ratioText(ratio)),
      );
    }
  }
  y += 24;
  shapes.push(
    ...ticks.map((tick) => text(x(tick), y, `${tick}×`, 'text-anchor="middle"')),
    text(
      10,
      (y += 26),
      'Further right is faster. Dots are medians, lines are spreads, and grey is a tie.',
    ),
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 14}" font-family="sans-serif" font-size="12" fill="${INK}">
<rect width="${WIDTH}" height="${y + 14}" fill="#fff"/>
${shapes.join('\n')}
</svg>
`;
}
