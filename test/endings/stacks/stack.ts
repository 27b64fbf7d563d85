// What the table needs of a stack. Each is written as its framework's own manual would have it.
import {
  request,
  type IncomingMessage,
  type RequestListener,
  type ServerResponse,
} from 'node:http';
import { PassThrough } from 'node:stream';
import type { Lock, Locker } from '../../../src/index.js';
import type { Cell } from '../axes.js';
import type { Work } from '../work.js';

/** Feeds a response through `write`, which ends when the job does. */
export type Job = (write: (chunk: string) => unknown) => Promise<void>;

/** One request's ways to answer. Each that has a result gives what the handler must return. */
export interface Responder {
  lock: Lock | undefined;
  header(name: string): unknown;
  upload(): AsyncIterable<Uint8Array>;
  json(value: object): unknown;
  noContent(): unknown;
  oneChunk(text: string): unknown;
  stream(chunks: AsyncGenerator<Buffer>): unknown;
  push(job: Job): unknown;
  proxy(url: string): unknown;
  /** Answers before the handler has returned. */
  send(value: object): void;
  /** Takes the response over from the framework. */
  raw(): ServerResponse;
  /** What a handler returns after `send` or `raw`. */
  readonly sent: unknown;
  /** Whether `json` and the others write to the response, and do not leave that to the framework. */
  writesAtOnce?: boolean;
}

export interface Guard {
  name: 'idempotent' | 'lockAction';
  options: object;
}

export interface Plan {
  cell: Cell;
  work: Work;
  locker: Locker;
  /** From the outside in. The application without reqlock has none. */
  guards: Guard[];
  handle(out: Responder): Promise<unknown>;
  /** Whether the first request's key is held. */
  isHeld(): Promise<boolean>;
  onClose(close: () => unknown): void;
}

/**
 * Serves POST /order. Its neighbours are:
 *
 * - compression: the framework's usual one.
 * - session: express-session with a slow store, or a cookie. Its value is new for each request.
 * - timeout: it answers the first request when `work.timedOut` comes.
 * - header: sets `x-early` on the way in and `x-late` on the way out, both to the `x-attempt`.
 * - wrapper: a plain function around the guard or the handler, as tracing libraries add.
 */
export type Stack = (plan: Plan) => RequestListener | Promise<RequestListener>;

export const PATH = '/order';

export function wrap<F extends (...args: never[]) => unknown>(inner: F) {
  return function (this: unknown, ...args: never[]) {
    return inner.apply(this, args);
  } as F;
}

/** Runs real timeout middleware, but has its timer fire at `due`, so that no clock decides a test. */
export function withTimerAt<T>(due: Promise<void>, middleware: () => T) {
  const real = globalThis.setTimeout;
  globalThis.setTimeout = ((fire: () => void) => {
    globalThis.setTimeout = real;
    void due.then(fire);
  }) as never;
  return middleware();
}

export function fedBy(job: Job) {
  const source = new PassThrough();
  void job((chunk) => source.write(chunk)).then(() => source.end());
  return source;
}

export function askUpstream(url: string) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    request(url, { agent: false }, resolve).on('error', reject).end();
  });
}
