import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { gate } from '../support/wait.js';
import type { Hold, Recorder } from './history.js';
import type { Command, Report, Settings } from './node-process.js';

/** Runs node-process.ts, and runs it anew after a kill. */
export class NodeWorker {
  /** The `instance` in the owner ids of the present process. */
  client = '';
  /** Of its HTTP server, while it runs. */
  port: number | undefined;
  /** Its holds at its last report. */
  open: Hold[] = [];
  readonly #settings: Settings;
  readonly #recorder: Recorder;
  #child!: ChildProcess;
  #closed!: Promise<unknown>;
  #idle = gate();
  #isKilled = false;

  constructor(settings: Settings, recorder: Recorder) {
    this.#settings = settings;
    this.#recorder = recorder;
  }

  async launch() {
    const script = new URL('node-process.ts', import.meta.url);
    const child = fork(script, [JSON.stringify(this.#settings)], { execArgv: ['--import=tsx'] });
    this.#child = child;
    this.#isKilled = false;
    child.on('message', (report: Report) => {
      this.open = report.open;
      this.client = report.client;
      if (!this.#isKilled) this.port = report.port;
      this.#recorder.holds.push(...report.finished);
      this.#recorder.runs.push(...report.runs);
      this.#recorder.replays.push(...report.replays);
      this.#recorder.outcomes.addAll(report.counts);
      if (report.isIdle) this.#idle.open();
    });
    this.#closed = once(child, 'close').then(([code]) => {
      this.#recorder.holds.push(...this.open.splice(0));
      if (!this.#isKilled) throw new Error(`A Node process ended by itself, with code ${code}`);
    });
    await Promise.race([once(child, 'message'), this.#closed]);
  }

  start(round: number) {
    this.send({ start: round });
  }

  /** Resolves when every caller has finished and been reported. Rejects if the process crashed. */
  async stop() {
    this.#idle = gate();
    this.send({ stop: true });
    await Promise.race([this.#idle.opened, this.#closed]);
  }

  send(command: Command) {
    // Only a process that has gone fails this, which `stop` reports.
    this.#child.send(command, () => {});
  }

  signal(name: 'SIGSTOP' | 'SIGCONT') {
    this.#child.kill(name);
  }

  async kill() {
    this.#isKilled = true;
    this.port = undefined;
    this.#recorder.killed.push(this.client);
    this.#child.kill('SIGKILL');
    await this.#closed;
  }
}
