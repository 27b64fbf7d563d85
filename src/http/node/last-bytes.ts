import type { ServerResponse } from 'node:http';
import { later, stopTimer } from '../../support/real-time.js';
import { byteLength } from '../capture.js';
import { beforeEachSend, holdResponse } from './hold.js';
import { findLength, hasEnded, hasNoBody } from './response.js';

/** A stream calls `end` within this time of its last chunk. */
const END_FOLLOWS_MS = 100;

/**
 * Finds the call that gives the client its whole response. It makes that call, and then calls
 * `onComplete` while the bytes are still held, so that an observer can hold them for longer.
 */
export class LastBytes {
  /** Set by the first call of `writeHead`. */
  status: number | undefined;
  /** True inside `write` and `end`. Node's own methods call each other, as do those of middleware. */
  isWriting = false;
  readonly #res: ServerResponse;
  readonly #onComplete: () => void;
  /** Earlier middleware, such as a session, may do work between the call to `end` and the real end. */
  readonly #isEndWrapped: boolean;
  readonly #cleanUps: (() => void)[] = [];
  #declaredLength: unknown;
  #written = 0;
  #isDone = false;
  #lastChunkTimer: NodeJS.Timeout | undefined;

  /** For a response that has none of reqlock's hooks yet. */
  constructor(res: ServerResponse, onComplete: () => void) {
    this.#res = res;
    this.#onComplete = onComplete;
    this.#isEndWrapped = Object.hasOwn(res, 'end');
  }

  /** Over HTTP/2 it sends at once, and without a body that is the whole response. */
  writeHead(real: () => unknown, status: number, headers: unknown): unknown {
    const note = (): unknown => {
      const result = real();
      // Not `statusCode`: over HTTP/2, Node does not set that once the client has left.
      this.status ??= status;
      this.#declaredLength ??= findLength(headers);
      return result;
    };
    const { httpVersionMajor, method } = this.#res.req;
    const isLast = httpVersionMajor === 2 && !this.isWriting && hasNoBody(method, status);
    return isLast ? this.#last(note) : note();
  }

  flushHeaders(real: () => unknown): unknown {
    const { req, statusCode } = this.#res;
    return hasNoBody(req.method, statusCode) || this.#length === 0 ? this.#last(real) : real();
  }

  /** With a Content-Length, the client has the whole response before `end` is called. */
  write(real: () => unknown, chunk: unknown, encoding: unknown): unknown {
    if (this.isWriting) return real();
    const length = this.#length;
    const written = this.#written + (length >= 0 ? byteLength(chunk, encoding) : 0);
    const write = (): unknown => {
      const result = this.#writing(real);
      this.#written = written;
      return result;
    };
    if (!(written >= length) || this.#isDone) return write();
    if (!this.#isEndWrapped) return this.#last(write);
    this.#cleanUps.push(holdResponse(this.#res));
    this.#lastChunkTimer ??= later(END_FOLLOWS_MS, this.#onComplete);
    // A pipe must not wait for held bytes to drain before it calls `end`.
    return write() || true;
  }

  end(real: () => unknown): unknown {
    const res = this.#res;
    const lift = holdResponse(res);
    try {
      const result = this.#writing(real);
      this.#lastChunkTimer = stopTimer(this.#lastChunkTimer);
      if (hasEnded(res) || !this.#isEndWrapped) this.#onComplete();
      else if (!this.#isDone) this.#awaitRealEnd();
      return result;
    } finally {
      lift();
    }
  }

  /** Lifts its own holds, for a response that has ended in any way. */
  stop(): void {
    this.#isDone = true;
    for (const cleanUp of this.#cleanUps) cleanUp();
  }

  get #length(): number {
    return Number(this.#declaredLength ?? this.#res.getHeader('content-length'));
  }

  #writing(real: () => unknown): unknown {
    this.isWriting = true;
    try {
      return real();
    } finally {
      this.isWriting = false;
    }
  }

  /** If the call throws, the handler can still answer. */
  #last(real: () => unknown): unknown {
    const lift = holdResponse(this.#res);
    try {
      const result = real();
      this.#onComplete();
      return result;
    } finally {
      lift();
    }
  }

  /** Node tells of the real end just after it has written it, so each write waits for a microtask. */
  #awaitRealEnd(): void {
    const res = this.#res;
    res.once('prefinish', this.#onComplete).once('finish', this.#onComplete);
    this.#cleanUps.push(beforeEachSend(res, () => void Promise.resolve().then(holdResponse(res))));
  }
}
