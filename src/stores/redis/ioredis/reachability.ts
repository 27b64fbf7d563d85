import type { EventEmitter } from 'node:events';
import { detached } from '../../../support/async-context.js';
import type { Clock } from '../../../support/clock.js';
import { realNow } from '../../../support/real-time.js';
import { StoreError } from '../../store.js';
import { fromErrorReply } from '../error-replies.js';
import { addressFor, errorReplyOf, hangUp, ignore, isCluster, masterAt } from './client.js';
import { withoutArguments, type Client } from './client.js';

/** How often a server in doubt is checked, and so how often our own client reconnects. */
const CHECK_MS = 100;
/** Timeouts of silence after which our own socket counts as dead. TCP takes 15 minutes. */
const DEAD_SOCKET_TIMEOUTS = 5;
/** The address that stands for the client as a whole. */
const WHOLE = '';

/** A server that has yet to show that it answers. Its times are those of the Clock. */
interface Doubt {
  readonly since: number;
  hungUpAt?: number;
  /** The socket on which a PING is waiting. */
  pinged?: unknown;
}

/**
 * Knows which servers answer. A server is in doubt from when its connection closes, or a call to it
 * is late, until it answers a PING or a call. It is out of reach once that has lasted the timeout.
 */
export class Reachability {
  readonly #client: Client;
  readonly #isOwn: boolean;
  readonly #clock: Clock;
  /** Is told how long the server was in doubt. */
  readonly #onAnswer: (doubtedMs: number) => void;
  readonly #doubts = new Map<string, Doubt>();
  /** Why the client last failed to connect, until it is back. */
  #connectError: Error | undefined;
  #nextCheckAt = 0;

