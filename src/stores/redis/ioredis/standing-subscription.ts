import type { Redis } from 'ioredis';
import { Clock } from '../../../support/clock.js';
import { addressFor, hangUp, ignore, masterAt } from './client.js';
import type { Connection } from './connection.js';
import { openSideConnection } from './own-connections.js';

/**
 * A subscription that is there only to be seen. It has a connection of its own, which is never
 * closed for silence: to a Redis that wakes from a pause, that would look like a dead process.
 */
export class StandingSubscription {
  readonly #main: Connection;
  readonly #channel: string;
  readonly #onEnd: () => void;
  /** One for each master that has had the channel's slot. A former master may still be asked. */
  readonly #connections = new Map<string, Redis>();
  #subscribed: Redis | undefined;
  #isClosed = false;

  constructor(main: Connection, channel: string, onEnd: () => void) {
    this.#main = main;
    this.#channel = channel;
    this.#onEnd = onEnd;
  }

  get isOpen(): boolean {
    return this.#subscribed !== undefined;
  }

  /** Subscribes anew, on the master that has the key of the channel's name. */
  async replace(): Promise<void> {
    const { client, timeoutMs } = this.#main;
    const address = addressFor(client, this.#channel);
    const master = masterAt(client, address);
    if (!master || this.#isClosed) throw new Error('There is no master to subscribe on');
    this.#subscribed = undefined;
    const last = this.#connections.get(address);
    if (last) hangUp(last);
    const connection = openSideConnection(master, { connectTimeout: timeoutMs });
    this.#connections.set(address, connection);
    await subscribe(connection, this.#channel, timeoutMs);
    this.#subscribed = connection.once('end', () => {
      if (this.#subscribed !== connection) return;
      this.#subscribed = undefined;
      this.#onEnd();
    });
  }

  ping(): void {
    this.#subscribed?.ping().catch(ignore);
  }

  close(): void {
    this.#isClosed = true;
    this.#subscribed = undefined;
    this.#connections.forEach(hangUp);
  }
}

async function subscribe(connection: Redis, channel: string, timeoutMs: number): Promise<void> {
  let silence: Clock | undefined;
  try {
    await new Promise((resolve, reject) => {
      silence = Clock.countDown(timeoutMs, () => reject(new Error('SUBSCRIBE got no answer')));
      silence.keepProcessAlive(false);
      connection.subscribe(channel).then(resolve, reject);
    });
  } catch (error) {
    hangUp(connection);
    throw error;
  } finally {
    silence?.stop();
  }
}
