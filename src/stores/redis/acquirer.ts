import { Clock } from '../../support/clock.js';
import { realNow } from '../../support/real-time.js';
import { withUuid } from '../owner.js';
import type { Claim, Grant, Outcome, Refusal } from '../store.js';
import { EvictionCheck } from './eviction.js';
import type { Connection } from './ioredis/connection.js';
import { Replicas } from './ioredis/replicas.js';
import { FORMATS } from './kinds/formats.js';
import type { Heartbeat } from './liveness/heartbeat.js';
import type { Liveness } from './liveness/liveness.js';
import { Release } from './release.js';
import type { Releaser } from './releaser.js';
import { readHolders, readOutcome } from './replies.js';
import { keysOf } from './script.js';

/** The shares of its timeout that a call may wait for the first beat, and for a dead holder's removal. */
const BEAT_SHARE = 1 / 4;
const REMOVAL_SHARE = 1 / 2;

/** One command that asks for a claim. */
interface Attempt {
  readonly claim: Claim;
  readonly heartbeat: Heartbeat | undefined;
  /** The `realNow()` of the call. Its attempts share one timeout. */
  readonly startedAt: number;
  readonly isLast: boolean;
}

/** Asks Redis for claims, under this process's sign of life and past the holders of dead ones. */
export class Acquirer {
  readonly #connection: Connection;
  readonly #releaser: Releaser;
  readonly #liveness: Liveness;
  readonly #replicas: Replicas;
  readonly #eviction: EvictionCheck;

  constructor(connection: Connection, releaser: Releaser, liveness: Liveness) {
    this.#connection = connection;
    this.#releaser = releaser;
    this.#liveness = liveness;
    this.#replicas = new Replicas(connection.client, connection.timeoutMs);
    this.#eviction = new EvictionCheck(connection);
  }

  acquire(claim: Claim): Promise<Outcome> {
    const startedAt = realNow();
    const heartbeat = claim.longLeaseMs ? this.#liveness.heartbeatForClaim() : undefined;
    if (!heartbeat?.isStarting) return this.#send(this.#attemptFor(claim, startedAt), 0);
    // The first beat decides which lease to ask for.
    return this.#firstBeat(heartbeat, startedAt).then(() =>
      this.#sendLate(this.#attemptFor(claim, startedAt)),
    );
  }

  close(): void {
    this.#replicas.close();
  }

  #attemptFor(claim: Claim, startedAt: number, isLast = false): Attempt {
    if (claim.outlivesProcess) return { claim, heartbeat: undefined, startedAt, isLast };
    const heartbeat = this.#liveness.heartbeatForClaim();
    const owner = withUuid(claim.owner, heartbeat.id);
    const leaseMs = (heartbeat.isWorking && claim.longLeaseMs) || claim.leaseMs;
    return { claim: { ...claim, owner, leaseMs }, heartbeat, startedAt, isLast };
  }

  #send(attempt: Attempt, spentMs: number): Promise<Outcome> {
    const { claim, heartbeat } = attempt;
    const { acquire: script, ownerSuffix, conditions } = FORMATS[claim.kind];
    const args = [claim.owner + ownerSuffix, String(claim.leaseMs)];
    if (conditions) args.push(...conditions(claim));
    return this.#connection.run<Outcome>({
      script,
      keys: keysOf(script, claim),
      args,
      spentMs,
      inOutage: claim.waits ? 'wait' : 'fail',
      // A release that had to load its script would be overtaken by the next acquire of its key.
      loadFirst: () => Release.ofNothing(claim).toRun('none'),
      read: (reply, { sentAt, socket }) => {
        const outcome = readOutcome(reply, claim, sentAt!, heartbeat);
        this.#eviction.checkOnce(claim.key);
        if (outcome.granted) return this.#granted(attempt, outcome, socket);
        return this.#refused(attempt, outcome, readHolders(reply));
      },
      onFailure: (error, delivery) => this.#releaser.undo(claim, error, delivery),
    });
  }

  #sendLate(attempt: Attempt): Promise<Outcome> {
    // It keeps half of the timeout at least, because more may have gone in a stall of the event loop.
    const mostMs = this.#connection.timeoutMs * REMOVAL_SHARE;
    return this.#send(attempt, Math.min(realNow() - attempt.startedAt, mostMs));
  }

  /** A process that wakes from a stall may read a grant before it learns that it looked dead. */
  #granted(attempt: Attempt, grant: Grant, socket: unknown): Outcome | Promise<Outcome> {
    if (!attempt.heartbeat?.isOverdue) return this.#accept(attempt, grant, socket);
    return this.#briefly(attempt.heartbeat.catchUp(), realNow(), BEAT_SHARE).then(() =>
      this.#accept(attempt, grant, socket),
    );
  }

  #accept(attempt: Attempt, grant: Grant, socket: unknown): Outcome | Promise<Outcome> {
    const { claim, heartbeat, startedAt } = attempt;
    if (heartbeat?.isSuspect) {
      // The id has fallen under suspicion meanwhile, so the key could be taken from under it.
      this.#releaser.abandon(claim);
      return this.#sendLate(this.#attemptFor(claim, startedAt, true));
    }
    const ready = heartbeat?.isStarting ? this.#afterFirstBeat(grant, heartbeat, startedAt) : grant;
    if (claim.minReplicas === 0) return ready;
    const confirmed = this.#replicas.confirm(claim, socket, realNow() - startedAt);
    confirmed.catch(() => this.#releaser.abandon(claim));
    return confirmed.then(() => ready);
  }

  /**
   * A process that its first request crashes would otherwise leave that key for the whole lease. A
   * short lease ends as soon by itself, and the wait could use it up.
   */
  #afterFirstBeat(grant: Grant, heartbeat: Heartbeat, startedAt: number): Grant | Promise<Grant> {
    const shortMs = this.#liveness.periodMs + this.#connection.timeoutMs;
    if (grant.claim.leaseMs > shortMs)
      return this.#firstBeat(heartbeat, startedAt).then(() => grant);
    void heartbeat.beatNow();
    return grant;
  }

  async #firstBeat(heartbeat: Heartbeat, startedAt: number): Promise<void> {
    await this.#briefly(heartbeat.beatNow(), startedAt, BEAT_SHARE);
    // Once only, as the keys of one call share a timeout.
    heartbeat.isStarting = false;
  }

  /** Asks again if dead holders were in the way, or else tells a waiter when they may be. */
  #refused(attempt: Attempt, refusal: Refusal, holders: string[]): Outcome | Promise<Outcome> {
    if (holders.length === 0) return refusal;
    const { claim, startedAt, isLast } = attempt;
    const { deadHolders } = this.#liveness;
    const refuse = (): Refusal => {
      const dueInMs = deadHolders.dueInMs(claim.key, holders);
      if (dueInMs <= 0) return refusal;
      return { ...refusal, freeAt: Math.min(refusal.freeAt, performance.now() + dueInMs) };
    };
    if (isLast || deadHolders.dueInMs(claim.key, holders) > 0) return refuse();
    return this.#briefly(deadHolders.search(claim, holders), startedAt, REMOVAL_SHARE).then(
      (hasFreed) => (hasFreed ? this.#sendLate({ ...attempt, isLast: true }) : refuse()),
    );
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
