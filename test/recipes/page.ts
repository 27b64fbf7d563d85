import { readFileSync } from 'node:fs';

const ENTRIES: Record<string, string> = {
  reqlock: '../../src/index.js',
  'reqlock/nestjs': '../../src/adapters/nestjs/index.js',
};
const AsyncFunction = (async () => {}).constructor as FunctionConstructor;

/** The code blocks of the section of a page whose heading starts with `heading`. */
export function blocksUnder(page: string, heading: string, language = 'js') {
  const sections = readFileSync(page, 'utf8').split('\n## ');
  const section = sections.find((each) => each.startsWith(heading));
  if (!section) throw new Error(`${page} has no section "${heading}".`);
  const fenced = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms');
  return Array.from(section.matchAll(fenced), ([, code]) => code!);
}

/** Runs a block, with `scope` as the variables that it takes for granted. */
export function runBlock(code: string, scope: Record<string, unknown> = {}): Promise<unknown> {
  const load = (name: string) => import(ENTRIES[name] ?? name);
  const body = code
    .replace(/^import (\w+) from/gm, 'import { default: $1 } from')
    .replace(/^import (.+) from (.+);$/gm, (_, names: string, from: string) => {
      return `const ${names.replaceAll(' as ', ': ')} = await load(${from});`;
    });
  return new AsyncFunction('load', ...Object.keys(scope), body)(load, ...Object.values(scope));
}

/** Runs a block, and resolves with the function or class `name` that it declares. */
export async function declared<T>(code: string, name: string, scope: Record<string, unknown>) {
  return (await runBlock(`${code.replace(/^export /gm, '')}\nreturn ${name};`, scope)) as T;
}
