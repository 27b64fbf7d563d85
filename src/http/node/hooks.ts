// Puts hooks on the methods of a Node response. All responses share the functions.
import type { ServerResponse } from 'node:http';
import { setMethod } from '../../support/methods.js';
import type { Method, Methods } from './response.js';

/** Each method makes the call that it stands for through `real`, at once and only once. */
export interface ResponseHooks {
  writeHead(real: () => unknown, status: unknown, headers: unknown): unknown;
  flushHeaders(real: () => unknown): unknown;
  write(real: () => unknown, chunk: unknown, encoding: unknown): unknown;
  end(real: () => unknown): unknown;
  destroy(real: () => unknown, error: unknown): unknown;
  /** Middleware that is mounted later wraps `end` in turn. This tells of the call to its wrapper. */
  outermostEndCalled(): void;
  piped(source: object): void;
  unpiped(): void;
}

const HOOKED = Symbol('reqlock.hooked');

type Hooked = ServerResponse & {
  [HOOKED]: { readonly hooks: ResponseHooks; readonly real: Methods; outermostEnd: Method };
};

const hookedMethods = {
  writeHead(this: Hooked, ...args: unknown[]) {
    const { hooks, real } = this[HOOKED];
    return hooks.writeHead(() => real.writeHead.apply(this, args), args[0], args[2] ?? args[1]);
  },
  flushHeaders(this: Hooked) {
    const { hooks, real } = this[HOOKED];
    return hooks.flushHeaders(() => real.flushHeaders.call(this));
  },
  write(this: Hooked, ...args: unknown[]) {
    const { hooks, real } = this[HOOKED];
    return hooks.write(() => real.write.apply(this, args), args[0], args[1]);
  },
  end(this: Hooked, ...args: unknown[]) {
    const { hooks, real } = this[HOOKED];
    return hooks.end(() => real.end.apply(this, args));
  },
  destroy(this: Hooked, ...args: unknown[]) {
    const { hooks, real } = this[HOOKED];
    return hooks.destroy(() => real.destroy.apply(this, args), args[0]);
  },
} as Methods;

const endAccessor: PropertyDescriptor = {
  configurable: true,
  enumerable: true,
  get(this: Hooked): Method {
    return this[HOOKED].outermostEnd;
  },
  set(this: Hooked, wrapper: Method) {
    const hooked = this[HOOKED];
    setMethod(hooked, 'outermostEnd', function (...args) {
      const result = wrapper.apply(this, args);
      hooked.hooks.outermostEndCalled();
      return result;
    });
  },
};

function onPipe(this: Hooked, source: object): void {
  this[HOOKED].hooks.piped(source);
}

function onUnpipe(this: Hooked): void {
  this[HOOKED].hooks.unpiped();
}

export function hookResponse(res: ServerResponse, hooks: ResponseHooks): void {
  const methods = res as unknown as Methods;
  const { writeHead, flushHeaders, write, end, destroy } = methods;
  Object.defineProperty(res, 'end', endAccessor);
  const real = { writeHead, flushHeaders, write, end, destroy };
  (res as Hooked)[HOOKED] = { hooks, real, outermostEnd: hookedMethods.end };
  methods.writeHead = hookedMethods.writeHead;
  methods.flushHeaders = hookedMethods.flushHeaders;
  methods.write = hookedMethods.write;
  methods.destroy = hookedMethods.destroy;
  res.on('pipe', onPipe).on('unpipe', onUnpipe);
}
