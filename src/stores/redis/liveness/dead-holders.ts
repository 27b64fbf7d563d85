import { detached } from '../../../support/async-context.js';
import { later, realNow } from '../../../support/real-time.js';
import type { Claim, StoreError } from '../../store.js';
import type { Connection } from '../ioredis/connection.js';
import { MANY } from '../kinds/refusal.js';
import { readProcessIds, readRemoved, readVerdict } from '../replies.js';
import type { Messages } from '../script.js';
import { listProcesses, removeProcess } from './removal.js';
import { judge, signOf } from './sign-of-life.js';

/** A process that is paused, or of which nothing is known, is judged this often at most. */
const REJUDGE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
/** A key is searched for dead holders this often at most. */
const SEARCH_MS = 500;

export interface DeadHolderOptions {
  readonly periodMs: number;
  readonly messages: Messages;
  readonly isOwn: (processId: string) => boolean;
  readonly onRemoved: (claim: Claim, owner: string) => void;
}

/**
 * Removes the holders of dead processes from keys that were refused. A process that is not dead is
 * left alone until it could be, so the checks grow with the processes and not with the refusals.
 */
export class DeadHolders {
  readonly #connection: Connection;
  readonly #options: DeadHolderOptions;
  readonly #verdicts = new Map<string, Promise<boolean>>();
  readonly #searches = new Map<string, Promise<boolean>>();
  /** Until which `realNow()` a process is not judged, and a key not searched. */
  readonly #spared = new Map<string, number>();
  readonly #searched = new Map<string, number>();
  #trustsAllUntil = 0;

  constructor(connection: Connection, options: DeadHolderOptions) {
    this.#connection = connection;
    this.#options = options;
  }

  /** An outage may have cut off every process, and the first one back must wait for the others. */
  outageEnded(lastedMs: number): void {
    const { periodMs } = this.#options;
    if (lastedMs >= periodMs / 2) this.#trustsAllUntil = realNow() + periodMs / 2;
  }

  /** How long until a search of the key can find anything. `holders` are from its refusal. */
  dueInMs(key: string, holders: string[]): number {
    const dueAt = Math.min(...holders.map((id) => this.#dueAt(id)));
    return Math.max(dueAt, this.#searched.get(key) ?? 0, this.#trustsAllUntil) - realNow();
  }

  /** Resolves with whether the key is worth asking for again. It never rejects. */
  search(claim: Claim, holders: string[]): Promise<boolean> {
    return shared(this.#searches, claim.key, () =>
      this.#search(claim, holders).catch(
        () => (pause(this.#searched, claim.key, SEARCH_MS), false),
      ),
    );
  }

  #dueAt(processId: string): number {
    return this.#options.isOwn(processId) ? Infinity : (this.#spared.get(processId) ?? 0);
  }

  async #search(claim: Claim, holders: string[]): Promise<boolean> {
    const keys = [claim.key];
    const isCrowd = holders[0] === MANY;
    const all = isCrowd
      ? await this.#connection.runOptional(
          { script: listProcesses, keys, args: [] },
          readProcessIds,
        )
      : holders;
    const due = all.filter((id) => this.#dueAt(id) <= realNow());
    const wasDead = await Promise.all(due.map((id) => this.#removeIfDead(claim, id)));
    if (isCrowd || wasDead.includes(true)) pause(this.#searched, claim.key, SEARCH_MS);
    return wasDead.includes(true);
  }

  async #removeIfDead(claim: Claim, processId: string): Promise<boolean> {
    if (!(await shared(this.#verdicts, processId, () => this.#isDead(processId)))) return false;
    const run = {
      script: removeProcess,
      keys: [claim.key],
      args: [processId, this.#options.messages],
    };
    for (const owner of await this.#connection.runOptional(run, readRemoved)) {
      this.#options.onRemoved(claim, owner);
    }
    return true;
  }

  /** Death is never remembered, because a process that was only cut off may be back. */
  async #isDead(processId: string): Promise<boolean> {
    let spareMs: number;
    try {
      const run = { script: judge, keys: [signOf(processId)], args: [] };
      const { state, leftMs } = await this.#connection.runOptional(run, readVerdict);
      if (state === 'dead') return realNow() >= this.#trustsAllUntil;
      spareMs = Math.min(leftMs || REJUDGE_MS, LONGEST_PAUSE_MS);
    } catch (error) {
      spareMs = (error as StoreError).isTransient ? REJUDGE_MS : LONGEST_PAUSE_MS;
    }
    pause(this.#spared, processId, spareMs);
    return false;
  }
}

/** Callers that come while the work for `name` is on its way get that same promise. */
function shared<Result>(
  running: Map<string, Promise<Result>>,
  name: string,
  work: () => Promise<Result>,
): Promise<Result> {
  const promise = running.get(name) ?? detached(work).finally(() => running.delete(name));
  running.set(name, promise);
  return promise;
}

function pause(ends: Map<string, number>, name: string, ms: number): void {
  const endsAt = realNow() + ms;
  ends.set(name, endsAt);
  later(ms, () => ends.get(name) === endsAt && ends.delete(name));
}
