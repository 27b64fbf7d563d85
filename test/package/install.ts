import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

export const INSTALL_TIMEOUT_MS = 600_000;
const MANUAL = ['README.md', 'CHANGELOG.md', 'docs'];
const SOURCES = ['package.json', 'package-lock.json', '.gitignore', '.npmrc', ...MANUAL];
const BUILD_INPUTS = ['src', 'tsconfig.json', 'tsconfig.cjs.json'];

const scratch = mkdtempSync(join(tmpdir(), 'reqlock-package-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

/** Resolves with standard output. A failure shows it too, since tsc reports there. */
export async function exec(cwd: string, command: string, ...args: string[]) {
  try {
    const options = { cwd, timeout: INSTALL_TIMEOUT_MS };
    return (await promisify(execFile)(command, args, options)).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`${message}\n${stdout}`, { cause: error });
  }
}

/** Runs a command that a project has installed. */
export function bin(project: string, name: string, ...args: string[]) {
  return exec(project, resolve(project, 'node_modules/.bin', name), ...args);
}

/** Packing builds, and must not do so under the tests that use this checkout's dist. */
function copyCheckout() {
  const copy = mkdtempSync(join(scratch, 'checkout-'));
  for (const path of [...SOURCES, ...BUILD_INPUTS]) {
    cpSync(path, join(copy, path), { recursive: true });
  }
  return copy;
}

async function pack() {
  const copy = copyCheckout();
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const printed = await exec(copy, 'npm', 'pack', '--silent');
  return join(copy, printed.trim().split('\n').at(-1)!);
}

let packed: Promise<string> | undefined;
export const tarball = () => (packed ??= pack());

export async function gitUrl() {
  const copy = copyCheckout();
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid'];
  await exec(copy, 'git', 'init');
  await exec(copy, 'git', 'add', '.');
  await exec(copy, 'git', ...identity, 'commit', '--no-gpg-sign', '--message', 'Snapshot');
  return `git+${pathToFileURL(copy)}`;
}

/** Copies a folder of projects/ out of the checkout, and installs reqlock and `others` into it. */
export async function freshProject(name: string, source = tarball(), ...others: string[]) {
  const project = mkdtempSync(join(scratch, `${name}-`));
  cpSync(join('test/package/projects', name), project, { recursive: true });
  await install(project, await source, ...others);
  return project;
}

export function install(project: string, ...packages: string[]) {
  return exec(project, 'npm', 'install', '--prefer-offline', '--no-audit', ...packages);
}

/**
 * Makes a copy of the checkout in which a project's packages hide those of the same names, so that
 * the checkout's own tests run on other versions.
 */
export function checkoutOn(project: string) {
  const outer = mkdtempSync(join(scratch, 'versions-'));
  const copy = join(outer, 'checkout');
  const filter = (path: string) => !path.endsWith('node_modules');
  for (const path of [...SOURCES, ...BUILD_INPUTS, 'test', '.mocharc.json']) {
    cpSync(path, join(copy, path), { recursive: true, filter });
  }
  symlinkSync(resolve('node_modules'), join(outer, 'node_modules'));
  symlinkSync(join(project, 'node_modules'), join(copy, 'node_modules'));
  return copy;
}

export function codeBlocks(markdownFile: string, language: 'js' | 'ts') {
  const fenced = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms');
  return Array.from(readFileSync(markdownFile, 'utf8').matchAll(fenced), ([, code]) => code!);
}
