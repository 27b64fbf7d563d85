import { StoreError } from '../store.js';
import { directView, isErrorReply, openUrl, type Client } from './client.js';
import { Readiness } from './readiness.js';
import { Receipt } from './receipt.js';
import type { Script } from './script.js';

/** How often calls that wait for a backlog to clear look again. */
const BACKLOG_POLL_MS = 50;
/** Timeouts of unbroken silence after which our own socket counts as dead. */
const SILENT_TIMEOUTS = 5;

/** One run of a script, and what became of it. */
export interface Call {
  readonly script: Script;
  readonly keys: string[];
  readonly args: string[];
  /** The `performance.now()` at which it fails unanswered. */
  readonly deadline: number;
  readonly inBackground: boolean;
  answer(replies: unknown[], receipt: Receipt): void;
  fail(error: StoreError, receipt: Receipt): void;
}

interface Flight {
  readonly call: Call;
  readonly receipt: Receipt;
  timer: NodeJS.Timeout | undefined;
}

/** Runs scripts on Redis, each within its deadline whatever the client's settings. */
export class Connection {
  readonly client: Client;
  readonly timeoutMs: number;
  readonly #view: Client;
  readonly #readiness: Readiness;
  readonly #closeOwnClient: (() => void) | undefined;
  /** Calls not yet sent. They wait here, where their deadline can remove them. */
  readonly #parked = new Set<Flight>();
  #pollTimer: NodeJS.Timeout | undefined;
  #sending: Receipt | undefined;
  #silentSince = Infinity;
  #closed = false;

  constructor(redis: Client | string, timeoutMs: number) {
    const own = typeof redis === 'string' ? openUrl(redis, timeoutMs) : undefined;
    this.client = own?.client ?? (redis as Client);
    this.timeoutMs = timeoutMs;
    this.#closeOwnClient = own?.close;
    this.#view = directView(this.client, (command) => this.#sending!.track(command));
    this.#readiness = new Readiness(this.client, () => this.#unpark());
  }

  run(call: Call, earlier?: Receipt): void {
    const flight: Flight = { call, receipt: new Receipt(earlier), timer: undefined };
    const leftMs = Math.max(Math.ceil(call.deadline - performance.now()), 1);
    flight.timer = setTimeout(this.#expire, leftMs, flight);
    if (call.inBackground) flight.timer.unref();
    if (!this.#canSend(flight)) return this.#park(flight);
    // A release that had to wait must still leave before a later acquire.
    if (this.#parked.size > 0 && this.#canSend(this.#parked.values().next().value!)) this.#unpark();
    this.#send(flight, false);
  }

  close(): void {
    this.#closed = true;
    this.#readiness.stop();
    this.#closeOwnClient?.();
    this.#unpark();
  }

  #canSend({ call }: Flight): boolean {
    return this.#readiness.canSend(call.keys[0]!);
  }

  #send(flight: Flight, withSource: boolean): void {
    const { script, keys, args } = flight.call;
    const { receipt } = flight;
    receipt.sentAt ||= performance.now();
    this.#sending = receipt;
    receipt.pending = withSource
      ? this.#view.eval(script.source, keys.length, ...keys, ...args)
      : this.#view.evalsha(script.sha, keys.length, ...keys, ...args);
    this.#sending = undefined;
    receipt.pending.then(
      (replies) => {
        this.#silentSince = Infinity;
        if (this.#land(flight))
          flight.call.answer(Array.isArray(replies) ? replies : [replies], receipt);
      },
      (error: Error) => this.#rejected(flight, error),
    );
  }

  #rejected(flight: Flight, error: Error): void {
    if (!flight.timer) return;
    if (error.message.startsWith('NOSCRIPT')) {
      flight.receipt.writes--;
      this.#send(flight, true);
    } else if (isErrorReply(error)) {
      this.#fail(flight, refusal(error));
    } else if (this.client.status !== 'ready') {
      this.#park(flight);
    } else {
      this.#failUnanswered(flight, 'Redis did not answer', error);
    }
  }

  #park(flight: Flight): void {
    if (this.#failIfHopeless(flight)) return;
    this.#parked.add(flight);
    this.#readiness.awaitReady();
    this.#pollTimer ??= setTimeout(() => this.#unpark(), BACKLOG_POLL_MS).unref();
  }

  #unpark(): void {
    clearTimeout(this.#pollTimer);
    this.#pollTimer = undefined;
    const flights = [...this.#parked];
    this.#parked.clear();
    for (const flight of flights) {
      if (this.#canSend(flight)) this.#send(flight, false);
      else this.#park(flight);
    }
  }

  #failIfHopeless(flight: Flight): boolean {
    const { connectError, isTurnedAway } = this.#readiness;
    if (isTurnedAway) {
      this.#fail(flight, new StoreError('refused', 'Redis refused the connection', connectError));
    } else if (this.#closed || (this.client.status === 'end' && !this.#closeOwnClient)) {
      this.#failUnanswered(flight, 'The connection to Redis is closed', connectError);
    }
    return !flight.timer;
  }

  readonly #expire = (flight: Flight): void => {
    // After a blocked event loop timers run first, though the reply may be waiting in the socket.
    setImmediate(() => {
      if (!flight.timer) return;
      const message = `Redis did not answer within ${this.timeoutMs} ms`;
      this.#failUnanswered(flight, message, this.#readiness.connectError);
      this.#dropDeadSocket();
    });
  };

  /** A peer that vanished without a reset would otherwise take TCP a quarter of an hour. */
  #dropDeadSocket(): void {
    const now = performance.now();
    this.#silentSince = Math.min(this.#silentSince, now);
    if (!this.#closeOwnClient || now - this.#silentSince < SILENT_TIMEOUTS * this.timeoutMs) return;
    this.#silentSince = Infinity;
    if (this.client.status !== 'end') this.client.disconnect();
  }

  #failUnanswered(flight: Flight, message: string, cause: unknown): void {
    this.#readiness.suspect(SILENT_TIMEOUTS * this.timeoutMs);
    this.#fail(flight, new StoreError('unreachable', message, cause));
  }

  #fail(flight: Flight, error: StoreError): void {
    this.#parked.delete(flight);
    if (this.#land(flight)) flight.call.fail(error, flight.receipt);
  }

  /** True the first time only: a reply can still come after the deadline. */
  #land(flight: Flight): boolean {
    if (!flight.timer) return false;
    // Unreferenced first, Node keeps its list for this duration rather than make it anew each call.
    clearTimeout(flight.timer.unref());
    flight.timer = undefined;
    return true;
  }
}

export function refusal(reply: Error): StoreError {
  return new StoreError('refused', 'Redis answered with an error', reply);
}
