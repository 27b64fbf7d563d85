import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { describeWithRedis } from './redis-server.js';
import { warnLoudly } from './root-hooks.js';

/** The released commits by their stored format. Their instances meet today's during a deploy. */
const COMMITS = { 1: 'b1dc89a', 2: '16070b0' };
export type StoredFormat = keyof typeof COMMITS;
const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The user in format 1's docs/redis.md, and what it adds for Cluster. */
export const RELEASED_ACL = [
  'ACL SETUSER reqlock on >secret ~shop:RedisLock:* ~{shop:RedisLock:* ~redisson_lock_token:*shop:RedisLock:* &redisson_lock__channel:* &redisson_rwlock:* +eval +evalsha +hset +hget +hgetall +hexists +hlen +hdel +pttl +pexpire +del +exists +type +set +incr +time +publish +subscribe +unsubscribe +wait +info +ping',
  'ACL SETUSER reqlock +spublish +ssubscribe +sunsubscribe +asking +cluster|slots +cluster|info +client|setname',
];

/** `describe` for tests that call `buildReleased`. A checkout without history is no failure. */
export function describeWithReleased(format: StoredFormat, title: string, body: () => void) {
  const commit = COMMITS[format];
  const { status } = spawnSync('git', ['cat-file', '-e', `${commit}:src`], { cwd: ROOT });
  if (status === 0) return void describeWithRedis(title, body);
  warnLoudly([
    `NOT TESTED: ${title}.`,
    `This checkout lacks commit ${commit}. \`git fetch --unshallow\` brings it.`,
  ]);
}

/** Builds a released version from the repository's history. */
export async function buildReleased(format: StoredFormat) {
  const directory = mkdtempSync(join(tmpdir(), 'reqlock-released-'));
  const remove = () => rmSync(directory, { recursive: true });
  try {
    const files = ['src', 'package.json', 'tsconfig.json'];
    const input = execFileSync('git', ['archive', COMMITS[format], ...files], { cwd: ROOT });
    execFileSync('tar', ['-xf', '-'], { cwd: directory, input });
    symlinkSync(join(ROOT, 'node_modules'), join(directory, 'node_modules'));
    execFileSync('node_modules/.bin/tsc', ['--noCheck'], { cwd: directory });
    const load = (file: string) => import(pathToFileURL(join(directory, 'dist/esm', file)).href);
    const { createLocker } = await load('index.js');
    return { createLocker, load, remove };
  } catch (error) {
    remove();
    throw error;
  }
}
