import type { Redis } from 'ioredis';
import { detached } from '../../../support/async-context.js';
import { Clock } from '../../../support/clock.js';
import { StoreError, type Claim } from '../../store.js';
import { renewalOf } from '../kinds/formats.js';
import { readRenewal } from '../replies.js';
import {
  errorReplyOf,
  hangUp,
  isCluster,
  mastersOf,
  withoutArguments,
  type Client,
} from './client.js';
import { SideConnections } from './own-connections.js';

const LONGEST_PAUSE_MS = 1000;
const FAILED = 'Redis could not confirm the lock on its replicas';
const NEEDS_WAIT = `${FAILED}. minReplicas needs its WAIT command`;

/** Confirms `minReplicas`. WAIT blocks its connection, so it never runs on the application's. */
export class Replicas {
  readonly #client: Client;
  readonly #timeoutMs: number;
  readonly #connections: SideConnections;
  /** A connection's last WAIT. Until it has started, it also covers whatever else is written. */
  readonly #waits = new WeakMap<Redis, { reply: Promise<unknown>; hasStarted: boolean }>();

  constructor(client: Client, timeoutMs: number) {
    this.#client = client;
    this.#timeoutMs = timeoutMs;
    this.#connections = new SideConnections({ connectTimeout: timeoutMs }, LONGEST_PAUSE_MS);
  }

  /**
   * Rejects unless enough replicas have a claim that was granted over `socket`. Redis has just
   * answered, so no failure here is 'unreachable', which would let a handler run unlocked.
   */
  async confirm(claim: Claim, socket: unknown, spentMs: number): Promise<void> {
    const leftMs = Math.max(this.#timeoutMs - spentMs, this.#timeoutMs / 10);
    const isConfirmed = await new Promise<boolean>((resolve, reject) => {
      const late = Clock.countDown(leftMs, () => resolve(false));
      detached(() => this.#replicate(claim, socket))
        .then(resolve, (error) => reject(failureOf(error)))
        .finally(() => late.stop());
    });
    const shortfall = `Fewer than ${claim.minReplicas} replicas confirmed the lock in time`;
    if (!isConfirmed) throw new StoreError('refused', shortfall);
  }

  close(): void {
    this.#connections.close();
  }

  async #replicate(claim: Claim, socket: unknown): Promise<boolean> {
    const client = this.#client;
    const master = mastersOf(client).find(({ stream }) => !isCluster(client) || stream === socket);
    const connection = master && this.#connections.to(master, `${claim.minReplicas} replicas`);
    if (!connection) throw new Error('The connection to the master that granted it is gone');
    // WAIT covers its own connection's writes only. The longer lease makes this renewal one, and
    // it also shows that this server has the lock, should there have been a failover meanwhile.
    const { script, keys, args } = renewalOf(claim, claim.leaseMs + 1);
    const renewal = connection.eval(script.source, keys.length, ...keys, ...args);
    const [reply, replicas] = await Promise.all([renewal, this.#wait(connection, claim)]);
    return readRenewal(reply) && Number(replicas) >= claim.minReplicas;
  }

  #wait(connection: Redis, { minReplicas }: Claim): Promise<unknown> {
    const last = this.#waits.get(connection);
    if (last && !last.hasStarted) return last.reply;
    const start = (): Promise<unknown> => {
      next.hasStarted = true;
      const silence = Clock.countDown(this.#timeoutMs, () => hangUp(connection));
      // Half, so that a claim that has just missed one WAIT still has time for its own.
      const reply = connection.wait(minReplicas, Math.ceil(this.#timeoutMs / 2));
      // After a failover this server answers with errors; a new connection finds the new master.
      reply.catch(() => hangUp(connection));
      return reply.finally(() => silence.stop());
    };
    const next = { reply: Promise.resolve(last?.reply).then(start, start), hasStarted: false };
    this.#waits.set(connection, next);
    return next.reply;
  }
}

/** A proxy that lacks WAIT closes the connection, where a server names the command. */
function failureOf(error: unknown): StoreError {
  const reply = errorReplyOf(error);
  const message = !reply || /\bwait\b/i.test(reply) ? NEEDS_WAIT : FAILED;
  return new StoreError('refused', message, withoutArguments(error), !reply);
}
