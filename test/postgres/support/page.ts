// The code of docs/postgres.md, as the tests run it.
import { readFileSync } from 'node:fs';
import { blocksUnder, runBlock } from '../../recipes/page.js';

const PAGE = 'docs/postgres.md';
const SOURCES = {
  'reqlock/postgres': '../../../src/postgres/index.js',
  'reqlock/express': '../../../src/adapters/express/index.js',
};

export const pageText = readFileSync(PAGE, 'utf8');

/** Runs the first block of a section, and resolves with the expression `wanted`. */
export function runSection(heading: string, scope: Record<string, unknown>, wanted = '') {
  let code = blocksUnder(PAGE, heading)[0]!;
  for (const [entry, path] of Object.entries(SOURCES)) {
    code = code.replace(entry, new URL(path, import.meta.url).href);
  }
  return runBlock(`${code}\nreturn ${wanted};`, scope);
}

/** The page's expression for a library, as a function of `tx`. */
export function glueFor(library: string, scope: Record<string, unknown>) {
  const [, code] = new RegExp(`^\\| ${library} +\\| \`(.+)\``, 'm').exec(pageText)!;
  return new Function(...Object.keys(scope), `return (tx) => ${code}`)(...Object.values(scope));
}
