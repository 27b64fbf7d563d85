import type { Redis } from 'ioredis';
import { detached } from '../../../support/async-context.js';
import { every, stopTimer } from '../../../support/real-time.js';
import { addressFor, ignore, isCluster, masterAt, type Client } from './client.js';
import { SideConnections } from './own-connections.js';

/** How often waiters look for themselves while they have no subscription. */
const POLL_MS = 100;
const POLLS_PER_CHECK = 10;
const LONGEST_PAUSE_MS = 60_000;

interface Subscription {
  readonly channel: string;
  readonly wakers: Set<() => void>;
  askedOn?: Redis;
  confirmedOn?: Redis;
}

/** Hears release messages. A failure here only delays a waiter, so none is reported. */
export class Subscriber {
  readonly #client: Client;
  readonly #connections: SideConnections;
  readonly #subscriptions = new Map<string, Subscription>();
  #timer: NodeJS.Timeout | undefined;
  #polls = 0;

  constructor(client: Client, timeoutMs: number) {
    this.#client = client;
    const timeouts = { connectTimeout: timeoutMs, socketTimeout: timeoutMs };
    this.#connections = new SideConnections(timeouts, LONGEST_PAUSE_MS);
  }

  has(channel: string): boolean {
    return this.#subscriptions.has(channel);
  }

  watch(channel: string, wake: () => void): () => void {
    const known = this.#subscriptions.get(channel);
    const entry = known ?? { channel, wakers: new Set() };
    entry.wakers.add(wake);
    this.#subscriptions.set(channel, entry);
    this.#timer ??= every(POLL_MS, () => this.#poll());
    detached(() => (known ? void Promise.resolve().then(wake) : this.#subscribe(entry)));
    return () => {
      entry.wakers.delete(wake);
      if (entry.wakers.size > 0) return;
      this.#subscriptions.delete(channel);
      if (this.#subscriptions.size === 0) this.#timer = stopTimer(this.#timer);
      detached(() => this.#unsubscribe(entry));
    };
  }

  close(): void {
    this.#connections.close();
  }

  /** Subscribes on the channel's master, unless that has been done. */
  readonly #subscribe = (entry: Subscription): void => {
    const master = masterAt(this.#client, addressFor(this.#client, entry.channel));
    const connection = master && this.#connections.to(master, 'subscriber', this.#listenTo);
    // While it connects, ioredis 5 would let a later UNSUBSCRIBE overtake a queued SUBSCRIBE.
    if (connection?.status !== 'ready' || connection === entry.askedOn) return;
    this.#unsubscribe(entry);
    entry.askedOn = connection;
    // Redisson sends classic or sharded messages, by version. Redis 6 knows only the first kind.
    if (isCluster(this.#client)) connection.ssubscribe(entry.channel).catch(ignore);
    connection.subscribe(entry.channel).then(() => {
      entry.confirmedOn = connection;
      // A release before the subscription took effect was not heard, so the waiters look again.
      this.#wake(entry.channel);
    }, ignore);
  };

  #unsubscribe({ channel, askedOn }: Subscription): void {
    if (askedOn?.status !== 'ready') return;
    askedOn.unsubscribe(channel).catch(ignore);
    if (isCluster(this.#client)) askedOn.sunsubscribe(channel).catch(ignore);
  }

  readonly #listenTo = (connection: Redis): void => {
    connection.on('message', this.#wake).on('smessage', this.#wake);
    connection.once('ready', () => this.#subscriptions.forEach(this.#subscribe));
  };

  #poll(): void {
    // Nothing else tells a subscriber that its server has gone silent, or its slot elsewhere.
    const checksAll = ++this.#polls % POLLS_PER_CHECK === 0;
    if (checksAll) for (const each of this.#connections.all) each.ping().catch(ignore);
    for (const entry of this.#subscriptions.values()) {
      const isHeard = entry.confirmedOn?.status === 'ready';
      if (checksAll || !isHeard) this.#subscribe(entry);
      if (!isHeard) this.#wake(entry.channel);
    }
  }

  readonly #wake = (channel: string): void => {
    for (const wake of this.#subscriptions.get(channel)?.wakers ?? []) wake();
  };
}
