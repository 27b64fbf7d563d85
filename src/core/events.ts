import type { EventEmitter } from 'node:events';
import { isLockError } from '../errors.js';

export interface LockEvent {
  /** The Redis keys. */
  keys: readonly string[];
  /** The `name` option: a label that holds no key value. */
  name: string;
  /** Milliseconds from the call to the grant or the refusal. */
  waitedMs: number;
  /** Milliseconds for which the lock was held, if it was. */
  heldMs?: number;
  /** For 'busy': the Redis key that was taken. */
  busyKey?: string;
  /** For 'reclaimed': the owner id of the dead holder, which ends with its `instance`, if any. */
  owner?: string;
  error?: unknown;
}

export interface LockEvents {
  acquired: [event: LockEvent];
  busy: [event: LockEvent];
  released: [event: LockEvent];
  lost: [event: LockEvent];
  unavailable: [event: LockEvent];
  fallbackError: [event: LockEvent];
  replayed: [event: LockEvent];
  /** A refused call has found a holder whose process is dead, and has removed it. */
  reclaimed: [event: LockEvent];
}

/** These include one event that is for this package's own metrics. */
export type EventName = keyof LockEvents | 'replayRejected';

const QUIET_MS = 60_000;
const WARNINGS: Partial<Record<EventName, string>> = {
  lost: 'was lost before its work finished',
  unavailable: 'failed because Redis is unavailable',
  fallbackError: 'has a fallback that failed',
};

/** Calls listeners so that none can harm a lock, and warns of trouble that nobody listens for. */
export class Events {
  readonly #emitter: EventEmitter;
  readonly #warned = new Set<string>();
  #quietUntil = 0;

  constructor(emitter: EventEmitter) {
    this.#emitter = emitter;
  }

  emit(event: EventName, payload: LockEvent): void {
    const listeners = this.#emitter.rawListeners(event);
    if (listeners.length === 0 && WARNINGS[event]) {
      const advice = `Listen to the locker's '${event}' event for details.`;
      this.warn(payload.name, `${WARNINGS[event]}${summarise(payload.error)}. ${advice}`);
    }
    const failed = (error: unknown): void =>
      this.warn(payload.name, `has a '${event}' listener that threw.`, error);
    for (const listener of listeners) {
      try {
        const result: unknown = Reflect.apply(listener, this.#emitter, [payload]);
        if (result instanceof Promise) result.catch(failed);
      } catch (error) {
        failed(error);
      }
    }
  }

  /** The same warning appears once a minute at most. */
  warn(name: string, text: string, error?: unknown): void {
    const message = `The lock ${JSON.stringify(name)} ${text}`;
    if (performance.now() > this.#quietUntil) {
      this.#warned.clear();
      this.#quietUntil = performance.now() + QUIET_MS;
    }
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    const detail = error instanceof Error ? error.stack : undefined;
    process.emitWarning(message, { type: 'ReqlockWarning', detail });
  }
}

/** Of an error from Redis this gives only the code, because the rest of its text may hold a key. */
function summarise(error: unknown): string {
  if (!isLockError(error)) return '';
  if (error.code === 'LOCK_LOST') return ` (${error.message})`;
  if (error.code !== 'LOCK_UNAVAILABLE' || !(error.cause instanceof Error)) return '';
  const { message, cause } = error.cause;
  const code =
    cause instanceof Error ? /^(?:connect |read |write )?([A-Z]{3,})\b/.exec(cause.message) : null;
  return ` (${message}${code ? `: ${code[1]}` : ''})`;
}
