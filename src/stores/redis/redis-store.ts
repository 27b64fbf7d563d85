import { detached } from '../../support/async-context.js';
import { realNow } from '../../support/real-time.js';
import { withUuid } from '../owner.js';
import type { Claim, Grant, LockInfo, Outcome, ReleaseOptions, Released } from '../store.js';
import type { ProcessState, Store, StoreError } from '../store.js';
import { isUncertain } from './error-replies.js';
import { evictionPolicy, warnOfEviction } from './eviction.js';
import { forceUnlock, inspect } from './inspection.js';
import { ignore } from './ioredis/client.js';
import { Connection, type Call } from './ioredis/connection.js';
import { Replicas } from './ioredis/replicas.js';
import type { Delivery } from './ioredis/sender.js';
import { Subscriber } from './ioredis/subscriber.js';
import { drawToken } from './kinds/fenced.js';
import { FORMATS, renewalOf } from './kinds/formats.js';
import type { Heartbeat } from './liveness/heartbeat.js';
import { Liveness, type LivenessOptions } from './liveness/liveness.js';
import { judge, signOf } from './liveness/sign-of-life.js';
import { Orphans } from './orphans.js';
import { isLarge, OversizedRecords } from './oversized.js';
import { Release } from './release.js';
import { readListeners, readLockInfo, readOutcome, readRenewal, readToken } from './replies.js';
import { readHolders, readVerdict } from './replies.js';
import { keysOf, tagged, wake, type Messages, type Script } from './script.js';

