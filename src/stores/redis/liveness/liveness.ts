import { Clock } from '../../../support/clock.js';
import { realNow } from '../../../support/real-time.js';
import type { Claim, Grant, Outcome, Refusal } from '../../store.js';
import type { Connection } from '../ioredis/connection.js';
import type { Messages } from '../script.js';
import { DeadHolders } from './dead-holders.js';
import { Heartbeat } from './heartbeat.js';

export interface LivenessOptions {
  /** A process is dead once it has given no sign of life for this long. */
  readonly periodMs: number;
  readonly onRemoved: (claim: Claim, owner: string) => void;
}

/** Makes a dead process lose its locks: it shows that this one lives, and judges the others. */
export class Liveness {
  readonly #connection: Connection;
  readonly #periodMs: number;
  readonly #deadHolders: DeadHolders;
  /** An earlier id keeps its heartbeat for as long as it has leases. */
  readonly #heartbeats = new Map<string, Heartbeat>();
  #current: Heartbeat | undefined;

  constructor(connection: Connection, messages: Messages, options: LivenessOptions) {
    this.#connection = connection;
    this.#periodMs = options.periodMs;
    const isOwn = (id: string): boolean => this.#heartbeats.has(id);
    this.#deadHolders = new DeadHolders(connection, { ...options, messages, isOwn });
    connection.onOutageEnded = (lastedMs) => this.#deadHolders.outageEnded(lastedMs);
  }

  /** The heartbeat whose id a new claim gets. */
  heartbeatForClaim(): Heartbeat {
    if (this.#current?.isCurrent) return this.#current.use();
    const heartbeat: Heartbeat = new Heartbeat(this.#connection, this.#periodMs, () =>
      this.#heartbeats.delete(heartbeat.id),
    );
    this.#heartbeats.set(heartbeat.id, heartbeat);
    return (this.#current = heartbeat).use();
  }

  /**
   * The first grants wait for the first beat. Otherwise a process that its first request crashes
   * would leave that key for the whole lease. A short lease ends as soon by itself.
   */
  afterGrant(grant: Grant, heartbeat: Heartbeat, startedAt: number): Grant | Promise<Grant> {
    if (!heartbeat.isStarting) return grant;
    const beat = heartbeat.beatNow();
    if (grant.claim.leaseMs <= this.#periodMs) return grant;
    return this.#briefly(beat, startedAt, 1 / 4).then(() => {
      // Once only, as the keys of one call share a timeout.
      heartbeat.isStarting = false;
      return grant;
    });
  }

  /** Asks again if dead holders were in the way, or else tells a waiter when they may be. */
  afterRefusal(
    refusal: Refusal,
    claim: Claim,
    holders: string[],
    startedAt: number,
    askAgain: ((spentMs: number) => Promise<Outcome>) | undefined,
  ): Outcome | Promise<Outcome> {
    const refuse = (): Refusal => {
      const dueInMs = this.#deadHolders.dueInMs(claim.key, holders);
      if (dueInMs <= 0) return refusal;
      return { ...refusal, freeAt: Math.min(refusal.freeAt, performance.now() + dueInMs) };
    };
    if (!askAgain || this.#deadHolders.dueInMs(claim.key, holders) > 0) return refuse();
    return this.#briefly(this.#deadHolders.search(claim, holders), startedAt, 1 / 2).then(
      (hasFreed) => {
        // Any time beyond half of the timeout was a stall of the event loop, which does not count.
        const spentMs = Math.min(realNow() - startedAt, this.#connection.timeoutMs / 2);
        return hasFreed ? askAgain(spentMs) : refuse();
      },
    );
  }

  /** `isClean` says that no release has been left undone. */
  close(isClean: boolean): void {
    for (const heartbeat of this.#heartbeats.values()) heartbeat.stop(isClean);
  }

  /** Waits until this share of the call's timeout is spent, at most. The work itself goes on. */
  #briefly<Result>(
    work: Promise<Result>,
    startedAt: number,
    share: number,
  ): Promise<Result | undefined> {
    const leftMs = startedAt + this.#connection.timeoutMs * share - realNow();
    if (leftMs <= 0) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const late = Clock.countDown(leftMs, () => resolve(undefined));
      void work.then(resolve).finally(() => late.stop());
    });
  }
}
