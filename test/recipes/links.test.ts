import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';

const DOCS = readdirSync('docs', { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => join('docs', name));

const proseOf = (page: string) => readFileSync(page, 'utf8').replace(/^```.*?^```$/gms, '');

/** The anchors that GitHub makes of a page's headings. */
function anchorsOf(page: string) {
  return Array.from(proseOf(page).matchAll(/^#+ (.+)$/gm), ([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

/** The relative links of a page, each with the path of its file from the project's root. */
function linksOf(page: string) {
  const found = proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g);
  return Array.from(found, ([text, path, anchor]) => {
    return { text, file: path ? join(dirname(page), path) : page, anchor };
  });
}

describe("the manual's links", () => {
  for (const page of ['README.md', 'CHANGELOG.md', ...DOCS]) {
    it(`resolve in ${page}`, () => {
      const broken = linksOf(page).filter(
        ({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)),
      );
      expect(broken.map(({ text }) => text)).to.eql([]);
    });
  }

  it('lead from the README to every page', () => {
    expect(linksOf('README.md').map(({ file }) => file)).to.include.members(DOCS);
  });
});
