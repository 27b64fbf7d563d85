import { detached } from '../../support/async-context.js';
import type { Claim, LockInfo, Outcome, ReleaseOptions, Released } from '../store.js';
import type { Store, StoreError } from '../store.js';
import { isUncertain } from './error-replies.js';
import { forceUnlock, inspect } from './inspection.js';
import { ignore } from './ioredis/client.js';
import { Connection, type Call } from './ioredis/connection.js';
import { Replicas } from './ioredis/replicas.js';
import type { Delivery } from './ioredis/sender.js';
import { Subscriber } from './ioredis/subscriber.js';
import { drawToken } from './kinds/fenced.js';
import { FORMATS, renewalOf } from './kinds/formats.js';
import { Orphans, type Orphan } from './orphans.js';
import { readListeners, readLockInfo, readOutcome, readRenewal, readToken } from './replies.js';
import { keysOf, tagged, wake, type Messages, type Script } from './script.js';

const LONGEST_RETRY_MS = 3_600_000;

/** Locks in Redis, in Redisson's format. */
export class RedisStore implements Store {
  readonly keyPrefix: string;
  readonly #connection: Connection;
  readonly #messages: Messages;
  readonly #subscriber: Subscriber;
  readonly #replicas: Replicas;
  readonly #orphans = new Orphans((orphan) => {
    const call = this.#releasing(orphan, this.#messages);
    return this.#connection.run({ ...call, inOutage: 'wait', inBackground: true });
  });

  /** `redis` is an ioredis client, which stays open, or a URL or options for one of our own. */
  constructor(redis: object | string, timeoutMs: number) {
    const connection = (this.#connection = detached(() => new Connection(redis, timeoutMs)));
    this.keyPrefix = connection.keyPrefix;
    this.#messages = connection.client.isCluster ? 'both' : 'classic';
    this.#subscriber = new Subscriber(connection.client, timeoutMs);
    this.#replicas = new Replicas(connection.client, timeoutMs);
  }

  acquire(claim: Claim): Promise<Outcome> {
    const { acquire: script, ownerSuffix, conditions } = FORMATS[claim.kind];
    const args = [claim.owner + ownerSuffix, String(claim.leaseMs)];
    if (conditions) args.push(...conditions(claim));
    const startedAt = performance.now();
    return this.#connection.run({
      script,
      keys: keysOf(script, claim),
      args,
      inOutage: claim.waits ? 'wait' : 'fail',
      // A release that had to load its script would be overtaken by the next acquire of its key.
      loadFirst: () => this.#releasing({ claim, giveUpAt: 0 }, 'none'),
      read: (reply, { sentAt, socket }) => {
        const outcome = readOutcome(reply, claim, sentAt!);
        if (!outcome.granted || claim.minReplicas === 0) return outcome;
        const confirmed = this.#replicas.confirm(claim, socket, performance.now() - startedAt);
        confirmed.catch(() => this.#abandon(claim));
        return confirmed.then(() => outcome);
      },
      onFailure: (error, delivery) => this.#undo(claim, error, delivery),
    });
  }

  renew(claim: Claim, leaseMs: number): Promise<number | null> {
    const read = (reply: unknown, { sentAt }: Delivery): number | null =>
      readRenewal(reply) ? sentAt! : null;
    return this.#connection.run({ ...renewalOf(claim, leaseMs), inOutage: 'wait', read });
  }

  release(claim: Claim, options: ReleaseOptions): Promise<Released> {
    return this.#release(toOrphan(claim, options), this.#messages);
  }

  handOff(from: Claim, options: ReleaseOptions, to: Claim): [Promise<Released>, Promise<Outcome>] {
    // One write keeps the waiter's turn: between two, another process could take the free key.
    this.#connection.sender.gather();
    const released = this.#release(toOrphan(from, options), 'none');
    const acquired = this.acquire(to);
    this.flush();
    // If the waiter does not get the key, the release may have let somebody else in.
    const wakeOthers = (): void => {
      const args = [channelOf(from), this.#messages, FORMATS[from.kind].channel.message];
      this.#run(wake, [from.key], args, ignore).catch(ignore);
    };
    acquired.then(({ granted }) => granted || wakeOthers(), wakeOthers);
    return [released, acquired];
  }

  drawToken(claim: Claim): Promise<number | null> {
    return this.#run(drawToken, keysOf(drawToken, claim), [claim.owner], readToken);
  }

  watch(claim: Claim, wake: () => void): () => void {
    return this.#subscriber.watch(channelOf(claim), wake);
  }

  flush(): void {
    this.#connection.sender.flush();
  }

  inspect(key: string): Promise<LockInfo | null> {
    return this.#run(inspect, [key], [], readLockInfo);
  }

  async forceUnlock(key: string): Promise<boolean> {
    const found = await this.inspect(key);
    if (!found || found.kind === 'foreign') return false;
    const seen = found.record ? ['record'] : found.holders.map(({ owner }) => owner);
    const args = [` ${seen.join(' ')} `, this.#messages];
    const read = (reply: unknown, { writes }: Delivery): boolean =>
      readListeners(reply) !== null || writes > 1;
    return await this.#run(forceUnlock, [key], args, read);
  }

  async close(deadline: number): Promise<void> {
    this.#subscriber.close();
    this.#replicas.close();
    detached(() => this.#orphans.close());
    await this.#connection.close(deadline - performance.now());
  }

  #run<T>(script: Script, keys: string[], args: string[], read: Call<T>['read']): Promise<T> {
    return this.#connection.run({ script, keys, args, inOutage: 'fail', read });
  }

  /** Undoes an acquire that failed, in case it ran or still will. */
  #undo(claim: Claim, error: StoreError, { sentAt, writes, reply }: Delivery): void {
    if (sentAt === undefined) return;
    // Redis has answered the only run. One release mends a script that stopped halfway.
    if (writes <= 1 && !isUncertain(error)) return this.#abandon(claim, 0);
    this.#abandon(claim);
    // A Cluster redirect or a reconnect can run the acquire after that release.
    reply?.then(() => this.#abandon(claim), ignore);
  }

  #abandon(claim: Claim, retryMs = claim.leaseMs + retryBeyondLease(claim.unknownMs)): void {
    this.#release({ claim, giveUpAt: performance.now() + retryMs }, this.#messages).catch(ignore);
  }

  #release(orphan: Orphan, messages: Messages): Promise<Released> {
    this.#orphans.notice(orphan);
    return this.#connection.run(this.#releasing(orphan, messages, () => this.#orphans.add(orphan)));
  }

  #releasing(orphan: Orphan, messages: Messages, onFailure?: () => void): Call<Released> {
    const { claim, coolsUntil, record, leavesUnknown } = orphan;
    const { release: script, ownerSuffix } = FORMATS[claim.kind];
    const args = [claim.owner + ownerSuffix, messages];
    if (record) {
      const { retentionMs, status, size, data } = record;
      args.push(`${Math.ceil(retentionMs)}`, claim.fingerprint ?? '', `${status}`, `${size}`, data);
    } else if (leavesUnknown) {
      args.push(`${Math.ceil(claim.unknownMs!)}`, claim.fingerprint ?? '');
    } else if (coolsUntil) {
      const cooldownMs = Math.ceil(coolsUntil - performance.now());
      if (cooldownMs > 0) args.push(String(cooldownMs));
    }
    const read = (reply: unknown, { writes }: Delivery): Released => {
      const listeners = readListeners(reply);
      // A release that was sent twice finds its own first run's work.
      if (listeners === null) return writes > 1 ? 'released' : 'gone';
      return this.#othersListen(claim, listeners) ? 'awaited' : 'released';
    };
    const keys = keysOf(script, claim);
    // A silent server may still run the acquire, so the release must follow it down the socket.
    return { script, keys, args, inOutage: 'send', read, onFailure };
  }

  #othersListen(claim: Claim, listeners: number): boolean {
    // A Cluster node counts only its own listeners.
    if (this.#messages === 'both' || listeners > 1) return true;
    return listeners === 1 && !this.#subscriber.has(channelOf(claim));
  }
}

/** What a release leaves to be done, should it fail. */
function toOrphan(claim: Claim, options: ReleaseOptions): Orphan {
  const { cooldownMs, expiresAt, record } = options;
  const keptMs = record?.retentionMs ?? claim.unknownMs;
  const keptUntil = keptMs ? performance.now() + retryBeyondLease(keptMs) : 0;
  // An unanswered renewal may have lengthened the lease.
  const giveUpAt = Math.max(expiresAt + claim.leaseMs, keptUntil);
  const coolsUntil = cooldownMs > 0 ? performance.now() + cooldownMs : undefined;
  const leavesUnknown = !!claim.unknownMs && !record && options.leavesUnknown;
  return { claim, giveUpAt, coolsUntil, record, leavesUnknown };
}

/** A key that outlives its lease by `keptMs` is still worth a release then. */
function retryBeyondLease(keptMs = 0): number {
  return Math.min(keptMs, LONGEST_RETRY_MS);
}

function channelOf({ kind, key }: Claim): string {
  return FORMATS[kind].channel.prefix + tagged(key);
}
