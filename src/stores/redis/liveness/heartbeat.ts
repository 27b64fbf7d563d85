import { detached } from '../../../support/async-context.js';
import { later, realNow, stopTimer } from '../../../support/real-time.js';
import { Roster } from '../../../support/roster.js';
import { StoreError, type Lifeline, type TiedLease } from '../../store.js';
import type { Connection } from '../ioredis/connection.js';
import { StandingSubscription } from '../ioredis/standing-subscription.js';
import { readBeat } from '../replies.js';
import { Deadline } from './deadline.js';
import { beat, newProcessId, signOf } from './sign-of-life.js';

const BEATS_PER_PERIOD = 4;
const RETRIES_PER_PERIOD = 30;
const RESUBSCRIBE_MS = 50;
/** Where a proxy or an ACL allows no sign of life, the pause between tries grows to this. */
const LONGEST_PAUSE_MS = 60_000;
const FIRST_PAUSE_MS = 250;
/** The key outlives the leases that the last beat saw, and this covers those granted since. */
const LEAST_TTL_MS = 3_600_000;
/** It ends after this long without a lease, so that a forgotten locker keeps nothing open. */
const IDLE_MS = 600_000;

/** Keeps up the sign of life of one process id, from its first grant until its last lease ends. */
export class Heartbeat implements Lifeline {
  readonly id = newProcessId();
  /** Whether a new claim may use the id. */
  isCurrent = true;
  /** True while a grant should wait for the first beat. */
  isStarting = true;
  isWorking = false;
  /** Whether others may have taken it for dead, or may still. It stays so. */
  isSuspect = false;
  readonly #name = signOf(this.id);
  readonly #connection: Connection;
  readonly #periodMs: number;
  readonly #onEnd: () => void;
  readonly #subscription: StandingSubscription;
  readonly #deadline: Deadline;
  readonly #leases = new Roster<TiedLease>();
  #state: 'beating' | 'stopped' | 'ended' = 'beating';
  #beating: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #pauseMs = 0;
  #isUsed = false;
  #usedAt = 0;
  #needsCheck = false;

