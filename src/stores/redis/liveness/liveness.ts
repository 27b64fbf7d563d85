import type { Claim } from '../../store.js';
import type { Connection } from '../ioredis/connection.js';
import type { Messages } from '../script.js';
import { DeadHolders } from './dead-holders.js';
import { Heartbeat } from './heartbeat.js';

/** A busy machine can keep Redis from answering for a good part of any shorter period. */
const LEAST_PERIOD_MS = 900;

export interface LivenessOptions {
  /** A process is dead once it has given no sign of life for this long. */
  readonly periodMs: number;
  readonly onRemoved: (claim: Claim, owner: string) => void;
}

/** Makes a dead process lose its locks: it shows that this one lives, and judges the others. */
export class Liveness {
  readonly periodMs: number;
  readonly deadHolders: DeadHolders;
  readonly #connection: Connection;
  /** An earlier id keeps its heartbeat for as long as it has leases. */
  readonly #heartbeats = new Map<string, Heartbeat>();
  #current: Heartbeat | undefined;

  constructor(connection: Connection, messages: Messages, options: LivenessOptions) {
    const periodMs = (this.periodMs = Math.max(options.periodMs, LEAST_PERIOD_MS));
    const isOwn = (id: string): boolean => this.#heartbeats.has(id);
    this.deadHolders = new DeadHolders(connection, { ...options, periodMs, messages, isOwn });
    this.#connection = connection;
    connection.onOutageEnded = (lastedMs) => this.deadHolders.outageEnded(lastedMs);
  }

  /** The heartbeat whose id a new claim gets. */
  heartbeatForClaim(): Heartbeat {
    if (this.#current?.isCurrent) return this.#current.use();
    const heartbeat: Heartbeat = new Heartbeat(this.#connection, this.periodMs, () =>
      this.#heartbeats.delete(heartbeat.id),
    );
    this.#heartbeats.set(heartbeat.id, heartbeat);
    return (this.#current = heartbeat).use();
  }

  /** `isClean` says that no release has been left undone. */
  close(isClean: boolean): void {
    for (const heartbeat of this.#heartbeats.values()) heartbeat.stop(isClean);
  }
}
