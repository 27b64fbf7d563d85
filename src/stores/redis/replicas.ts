import type { Redis } from 'ioredis';
import { StoreError, type Claim } from '../store.js';
import { Timer } from '../../timer.js';
import {
  addressOf,
  hangUp,
  isErrorReply,
  masterBehind,
  sideConnection,
  type Client,
} from './client.js';
import { operationOn, toArguments } from './operation.js';

/** The claims that ask one master for one number of replicas, and so share their fate. */
interface Lane {
  readonly connection: Redis;
  /** Settles when the WAIT in progress has ended. */
  busy: Promise<unknown>;
  /** The WAIT that has yet to start, which covers whatever was written before it does. */
  next: Promise<unknown> | undefined;
}

/** Confirms `minReplicas`. WAIT blocks its connection, so it never runs on the application's. */
export class Replicas {
  readonly #client: Client;
  readonly #timeoutMs: number;
  readonly #lanes = new Map<string, Lane>();
  #closed = false;

  constructor(client: Client, timeoutMs: number) {
    this.#client = client;
    this.#timeoutMs = timeoutMs;
  }

  /** Rejects unless, by `deadline`, enough replicas have a claim granted over `socket`. */
  confirm(claim: Claim, socket: unknown, deadline: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const late = Timer.foreground(deadline, () => reject(shortfall(claim)));
      this.#replicate(claim, socket)
        .then(resolve, (error: unknown) => reject(toStoreError(error)))
        .finally(() => late.cancel());
    });
  }

  close(): void {
    this.#closed = true;
    for (const { connection } of this.#lanes.values()) hangUp(connection);
  }

  async #replicate(claim: Claim, socket: unknown): Promise<void> {
    const lane = this.#laneFor(claim, socket);
    // WAIT covers its own connection's writes only. The longer lease makes this renewal one, and
    // it also shows that this server has the lock, should there have been a failover meanwhile.
    const renewal = operationOn(claim, 'renew', claim.leaseMs + 1, noop, noop);
    const { keys, args } = toArguments([renewal], false);
    const renewed = lane.connection.eval(renewal.script.source, keys.length, ...keys, ...args);
    const [replies, acknowledged] = await Promise.all([renewed, this.#wait(lane, claim)]);
    const [held] = [replies].flat();
    if (held instanceof Error) throw held;
    if (Number(held) !== 1 || Number(acknowledged) < claim.minReplicas) throw shortfall(claim);
  }

  #wait(lane: Lane, { minReplicas }: Claim): Promise<unknown> {
    lane.next ??= lane.busy.then(() => {
      lane.next = undefined;
      // Half, so that a claim that has just missed one WAIT still has time for its own.
      const waited = lane.connection.wait(minReplicas, Math.ceil(this.#timeoutMs / 2));
      // After a failover this server answers with errors; a new connection finds the new master.
      lane.busy = waited.catch(() => hangUp(lane.connection));
      return waited;
    });
    return lane.next;
  }

  #laneFor({ minReplicas }: Claim, socket: unknown): Lane {
    if (this.#closed) throw new Error('The locker is closed');
    const master = masterBehind(this.#client, socket);
    if (!master) throw new Error('The master that granted it is gone');
    const name = `${addressOf(master)} ${minReplicas}`;
    const known = this.#lanes.get(name);
    if (known) return known;
    const connection = sideConnection(master, this.#timeoutMs);
    connection.once('end', () => this.#lanes.delete(name));
    const lane = { connection, busy: Promise.resolve(), next: undefined };
    this.#lanes.set(name, lane);
    return lane;
  }
}

function shortfall({ minReplicas }: Claim): StoreError {
  return new StoreError('refused', `Fewer than ${minReplicas} replicas confirmed the lock in time`);
}

function toStoreError(error: unknown): StoreError {
  if (error instanceof StoreError) return error;
  const reason = isErrorReply(error) ? 'refused' : 'unreachable';
  return new StoreError(reason, 'Redis could not confirm the lock on its replicas', error);
}

function noop(): void {}
