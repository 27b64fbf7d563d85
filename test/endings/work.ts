import { createHash } from 'node:crypto';
import { gate } from '../support/wait.js';
import type { Cell } from './axes.js';

export const STATUS = 201;
export const OWN_HEADERS = { 'content-type': 'application/json', location: '/orders/1' };
export const UPLOAD = JSON.stringify({ note: 'x'.repeat(500) });

/** It hardly compresses, so a large body exceeds HTTP/2's window in either encoding. */
const noise = (outputLength: number) =>
  `é${createHash('shake256', { outputLength }).digest('base64')}`;
const VALUES = { small: { text: noise(1200) }, large: { text: noise(150_000) } };

/** A promise that the test opens, and that tells whether it has. */
export function moment() {
  const { open, opened } = gate();
  const own = { hasCome: false, come: opened, mark: () => ((own.hasCome = true), open()) };
  return own;
}

/** The work of a cell's first request: what its handler reports, and where the test stops it. */
export class Work {
  readonly value: object;
  readonly text: string;
  /** The body that the handler has produced, or would if it were read to its end. */
  produced: string;
  /** Handlers that got their whole request, but for those with an idempotency key of their own. */
  runs = 0;
  /** Of the first request's innermost lock. */
  signal: AbortSignal | undefined;

  readonly reading = moment();
  /** The handler has all of its request, and waits for `mayAnswer`. */
  readonly entered = moment();
  readonly mayAnswer = moment();
  /** The handler has answered or begun to, and waits for `mayFinish`. */
  readonly paused = moment();
  readonly mayFinish = moment();
  readonly over = moment();
  /** The server has seen the response close. */
  readonly closed = moment();
  readonly timedOut = moment();

  /** Whether the key was held when each save of a session ended. */
  readonly heldAtSave: boolean[] = [];

  constructor(readonly cell: Cell) {
    this.value = VALUES[cell.body];
    this.text = this.produced = JSON.stringify(this.value);
  }

  get isAtWork() {
    return this.entered.hasCome && !this.over.hasCome;
  }

  get halves() {
    const middle = this.text.length >> 1;
    return [this.text.slice(0, middle), this.text.slice(middle)] as const;
  }

  start() {
    this.runs++;
    this.entered.mark();
    return this.mayAnswer.come;
  }

  pause() {
    this.paused.mark();
    return this.mayFinish.come;
  }

  end() {
    this.over.mark();
  }

  /** For work that stops when nobody takes its output. */
  endWithResponse() {
    if (this.closed.hasCome || this.timedOut.hasCome) this.end();
    for (const { come } of [this.closed, this.timedOut]) void come.then(() => this.end());
  }
}
