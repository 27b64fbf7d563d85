import { Clock } from '../../../support/clock.js';
import { later, realNow } from '../../../support/real-time.js';
import { Roster } from '../../../support/roster.js';
import type { StoreError } from '../../store.js';
import { fromErrorReply } from '../error-replies.js';
import type { Run } from '../script.js';
import { errorReplyOf, hangUp, ignore, withoutArguments, type Client } from './client.js';
import { openClient } from './own-connections.js';
import { Reachability } from './reachability.js';
import { Delivery, Sender } from './sender.js';

export interface Call<Result> extends Run {
  /** In a known outage it fails at once, waits out its timeout, or is written regardless. */
  readonly inOutage: 'fail' | 'wait' | 'send';
  /** Nobody awaits it, so it does not keep the process alive. */
  readonly inBackground?: boolean;
  /** Closing does not wait for it. */
  readonly isOptional?: boolean;
  /** How much of its timeout an earlier call for the same caller has used. */
  readonly spentMs?: number;
  /** What to run first on a server that does not have the script, so that it keeps that too. */
  readonly loadFirst?: () => Run;
  /** Turns the reply into the result, or throws a StoreError. */
  readonly read: (reply: unknown, delivery: Delivery) => Result | Promise<Result>;
  readonly onFailure?: ((error: StoreError, delivery: Delivery) => void) | undefined;
}

const CLOSED = 'is no longer asked, as the locker is closed';

/** A call that has started. It is 'late' after half of the timeout. */
interface Pending {
  readonly call: Call<unknown>;
  readonly delivery: Delivery;
  readonly startedAt: number;
  readonly resolve: (result: never) => void;
  readonly reject: (error: StoreError) => void;
  state: 'new' | 'late' | 'settled';
  /** The client's last error for it that was no reply. */
  cause?: unknown;
  rosterIndex: number;
}

/** Runs scripts on Redis, each within the timeout whatever the client's own settings. */
export class Connection {
  readonly client: Client;
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  readonly sender: Sender;
  readonly timeoutMs: number;
  onOutageEnded: ((lastedMs: number) => void) | undefined;
  readonly #isOwn: boolean;
  readonly #clock: Clock;
  readonly #reachability: Reachability;
  readonly #pending = new Roster<Pending>();
  /** Calls wait here for a server that answers. In ioredis's queue no deadline could remove them. */
  readonly #heldBack = new Set<Pending>();
  #isClosed = false;

