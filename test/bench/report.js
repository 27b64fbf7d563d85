// Results as Markdown.

export const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const decimal = (value) => value.toFixed(value < 5 ? 2 : 1);
const spread = ({ low, high }) => `${decimal(low)}–${decimal(high)}`;

export function table(header, rows) {
  return [header, header.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.join(' | ')} |`)
    .join('\n');
}

export function ratioText(ratio) {
  return `${ratio.isTie ? 'a tie: ' : ''}${decimal(ratio.median)}× (${spread(ratio)})`;
}

/** The title of a row stands only on its first line. */
function linesOf(results, cellsOf) {
  return results.flatMap((result) =>
    cellsOf(result).map((cells, index) => [index === 0 ? result.title : '', ...cells]),
  );
}

export function ratioTable(results) {
  const cells = (each) => [each.label, ratioText(each)];
  return table(
    ['Work', 'Ratio', 'Median (spread)'],
    linesOf(results, ({ ratios }) => ratios.map(cells)),
  );
}

/** Each contender's medians. They are for the terminal, and are not published. */
export function medianTable(results) {
  const metrics = Object.keys(results[0].entrants[0].figures);
  const cells = ({ name, figures }) => [
    name,
    ...metrics.map((metric) => (figures[metric] ? figure(figures[metric].median) : '')),
  ];
  return table(
    ['Work', 'Contender', ...metrics],
    linesOf(results, ({ entrants }) => entrants.map(cells)),
  );
}
