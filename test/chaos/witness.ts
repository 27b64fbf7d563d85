// The two sides of a process's death, inside an application process. death.ts directs them.
import { setTimeout as pause } from 'node:timers/promises';
import { isLockError, type Lock } from '../../src/index.js';
import { gate } from '../support/wait.js';
import { now, type Kind } from './history.js';
import { LOOK_MS, type Holder } from './holder.js';
import { LONG_LEASE_MS, optionsOf, type Order } from './workload.js';

export const WITNESS_KINDS: Kind[] = ['plain', 'fenced', 'read', 'write', 'permits'];

function orderFor(prefix: string, keyKind: Kind, kind: Kind, waitMs: number): Order {
  const terms = { permits: 1, cooldownMs: 0, leaseMs: LONG_LEASE_MS, holdMs: 0 };
  return { ...terms, use: kind, kind, keys: [`${prefix}:${keyKind}`], waitMs };
}

/** Keeps a lock of each kind, or tries to take those that another process keeps. */
export class Witness {
  #dismissal = gate();
  #isNeeded = true;
  readonly #tasks: Promise<unknown>[] = [];

  constructor(readonly holder: Holder) {}

  /** These holds count until they are given up, whatever their signal says: a pause is no excuse. */
  keep(prefix: string) {
    this.#isNeeded = true;
    for (const kind of WITNESS_KINDS) {
      const order = orderFor(prefix, kind, kind, 0);
      this.#take(order, async (lock, askedAt) => {
        const hold = this.holder.begin(lock, order, askedAt);
        hold.until = hold.from;
        await this.#dismissal.opened;
        hold.until = now();
        this.holder.end(hold);
      });
    }
  }

  rival(prefix: string, waitMs: number) {
    this.#isNeeded = true;
    for (const kind of WITNESS_KINDS) {
      const order = orderFor(prefix, kind, kind === 'read' ? 'write' : kind, waitMs);
      this.#take(order, (lock, askedAt) => this.holder.work(lock, order, askedAt));
    }
  }

  async dismiss() {
    this.#isNeeded = false;
    this.#dismissal.open();
    this.#dismissal = gate();
    await Promise.all(this.#tasks.splice(0));
  }

  /** Tries until it has had the lock once. */
  #take(order: Order, work: (lock: Lock, askedAt: number) => Promise<void>) {
    const attempt = async (): Promise<void> => {
      const askedAt = now();
      try {
        const workIfNeeded = (lock: Lock) => this.#isNeeded && work(lock, askedAt);
        await this.holder.locker.withLock(order.keys, workIfNeeded, optionsOf(order));
      } catch (error) {
        if (!isLockError(error)) throw error;
        if (this.#isNeeded) await pause(4 * LOOK_MS).then(attempt);
      }
    };
    this.#tasks.push(attempt());
  }
}