  constructor(redis: object | string, timeoutMs: number) {
    this.#isOwn = typeof redis === 'string' || !('sendCommand' in redis);
    this.client = this.#isOwn ? openClient(redis, timeoutMs) : (redis as Client);
    this.keyPrefix = String(this.client.options.keyPrefix ?? '');
    this.isCluster = this.client.isCluster;
    this.sender = new Sender(this.client);
    this.timeoutMs = timeoutMs;
    this.#clock = new Clock(timeoutMs, () => this.#tick());
    this.#reachability = new Reachability(this.client, this.#isOwn, this.#clock, (doubtedMs) => {
      this.onOutageEnded?.(doubtedMs);
      this.#retry();
    });
  }

  run<Result>(call: Call<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const startedAt = this.#clock.now() - (call.spentMs ?? 0);
      const [delivery, state] = [new Delivery(), 'new' as const];
      const pending = { call, delivery, startedAt, resolve, reject, state, rosterIndex: 0 };
      if (!call.inBackground) this.#clock.keepProcessAlive(true);
      // A call that is alone has nothing to share a write with, and is 5% faster if it leaves now.
      if (this.#pending.size > 0) this.sender.gather();
      this.#pending.add(pending);
      this.#dispatch(pending);
    });
  }

  /** For upkeep that no lock depends on. After `close` it fails at once. */
  runOptional<Result>(run: Run, read: Call<Result>['read']): Promise<Result> {
    if (this.#isClosed) return Promise.reject(this.#reachability.silence(CLOSED));
    return this.run({ ...run, read, inOutage: 'fail', inBackground: true, isOptional: true });
  }

  /** Waits `drainMs` at most for the pending calls, and tells whether they have all ended. */
  async drain(drainMs: number): Promise<boolean> {
    const until = realNow() + drainMs;
    while (this.#pending.snapshot().some(({ call }) => !call.isOptional)) {
      if (realNow() >= until) return false;
      await new Promise<void>((resolve) => later(1, resolve).ref());
    }
    return true;
  }

  /** A later call connects for itself alone. */
  close(): void {
    if (!this.#isClosed) this.#reachability.close();
    this.#isClosed = true;
    for (const pending of this.#pending.snapshot()) {
      if (pending.call.isOptional) this.#fail(pending, this.#reachability.silence(CLOSED));
    }
    this.#hangUpIfDone();
  }

  #dispatch(pending: Pending): void {
    const { keys, inOutage } = pending.call;
    if (this.#reachability.isAnswering(keys[0]!)) return this.#send(pending, 'evalsha');
    if (inOutage === 'send' && this.client.status === 'ready') this.#send(pending, 'evalsha');
    else this.#heldBack.add(pending);
    const error = this.#reachability.whyHopeless(keys[0]!, inOutage === 'fail');
    if (error) this.#fail(pending, error);
  }

  #send(pending: Pending, command: 'evalsha' | 'eval'): void {
    this.sender.send(command, pending.call, pending.delivery).then(
      (reply) => this.#answered(pending, reply),
      (error: unknown) => this.#rejected(pending, withoutArguments(error)),
    );
  }

  #answered(pending: Pending, reply: unknown): void {
    this.#reachability.heardFrom(pending.call.keys[0]!);
    if (pending.state === 'settled') return;
    try {
      pending.resolve(pending.call.read(reply, pending.delivery) as never);
      this.#settle(pending);
    } catch (error) {
      this.#fail(pending, error as StoreError);
    }
  }

  #rejected(pending: Pending, error: unknown): void {
    if (pending.state === 'settled') return;
    const reply = errorReplyOf(error);
    pending.delivery.reply = undefined;
    // The client's own timeouts also fire after a stall of the event loop, so they decide nothing.
    if (!reply) {
      pending.cause = error;
      pending.delivery.wasCutOff = true;
      return void this.#heldBack.add(pending);
    }
    if (!reply.startsWith('NOSCRIPT')) return this.#fail(pending, fromErrorReply(reply, error));
    pending.delivery.writes--;
    const first = pending.call.loadFirst?.();
    if (first) this.sender.send('eval', first, new Delivery()).catch(ignore);
    this.#send(pending, 'eval');
  }

  readonly #retry = (): void => {
    const calls = [...this.#heldBack];
    this.#heldBack.clear();
    for (const pending of calls) if (pending.state !== 'settled') this.#dispatch(pending);
  };

  #tick(): void {
    const { timeoutMs } = this.#clock;
    const now = this.#clock.now();
    const calls = this.#pending.snapshot();
    this.#clock.keepProcessAlive(calls.some(({ call }) => !call.inBackground));
    for (const pending of calls) {
      if (pending.state === 'new' && now - pending.startedAt >= timeoutMs / 2) {
        pending.state = 'late';
        this.#reachability.doubt(pending.call.keys[0]!, timeoutMs / 2);
      } else if (pending.state === 'late' && now - pending.startedAt >= timeoutMs) {
        const what = `did not answer within ${timeoutMs} ms`;
        this.#fail(pending, this.#reachability.silence(what, pending.cause));
      }
    }
    this.#retry();
    if (!this.#reachability.check() && this.#pending.size === 0) this.#clock.stop();
  }

  #fail(pending: Pending, error: StoreError): void {
    this.#heldBack.delete(pending);
    pending.call.onFailure?.(error, pending.delivery);
    pending.reject(error);
    this.#settle(pending);
  }

  #settle(pending: Pending): void {
    pending.state = 'settled';
    this.#pending.delete(pending);
    // Writes gather only behind another call, so no socket stays corked even if timers stand still.
    if (this.#pending.size <= this.sender.gathered) this.sender.flush();
    this.#hangUpIfDone();
  }

  #hangUpIfDone(): void {
    if (!this.#isClosed || this.#pending.size > 0) return;
    this.#reachability.forget();
    this.#clock.stop();
    if (this.#isOwn) hangUp(this.client);
  }
}
