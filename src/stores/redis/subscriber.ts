import type { Redis } from 'ioredis';
import { hangUp, isCluster, masterOf, sideConnection, type Client } from './client.js';

const RESUBSCRIBE_MS = 100;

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
      this.#subscribe(channel);
    }
    return () => {
      channel.wakers.delete(wake);
      if (channel.wakers.size > 0) return;
      this.#channels.delete(name);
      channel.connection?.unsubscribe(name).catch(ignore);
      if (isCluster(this.#client)) channel.connection?.sunsubscribe(name).catch(ignore);
    };
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#connections.forEach(hangUp);
  }

  #subscribe(channel: Channel): void {
    if (this.#closed) return;
    const connection = (channel.connection = this.#connectionFor(channel.name));
    if (!connection) return this.#resubscribeSoon();
    // Redisson sends classic or sharded messages, by version. Redis 6 refuses the second kind.
    if (isCluster(this.#client)) connection.ssubscribe(channel.name).catch(ignore);
    // A release before the subscription took effect was not heard, so the waiters look again.
    connection.subscribe(channel.name).then(() => this.#wake(channel.name), ignore);
  }

  #connectionFor(channel: string): Redis | undefined {
    const master = masterOf(this.#client, channel);
    if (!master) return undefined;
    const address = `${master.options.host}:${master.options.port}`;
    const known = this.#connections.get(address);
    if (known) return known;
    const connection = sideConnection(master, this.#timeoutMs);
    this.#connections.set(address, connection);
    connection.on('message', this.#wake).on('smessage', this.#wake);
    connection.once('end', () => {
      this.#connections.delete(address);
      for (const each of this.#channels.values()) {
        if (each.connection === connection) each.connection = undefined;
      }
      this.#resubscribeSoon();
    });
    return connection;
  }

  #resubscribeSoon(): void {
    if (this.#closed || this.#channels.size === 0) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const channel of this.#channels.values()) {
        if (!channel.connection) this.#subscribe(channel);
      }
    }, RESUBSCRIBE_MS).unref();
  }

  readonly #wake = (name: string): void => {
    for (const wake of this.#channels.get(name)?.wakers ?? []) wake();
  };
}

function ignore(): void {}