  constructor(client: Client, isOwn: boolean, clock: Clock, onAnswer: (doubtedMs: number) => void) {
    this.#client = client;
    this.#isOwn = isOwn;
    this.#clock = clock;
    this.#onAnswer = onAnswer;
    allowListeners(client, 1);
    client.on('close', this.#disconnected);
    if (client.status !== 'ready' && client.status !== 'wait') this.#disconnected();
  }

  /** Whether a command sent now would go out to a server that answers. */
  isAnswering(key: string): boolean {
    if (this.#client.status === 'ready') return !this.#doubtFor(key);
    this.#disconnected();
    return false;
  }

  /** The error for a call that need not wait out its timeout for a server in doubt. */
  whyHopeless(key: string, failsFast: boolean): StoreError | undefined {
    const reply = errorReplyOf(this.#connectError);
    if (reply) return fromErrorReply(reply, this.#connectError, 'did not accept the connection');
    if (this.#hasEnded) return this.silence('cannot be reached, as its client is closed');
    const { timeoutMs } = this.#clock;
    if (!failsFast || this.#clock.now() - this.#doubtFor(key)!.since < timeoutMs) return undefined;
    return this.silence(`has been out of reach for ${timeoutMs} ms or more`);
  }

  silence(what: string, cause?: unknown): StoreError {
    return new StoreError('unreachable', `Redis ${what}`, this.#connectError ?? cause);
  }

  doubt(key: string, silentMs: number): void {
    this.#doubt(this.#client.status === 'ready' ? addressFor(this.#client, key) : WHOLE, silentMs);
  }

  heardFrom(key: string): void {
    const address = this.#addressToCheck(key);
    if (this.#doubts.has(address)) this.#answered(address);
  }

  /** For each tick of the clock. Returns whether it needs further ticks. */
  check(): boolean {
    if (this.#doubts.size === 0 || this.#hasEnded) return false;
    if (realNow() < this.#nextCheckAt) return true;
    this.#nextCheckAt = realNow() + CHECK_MS;
    // A failure to connect arrives as an 'error' event too.
    if (['wait', 'end'].includes(this.#client.status)) this.#client.connect().catch(ignore);
    const now = this.#clock.now();
    for (const [address, doubt] of this.#doubts) {
      this.#probe(address, doubt);
      const silentMs = now - (doubt.hungUpAt ?? doubt.since);
      if (!this.#isOwn || silentMs < DEAD_SOCKET_TIMEOUTS * this.#clock.timeoutMs) continue;
      doubt.hungUpAt = now;
      hangUp(this.#client);
    }
    return true;
  }

  /** From now on, only a call finds out that the client is disconnected. */
  close(): void {
    this.#client.off('close', this.#disconnected);
    allowListeners(this.#client, -1);
  }

  /** Drops the doubt about one server, or about all of them. */
  forget(address?: string): void {
    if (address === undefined) this.#doubts.clear();
    else this.#doubts.delete(address);
    if (this.#doubts.has(WHOLE)) return;
    this.#connectError = undefined;
    this.#client.off('ready', this.#ready).off('error', this.#failed);
  }

  /** Only the application can connect its own client again. */
  get #hasEnded(): boolean {
    return this.#client.status === 'end' && !this.#isOwn;
  }

  #doubtFor(key: string): Doubt | undefined {
    return this.#doubts.get(WHOLE) ?? this.#doubts.get(this.#addressToCheck(key));
  }

  #addressToCheck(key: string): string {
    // Speed only. With no server in doubt, any address will do, so the key's slot is not computed.
    // Without this check, a lock on Cluster takes about 4% more CPU.
    return this.#doubts.size === 0 ? WHOLE : addressFor(this.#client, key);
  }

  readonly #disconnected = (): void => this.#doubt(WHOLE, 0);

  #doubt(address: string, silentMs: number): void {
    if (this.#doubts.has(address)) return;
    const doubt = { since: this.#clock.now() - silentMs };
    this.#doubts.set(address, doubt);
    // A listener hides errors from the application's log, so it is there only while it is needed.
    if (address === WHOLE) this.#client.on('ready', this.#ready).on('error', this.#failed);
    detached(() => (this.#client.status === 'ready' ? this.#probe(address, doubt) : this.check()));
  }

  #probe(address: string, doubt: Doubt): void {
    const client = this.#client;
    if (client.status !== 'ready') return;
    if (isCluster(client) && address !== WHOLE) {
      if (!client.slots.some(([master]) => master === address)) return this.#answered(address);
      // ioredis looks for a new master when a connection closes, which a frozen one never does.
      client.refreshSlotsCache();
    }
    const master = masterAt(client, address);
    if (master?.status === 'wait') master.connect().catch(ignore);
    if (master?.status !== 'ready' || doubt.pinged === master.stream) return;
    const socket = (doubt.pinged = master.stream);
    const settled = (error?: unknown): void => {
      // A socket that is no longer writable was hung up, after a failed SELECT for instance.
      if ((!error || errorReplyOf(error)) && socket.writable) this.#answered(address);
      else if (doubt.pinged === socket) doubt.pinged = undefined;
    };
    master.ping().then(() => settled(), settled);
  }

  #answered(address: string): void {
    const since = this.#doubts.get(address)?.since;
    const doubtedMs = since === undefined ? 0 : this.#clock.now() - since;
    this.forget(address);
    detached(() => this.#onAnswer(doubtedMs));
  }

  readonly #ready = (): void => {
    // Our own client sends no greeting, so it is ready as soon as anything accepts its socket.
    if (this.#isOwn) detached(() => this.#probe(WHOLE, this.#doubts.get(WHOLE)!));
    else this.#answered(WHOLE);
  };

  readonly #failed = (error: Error & { lastNodeError?: Error }): void => {
    this.#connectError = withoutArguments(error.lastNodeError ?? error);
  };
}

/** Many lockers may share a client, and Node warns of a leak at the eleventh listener. */
function allowListeners(client: EventEmitter, more: number): void {
  client.setMaxListeners(client.getMaxListeners() && client.getMaxListeners() + more);
}
