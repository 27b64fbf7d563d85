import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { publish } from '../bench/publish.js';
import { rows } from '../bench/rows.js';
import { HEAP, RATE } from '../bench/workloads.js';
import { rejection } from '../support/wait.js';

const PAGES = ['README.md', 'docs/performance.md'];
const FIGURES = /<!-- figures -->[^]*<!-- \/figures -->/;
const AHEAD = { median: 1.5, low: 1.4, high: 1.6, isTie: false };
const TIE = { median: 0.99, low: 0.9, high: 1.1, isTie: true };

/** Made-up results for the real rows: `near` without the network delay, and a tie with it. */
function results(near: typeof AHEAD) {
  const figures = { [RATE]: { median: 12_345 }, [HEAP]: { median: 1234 } };
  const entries = Object.entries(rows).map(([id, { title, ratios, setting }]) => [
    id,
    {
      title,
      redisVersion: '7.0.0',
      postgresVersion: '15.0',
      roundTripMs: setting === 'delayed' ? 1.25 : 0.05,
      entrants: [{ name: 'reqlock', figures }],
      ratios: ratios.map(({ label }) => ({ label, ...(setting === 'delayed' ? TIE : near) })),
    },
  ]);
  return Object.fromEntries(entries);
}

describe("the benchmark's page writer", () => {
  let project: string;
  const read = (page: string) => readFile(join(project, page), 'utf8');

  beforeEach(async () => {
    project = await mkdtemp(join(tmpdir(), 'reqlock-pages-'));
    for (const file of [...PAGES, '.prettierrc.json']) {
      await cp(new URL(`../../${file}`, import.meta.url), join(project, file));
    }
  });
  afterEach(() => rm(project, { recursive: true }));

  it('puts each ratio in its place, with its spread, and calls a tie a tie', async () => {
    await publish(results(AHEAD), project);
    expect(await read('README.md')).to.match(/with `timeOut` +\| 1\.50× \(1\.40–1\.60\)/);
    const page = await read('docs/performance.md');
    expect(page).to.match(/One caller, 1 ms delay .*\| a tie: 0\.99× \(0\.90–1\.10\)/);
    expect(page).not.to.include('12,300');
    for (const { title } of Object.values(rows)) expect(page).to.include(`| ${title} `);
    expect(page).to.include('0.05 ms, and 1.25 ms with the delay').and.include('1,230 bytes');
    const chart = await read('docs/performance.svg');
    expect(chart).to.include('Replay on Koa').and.include('a tie: 0.99×');
    expect(page + chart).not.to.match(/NaN|undefined|Infinity/);
  });

  it('replaces the figures of the last run, and leaves the rest of a page alone', async () => {
    const prose = async (page: string) => (await read(page)).replace(FIGURES, '');
    const before = await Promise.all(PAGES.map(prose));
    await publish(results({ ...AHEAD, high: 4.56 }), project);
    await publish(results(AHEAD), project);
    for (const page of PAGES) expect(await read(page)).not.to.include('4.56');
    expect(await Promise.all(PAGES.map(prose))).to.eql(before);
  });

  it('says so if a page has lost its markers', async () => {
    await writeFile(join(project, 'README.md'), '# reqlock\n');
    const error = await rejection(publish(results(AHEAD), project));
    expect(error.message).to.include('README.md has no <!-- figures --> section');
  });
});
