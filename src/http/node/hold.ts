// Keeps the last bytes of a response in the process for a moment. Node has no public way to do that
// without changing the response, so this file uses the private methods beneath a stream's buffer.
// To the application and to Node, the network only seems to be slow.
import type { ServerResponse } from 'node:http';
import type { ServerHttp2Stream } from 'node:http2';
import { Socket } from 'node:net';
import { later, realNow } from '../../support/real-time.js';
import { setMethod } from '../../support/methods.js';

type Method = (...args: unknown[]) => unknown;
type CallListener = (method: string) => void;

/** A registered symbol, so that the ESM and CommonJS builds keep one order of calls. */
const GATE = Symbol.for('reqlock.gate');
/** Express destroys the socket after `res.json(); throw`, which must not overtake the held bytes. */
const STREAM_METHODS = ['_write', '_writev', '_final', 'destroy'];

const TEARDOWNS = ['destroy', 'close'];

const closedGates = new Set<Gate>();
let opensAtExit = false;

/** Queues the calls of an object's methods while it is held. It stays on a socket that is kept alive. */
class Gate {
  /** They are called before each method, and may hold the gate. */
  readonly listeners = new Set<CallListener>();
  readonly #queue: (() => void)[] = [];
  #holds = 0;
  #heldAt = 0;

  constructor(target: object, names: string[]) {
    const methods = target as Record<string, Method>;
    for (const name of names) {
      const real = methods[name]!;
      setMethod(methods, name, (...args) => {
        for (const listener of this.listeners) listener(name);
        if (!this.isClosed) return real.apply(target, args);
        const call = (): unknown => real.apply(target, args);
        // What was written gets as long to leave before a teardown as it would have had.
        const gapMs =
          TEARDOWNS.includes(name) && this.#queue.length > 0 ? realNow() - this.#heldAt : 0;
        this.putOff(gapMs < 1 ? call : () => later(gapMs, call));
        return target;
      });
    }
  }

  get isClosed(): boolean {
    return this.#holds > 0;
  }

  putOff(call: () => void): void {
    if (this.#queue.push(call) === 1) this.#heldAt = realNow();
    closedGates.add(this);
    if (opensAtExit) return;
    // A response that is followed by `process.exit()` must still leave.
    opensAtExit = true;
    process.once('exit', () => closedGates.forEach((gate) => gate.#open()));
  }

  /** Returns the function that lifts this hold. */
  hold(): () => void {
    let isLifted = false;
    this.#holds++;
    return () => {
      if (isLifted) return;
      isLifted = true;
      if (--this.#holds === 0) this.#open();
    };
  }

  #open(): void {
    this.#holds = 0;
    closedGates.delete(this);
    // A call can close the gate again, for the next response on the socket.
    while (!this.isClosed && this.#queue.length > 0) this.#queue.shift()!();
  }
}

/** Holds what is written to `res` from now on. Returns the function that lets it go. */
export function holdResponse(res: ServerResponse): () => void {
  const gate = gateOf(res);
  if (gate) return gate.hold();
  // A pipelined response gets its socket when the responses before it have left.
  let lift: (() => void) | undefined;
  const onSocket = (): void => void (lift = gateOf(res)?.hold());
  res.once('socket', onSocket);
  return () => (res.off('socket', onSocket), lift?.());
}

/** Calls `listener` before each write to the connection, and before its end. Returns its undoing. */
export function beforeEachSend(res: ServerResponse, listener: CallListener): () => void {
  const listeners = gateOf(res)?.listeners.add(listener);
  return () => listeners?.delete(listener);
}

function gateOf(res: ServerResponse): Gate | undefined {
  const { stream } = res as { stream?: ServerHttp2Stream };
  if (res.req?.httpVersionMajor === 2 && stream) return cached(stream, http2Gate);
  if (res.socket instanceof Socket) {
    return cached(res.socket, (socket) => new Gate(socket, STREAM_METHODS));
  }
  // Without a real socket, as under serverless-http, the caller waits for the response's events.
  return res.socket ? cached(res, () => new Gate(res, ['emit'])) : undefined;
}

function cached<Target extends object>(target: Target, make: (target: Target) => Gate): Gate {
  return ((target as { [GATE]?: Gate })[GATE] ??= make(target));
}

/** Over HTTP/2, the headers of a response without a body are all of it, and they are no write. */
function http2Gate(stream: ServerHttp2Stream): Gate {
  const gate = new Gate(stream, [...STREAM_METHODS, 'close']);
  const respond = stream.respond.bind(stream);
  setMethod(stream, 'respond', (headers = {}, options = {}) => {
    const status = Number((headers as Record<string, unknown>)[':status']);
    const isHead = (stream as { headRequest?: boolean }).headRequest;
    const isWhole = options.endStream || isHead || [204, 205, 304].includes(status);
    if (!gate.isClosed || !isWhole) return respond(headers, options);
    Object.defineProperty(stream, 'headersSent', { configurable: true, value: true });
    gate.putOff(() => {
      Reflect.deleteProperty(stream, 'headersSent');
      try {
        respond(headers, options);
      } catch (error) {
        // The client has left meanwhile, or Node refuses a header.
        stream.destroy(error as Error);
      }
    });
  });
  return gate;
}
