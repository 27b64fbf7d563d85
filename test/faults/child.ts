import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('child-main.ts', import.meta.url));
/** Ends a child that a failing test has left behind. */
const LIFETIME_MS = 20_000;

/** Starts a scenario of child-main.ts, and resolves when it has printed its first line. */
export async function startChild(scenario: string, url: string, leaseMs: number) {
  const args = ['--import=tsx', MAIN, scenario, url, String(leaseMs)];
  const child = spawn(process.execPath, args, { timeout: LIFETIME_MS, killSignal: 'SIGKILL' });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  await Promise.race([once(child.stdout, 'data'), ended]);
  return Object.assign(child, { ended });
}
