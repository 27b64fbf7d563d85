import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import type { Locker } from '../../src/index.js';
import { mustNotRun } from '../stores/contract/records.js';
import { rejection } from '../support/wait.js';
import { everyKind, hold } from './kinds.js';

const MAIN = fileURLToPath(new URL('holder-main.ts', import.meta.url));
/** Ends a child that a failing test has left behind. */
const LIFETIME_MS = 90_000;

/** The `watchdogTimeout` of a holder and of its rivals. */
export const PERIOD_MS = 1500;

/** How the holder reaches Redis: the option `redis`, or the nodes of a Cluster. */
export type Target = { redis: string | object } | { nodes: { host: string; port: number }[] };

/** Call in a suite. Returns a function that starts holder-main.ts, whose keys begin with `stem`. */
export function useHolders() {
  const children: ChildProcess[] = [];
  afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));
  return async (target: Target, stem: string) => {
    const setup = JSON.stringify({ ...target, stem, watchdogTimeout: PERIOD_MS });
    const child = spawn(process.execPath, ['--import=tsx', MAIN, setup], {
      stdio: ['pipe', 'pipe', 'inherit'],
      timeout: LIFETIME_MS,
      killSignal: 'SIGKILL',
    });
    children.push(child);
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    expect((await lines.next()).value).to.equal('ready');
    return {
      freeze: () => child.kill('SIGSTOP'),
      thaw: () => child.kill('SIGCONT'),
      kill: () => (child.kill('SIGKILL'), once(child, 'exit')),
      /** Sends a command, and resolves with the keys of the locks that have been told to stop. */
      async abortedAfter(command = ''): Promise<string[]> {
        child.stdin.write(`${command}\n`);
        return JSON.parse((await lines.next()).value);
      },
    };
  };
}

export async function expectLocksHeld(rival: Locker, stem: string) {
  const errors = await everyKind((kind) => rejection(hold(rival, kind, stem)));
  expect(errors.map(({ code }) => code)).to.deep.equal(errors.map(() => 'LOCK_BUSY'));
}

export async function expectAllHeld(rival: Locker, stem: string) {
  await expectLocksHeld(rival, stem);
  expect(await rival.runOnce(`${stem}:job`, mustNotRun)).to.deep.equal({ outcome: 'busy' });
}

/** The rival asks for every key again and again, for this many periods. */
export async function expectHeldFor(periods: number, rival: Locker, stem: string) {
  for (const end = performance.now() + periods * PERIOD_MS; performance.now() < end;) {
    await expectAllHeld(rival, stem);
    await pause(100);
  }
  await expectAllHeld(rival, stem);
}
