import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const OLDEST = '3.16.8';
export const NEWEST = '4.8.0';
export const VERSIONS = [OLDEST, '3.52.0', NEWEST];
/** The first build downloads Redisson and Maven's plugins. */
export const BUILD_TIMEOUT_MS = 600_000;

const PROJECT = fileURLToPath(new URL('..', import.meta.url));
const SOURCES = join(PROJECT, 'src/main/java');

/** Builds the peer for a Redisson version, unless it is up to date, and returns its class path. */
export async function buildPeer(version: string) {
  const target = join(PROJECT, 'target', version);
  const jars = join(target, 'classpath');
  const sources = readdirSync(SOURCES).map((name) => join(SOURCES, name));
  if ([join(PROJECT, 'pom.xml'), ...sources].some((file) => changedAt(file) > changedAt(jars))) {
    await runMaven(version);
  }
  return join(target, 'classes') + delimiter + readFileSync(jars, 'utf8');
}

function changedAt(file: string) {
  return statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

async function runMaven(version: string) {
  const flags = ['-B', '-q', `-Dredisson.version=${version}`, '-Dmdep.regenerateFile'];
  const goals = ['compiler:compile', 'dependency:build-classpath'];
  try {
    await promisify(execFile)('mvn', [...flags, ...goals], {
      cwd: PROJECT,
      timeout: BUILD_TIMEOUT_MS,
    });
  } catch (cause) {
    const { stdout } = cause as { stdout: string };
    throw new Error(`Cannot build the Java peer; it needs Java 17 and Maven.\n${stdout}`, {
      cause,
    });
  }
}