/** Locks in Redis, in Redisson's format. */
export class RedisStore implements Store {
  readonly keyPrefix: string;
  readonly #connection: Connection;
  readonly #messages: Messages;
  readonly #subscriber: Subscriber;
  readonly #replicas: Replicas;
  readonly #liveness: Liveness | undefined;
  readonly #orphans = new Orphans((release) => {
    const call = this.#releasing(release, this.#messages);
    return this.#connection.run({ ...call, inOutage: 'wait', inBackground: true });
  });
  readonly #oversized = new OversizedRecords();
  #hasCheckedEviction = false;

  /** `redis` is an ioredis client, which stays open, or a URL or options for one of our own. */
  constructor(redis: object | string, timeoutMs: number, liveness?: LivenessOptions) {
    const connection = (this.#connection = detached(() => new Connection(redis, timeoutMs)));
    this.keyPrefix = connection.keyPrefix;
    this.#messages = connection.client.isCluster ? 'both' : 'classic';
    this.#subscriber = new Subscriber(connection.client, timeoutMs);
    this.#replicas = new Replicas(connection.client, timeoutMs);
    this.#liveness = liveness && new Liveness(connection, this.#messages, liveness);
  }

  acquire(claim: Claim): Promise<Outcome> {
    const heartbeat = claim.outlivesProcess ? undefined : this.#liveness?.heartbeatForClaim();
    const own = heartbeat ? { ...claim, owner: withUuid(claim.owner, heartbeat.id) } : claim;
    return this.#acquire(own, heartbeat, realNow(), 0);
  }

  renew(claim: Claim, leaseMs: number): Promise<number | null> {
    const read = (reply: unknown, { sentAt }: Delivery): number | null =>
      readRenewal(reply) ? sentAt! : null;
    return this.#connection.run({ ...renewalOf(claim, leaseMs), inOutage: 'wait', read });
  }

  release(claim: Claim, options: ReleaseOptions): Promise<Released> {
    return this.#release(new Release(claim, options), this.#messages);
  }

  handOff(from: Claim, options: ReleaseOptions, to: Claim): [Promise<Released>, Promise<Outcome>] {
    // One write keeps the waiter's turn: between two, another process could take the free key.
    this.#connection.sender.gather();
    const released = this.#release(new Release(from, options), 'none');
    const acquired = this.acquire(to);
    this.#connection.sender.flush();
    // If the waiter does not get the key, the release may have let somebody else in.
    const wakeOthers = (): void => {
      const args = [channelOf(from), this.#messages, FORMATS[from.kind].channel.message];
      this.#run(wake, [from.key], args, ignore).catch(ignore);
    };
    acquired.then(({ granted }) => granted || wakeOthers(), wakeOthers);
    return [released, acquired];
  }

  drawToken(claim: Claim, least = 0): Promise<number | null> {
    return this.#run(drawToken, keysOf(drawToken, claim), [claim.owner, `${least}`], readToken);
  }

  watch(claim: Claim, wake: () => void): () => void {
    return this.#subscriber.watch(channelOf(claim), wake);
  }

  inspect(key: string): Promise<LockInfo | null> {
    return this.#run(inspect, [key], [], readLockInfo);
  }

  /** For the command. Where the check cannot run, the state is unknown. */
  async processStateOf(processId: string): Promise<ProcessState> {
    const verdict = this.#run(judge, [signOf(processId)], [], readVerdict);
    return await verdict.then(
      ({ state }) => state,
      () => 'unknown',
    );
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
    const isDrained = await this.#connection.drain(deadline - performance.now());
    this.#liveness?.close(isDrained && !this.#orphans.hasGivenUp);
    this.#connection.close();
  }

  #run<T>(script: Script, keys: string[], args: string[], read: Call<T>['read']): Promise<T> {
    return this.#connection.run({ script, keys, args, inOutage: 'fail', read });
  }

  /** `spentMs` is above 0 for the second try, which follows the removal of a dead holder. */
  #acquire(
    claim: Claim,
    heartbeat: Heartbeat | undefined,
    startedAt: number,
    spentMs: number,
  ): Promise<Outcome> {
    const { acquire: script, ownerSuffix, conditions } = FORMATS[claim.kind];
    const args = [claim.owner + ownerSuffix, String(claim.leaseMs)];
    if (conditions) args.push(...conditions(claim));
    return this.#connection.run({
      script,
      keys: keysOf(script, claim),
      args,
      spentMs,
      inOutage: claim.waits ? 'wait' : 'fail',
      // A release that had to load its script would be overtaken by the next acquire of its key.
      loadFirst: () => Release.undoing(claim).toRun('none'),
      read: (reply, { sentAt, socket }) => {
        const outcome = readOutcome(reply, claim, sentAt!, heartbeat);
        if (!this.#hasCheckedEviction) this.#checkEviction(claim);
        if (outcome.granted) return this.#complete(outcome, heartbeat, socket, startedAt);
        const askAgain = (spentMs: number): Promise<Outcome> =>
          this.#acquire(claim, heartbeat, startedAt, spentMs);
        const holders = readHolders(reply);
        if (!this.#liveness || holders.length === 0) return outcome;
        return this.#liveness.afterRefusal(
          outcome,
          claim,
          holders,
          startedAt,
          spentMs ? undefined : askAgain,
        );
      },
      onFailure: (error, delivery) => this.#undo(claim, error, delivery),
    });
  }

  #complete(
    grant: Grant,
    heartbeat: Heartbeat | undefined,
    socket: unknown,
    startedAt: number,
  ): Grant | Promise<Grant> {
    const { claim } = grant;
    const alive = heartbeat ? this.#liveness!.afterGrant(grant, heartbeat, startedAt) : grant;
    if (claim.minReplicas === 0) return alive;
    const confirmed = this.#replicas.confirm(claim, socket, realNow() - startedAt);
    confirmed.catch(() => this.#abandon(claim));
    return confirmed.then(() => alive);
  }

  #checkEviction({ key }: Claim): void {
    this.#hasCheckedEviction = true;
    const run = { script: evictionPolicy, keys: [key], args: [] };
    detached(() => this.#connection.runOptional(run, warnOfEviction)).catch(ignore);
  }

  /** Undoes an acquire that failed, in case it ran or still will. */
  #undo(claim: Claim, error: StoreError, { sentAt, writes, reply }: Delivery): void {
    if (sentAt === undefined) return;
    if (writes <= 1 && !isUncertain(error)) {
      // Redis has answered the only run. One release mends a script that stopped halfway.
      return void this.#connection
        .run(this.#releasing(Release.undoing(claim), this.#messages))
        .catch(ignore);
    }
    this.#abandon(claim);
    // A Cluster redirect or a reconnect can run the acquire after that release.
    reply?.then(() => this.#abandon(claim), ignore);
  }

  #abandon(claim: Claim): void {
    this.#release(Release.undoing(claim), this.#messages).catch(ignore);
  }

  #release(release: Release, messages: Messages): Promise<Released> {
    this.#orphans.notice(release);
    return this.#connection.run(this.#releasing(release, messages, true));
  }

  #releasing(release: Release, messages: Messages, isRetried = false): Call<Released> {
    const { script, keys, args } = release.toRun(messages);
    const read = (reply: unknown, { writes }: Delivery): Released => {
      const listeners = readListeners(reply);
      // A release that was sent twice finds its own first run's work.
      if (listeners === null) return writes > 1 ? 'released' : 'gone';
      return this.#othersListen(release.claim, listeners) ? 'awaited' : 'released';
    };
    const onFailure = (error: StoreError): void => {
      this.#oversized.failed(release, error);
      if (isRetried) this.#orphans.add(release);
    };
    const argsFor = isLarge(release)
      ? (socket: unknown): string[] => {
          this.#oversized.writing(release, socket);
          return release.toRun(messages).args;
        }
      : undefined;
    // A silent server may still run the acquire, so the release must follow it down the socket.
    return { script, keys, args, argsFor, inOutage: 'send', read, onFailure };
  }

  #othersListen(claim: Claim, listeners: number): boolean {
    // A Cluster node counts only its own listeners.
    if (this.#messages === 'both' || listeners > 1) return true;
    return listeners === 1 && !this.#subscriber.has(channelOf(claim));
  }
}

function channelOf({ kind, key }: Claim): string {
  return FORMATS[kind].channel.prefix + tagged(key);
}
