// What the HTTP suite needs of a framework. Each family has a file, and a line in frameworks.ts.
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Lock, LockError, Locker } from '../../../src/index.js';
import type { Capability } from './capabilities.js';

/** A request as a handler sees it, on any framework. */
export interface Call {
  req: IncomingMessage;
  res: ServerResponse;
  params: Record<string, unknown>;
  query: Record<string, unknown>;
  state: Record<string, unknown>;
  lock: Lock;
  setUser(user: unknown): void;
  reply(body?: unknown, status?: number): void;
  stream(source: Readable): void;
  /** Takes the response over from the framework. */
  raw(): ServerResponse;
  next(): unknown;
}

export type Handler = (call: Call) => unknown;
/** A framework's own middleware. */
export type Native = (...args: never[]) => unknown;

export interface Routes {
  use(...middleware: Native[]): void;
  route(method: 'get' | 'post' | 'delete' | 'all', path: string, ...middleware: Native[]): void;
}

export interface App extends Routes {
  /** Routes in a router under `prefix`. */
  router(prefix: string, build: (routes: Routes) => void): void;
  /** A whole application under `prefix`. */
  mount(prefix: string, build: (app: App) => void): void;
  /** What reached the application's error handling, which is otherwise the framework's own. */
  errors: unknown[];
  listener(): RequestListener | Promise<RequestListener>;
}

export interface Framework {
  name: string;
  /** The name of its entry, as in 'reqlock/express'. */
  family: string;
  major: number;
  /** Reads the argument of a key function, if that has no `query` and `params` of its own. */
  view?(subject: never): Pick<Call, 'query' | 'params'>;
  lacks?: Capability[];
  createApp(): App;
  adapter: {
    lockAction(locker: Locker, options?: object, handler?: Native): Native;
    lockRoutes(locker: Locker, routes: object[], shared?: object): Native;
    idempotent(locker: Locker, options: object, handler?: Native): Native;
  };
  json(): Native;
  /** A handler as it would be given to the wrapper form: its result is returned. */
  bare(handler: Handler): Native;
  /** A handler that passes on its own rejection, as Express 4 asks of it. */
  handle(handler: Handler): Native;
  fallback(handler: (call: Call, error: LockError) => unknown): Native;
}