  constructor(connection: Connection, periodMs: number, onEnd: () => void) {
    this.#connection = connection;
    this.#periodMs = periodMs;
    this.#onEnd = onEnd;
    this.#subscription = new StandingSubscription(connection, this.#name, () => {
      this.#deadline.check();
      if (this.#state === 'beating') this.#schedule(RESUBSCRIBE_MS);
    });
    this.#deadline = new Deadline(periodMs, () => this.#subscription.isOpen, this.#suspect);
  }

  /** True after a stall of the process, until a beat tells whether its subscription has lasted. */
  get isOverdue(): boolean {
    return this.#deadline.hasPassed;
  }

  /** Resolves when it is no longer overdue, or a beat has failed. It never rejects. */
  async catchUp(): Promise<void> {
    await this.beatNow();
    // That beat may have left before the stall.
    if (this.isOverdue) await this.beatNow();
  }

  /** Call for each claim that gets the id. It reads no clock, as it is on every lock's path. */
  use(): this {
    this.#isUsed = true;
    return this;
  }

  add(lease: TiedLease): void {
    this.#leases.add(lease);
    if (this.isSuspect) lease.suspect?.();
  }

  remove(lease: TiedLease): void {
    this.#leases.delete(lease);
    if (!this.isCurrent && this.#leases.size === 0) this.#end();
  }

  /** Joins the beat that is on its way, or sends one. It never rejects. */
  beatNow(): Promise<void> {
    if (this.#state !== 'beating') return Promise.resolve();
    return (this.#beating ??= detached(() => this.#beat()));
  }

  /**
   * Sends no more beats. The subscription stays while there are leases, so their keys are kept as
   * long as the process lives. `isClean` says that no release has been left undone.
   */
  stop(isClean: boolean): void {
    const deletesKey = isClean && this.#leases.size === 0 && this.#deadline.isSet;
    if (deletesKey) this.#write([]).catch(() => {});
    this.isCurrent = false;
    this.#state = 'stopped';
    this.#deadline.clear();
    this.#tick();
  }

  async #beat(): Promise<void> {
    let pauseMs = this.#periodMs / BEATS_PER_PERIOD;
    const startedAt = realNow();
    try {
      if (!(await this.#isHeard())) {
        await this.#subscription.replace();
        if (!(await this.#isHeard())) throw new Error('Redis does not show the subscription');
      }
      // A load balancer closes a connection that carries nothing.
      this.#subscription.ping();
      this.isStarting = false;
      this.#pauseMs = 0;
      pauseMs = this.#subscription.isOpen ? pauseMs - (realNow() - startedAt) : RESUBSCRIBE_MS;
    } catch (error) {
      pauseMs = this.#pauseAfter(error);
    }
    this.#beating = undefined;
    if (this.#state === 'beating') this.#schedule(pauseMs);
  }

  async #isHeard(): Promise<boolean> {
    if (this.#state !== 'beating') throw new Error('The heartbeat has stopped');
    const sentAt = realNow();
    // The beat may run even if its reply is lost.
    if (this.#subscription.isOpen && !this.#deadline.isSet) this.#deadline.set(sentAt);
    const leases = this.#leases.snapshot();
    const ttl = leases.reduce((most, each) => Math.max(most, each.remainingMs), LEAST_TTL_MS);
    const reply = await this.#write([this.#periodMs, ttl + this.#periodMs]);
    if (this.#state !== 'beating') return true;
    this.isWorking = reply === 'heard';
    if (this.isWorking) {
      this.#deadline.set(sentAt);
      if (this.#needsCheck) for (const lease of this.#leases.snapshot()) lease.check?.();
      this.#needsCheck = false;
      return true;
    }
    // The key is gone, and without it nobody is taken for dead.
    this.#deadline.clear();
    if (reply === 'overdue') this.#suspect();
    return false;
  }

  #write(times: number[]): Promise<ReturnType<typeof readBeat>> {
    const args = times.map((ms) => `${Math.ceil(ms)}`);
    return this.#connection.runOptional({ script: beat, keys: [this.#name], args }, readBeat);
  }

  #pauseAfter(error: unknown): number {
    const mayPass = error instanceof StoreError && error.isTransient;
    if (!mayPass) this.isStarting = this.isWorking = false;
    if (mayPass || this.#deadline.isSet) return this.#periodMs / RETRIES_PER_PERIOD;
    return (this.#pauseMs = 4 * this.#pauseMs || FIRST_PAUSE_MS);
  }

  #schedule(pauseMs: number): void {
    this.#pauseMs = Math.min(this.#pauseMs, LONGEST_PAUSE_MS);
    stopTimer(this.#timer);
    this.#timer = later(Math.min(Math.max(pauseMs, 0), LONGEST_PAUSE_MS), () => this.#tick());
  }

  #tick(): void {
    for (const lease of this.#leases.snapshot()) if (lease.remainingMs <= 0) lease.untie();
    if (this.#isUsed || this.#leases.size > 0) this.#usedAt = realNow();
    this.#isUsed = false;
    const isIdle = realNow() - this.#usedAt > IDLE_MS;
    if (isIdle || (!this.isCurrent && this.#leases.size === 0)) this.#end();
    else if (this.#state === 'stopped') this.#schedule(LONGEST_PAUSE_MS);
    else void this.beatNow();
  }

  /** A verdict of death may be on its way from now on, so no new claim gets this id. */
  readonly #suspect = (): void => {
    this.isCurrent = false;
    this.isSuspect = this.#needsCheck = true;
    for (const lease of this.#leases.snapshot()) lease.suspect?.();
  };

  #end(): void {
    this.isCurrent = false;
    // A grant may still be on its way. That of a closed locker is given back in any case.
    this.isSuspect ||= this.#state === 'beating';
    this.#state = 'ended';
    this.#timer = stopTimer(this.#timer);
    this.#deadline.clear();
    this.#subscription.close();
    this.#onEnd();
  }
}
