import type { Redis } from 'ioredis';
import { addressOf, hangUp, isCluster, masterOf, sideConnection, type Client } from './client.js';

const RESUBSCRIBE_MS = 100;
const CHECK_MS = 1000;

interface Channel {
  readonly name: string;
  readonly wakers: Set<() => void>;
  connection: Redis | undefined;
}

/**
 * Hears release messages over one connection, or in Cluster one per master, opened at the first
 * wait. A failure here only delays a waiter, who also looks by the clock, so none is reported.
 */
export class Subscriber {
  readonly #client: Client;
  readonly #timeoutMs: number;
  readonly #channels = new Map<string, Channel>();
  readonly #connections = new Map<string, Redis>();
  #timer: NodeJS.Timeout | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(client: Client, timeoutMs: number) {
    this.#client = client;
    this.#timeoutMs = timeoutMs;
  }

  has(name: string): boolean {
    return this.#channels.has(name);
  }

  watch(name: string, wake: () => void): () => void {
    const known = this.#channels.get(name);
    const channel = known ?? { name, wakers: new Set(), connection: undefined };
    channel.wakers.add(wake);
    if (known) {
      queueMicrotask(wake);
    } else {
      this.#channels.set(name, channel);
      if (!this.#closed) this.#heartbeat ??= setInterval(this.#check, CHECK_MS).unref();
      this.#subscribe(channel);
    }
    return () => {
      channel.wakers.delete(wake);
      if (channel.wakers.size > 0) return;
      this.#channels.delete(name);
      if (this.#channels.size === 0) this.#stopTimers();
      this.#unsubscribe(channel);
    };
  }

  close(): void {
    this.#closed = true;
    this.#stopTimers();
    this.#connections.forEach(hangUp);
  }

  #stopTimers(): void {
    clearTimeout(this.#timer);
    clearInterval(this.#heartbeat);
    this.#timer = this.#heartbeat = undefined;
  }

  #subscribe(channel: Channel): void {
    if (this.#closed) return;
    const connection = (channel.connection = this.#connectionFor(channel.name));
    if (!connection) return this.#resubscribeSoon();
    // While it connects, ioredis 5 would let a later UNSUBSCRIBE overtake a queued SUBSCRIBE.
    if (connection.status !== 'ready') return;
    // Redisson sends classic or sharded messages, by version. Redis 6 refuses the second kind.
    if (isCluster(this.#client)) connection.ssubscribe(channel.name).catch(ignore);
    // A release before the subscription took effect was not heard, so the waiters look again.
    connection.subscribe(channel.name).then(() => this.#wake(channel.name), ignore);
  }

  #unsubscribe({ name, connection }: Channel): void {
    if (connection?.status !== 'ready') return;
    connection.unsubscribe(name).catch(ignore);
    if (isCluster(this.#client)) connection.sunsubscribe(name).catch(ignore);
  }

  #connectionFor(channel: string): Redis | undefined {
    const master = masterOf(this.#client, channel);
    if (!master) return undefined;
    const address = addressOf(master);
    const known = this.#connections.get(address);
    if (known) return known;
    const connection = sideConnection(master, this.#timeoutMs);
    this.#connections.set(address, connection);
    connection.on('message', this.#wake).on('smessage', this.#wake);
    connection.once('ready', () => {
      for (const each of this.#channelsOn(connection)) this.#subscribe(each);
    });
    connection.once('end', () => {
      this.#connections.delete(address);
      for (const each of this.#channelsOn(connection)) each.connection = undefined;
      this.#resubscribeSoon();
    });
    return connection;
  }

  #channelsOn(connection: Redis | undefined): Channel[] {
    return [...this.#channels.values()].filter((channel) => channel.connection === connection);
  }

  #resubscribeSoon(): void {
    if (this.#closed || this.#channels.size === 0) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const channel of this.#channelsOn(undefined)) this.#subscribe(channel);
    }, RESUBSCRIBE_MS).unref();
  }

  /** Nothing else tells a subscriber that its server has gone silent, or its slot elsewhere. */
  readonly #check = (): void => {
    for (const connection of this.#connections.values()) connection.ping().catch(ignore);
    for (const channel of this.#channels.values()) {
      if (channel.connection === this.#connectionFor(channel.name)) continue;
      this.#unsubscribe(channel);
      this.#subscribe(channel);
    }
  };

  readonly #wake = (name: string): void => {
    for (const wake of this.#channels.get(name)?.wakers ?? []) wake();
  };
}

function ignore(): void {}
