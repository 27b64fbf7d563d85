import { detached } from '../../support/async-context.js';
import type { Claim, LockInfo, Outcome, ProcessState, ReleaseOptions } from '../store.js';
import type { Released, Store } from '../store.js';
import { Acquirer } from './acquirer.js';
import { forceUnlock, inspect } from './inspection.js';
import { ignore } from './ioredis/client.js';
import { Connection, type Call } from './ioredis/connection.js';
import type { Delivery } from './ioredis/sender.js';
import { Subscriber } from './ioredis/subscriber.js';
import { drawToken } from './kinds/fenced.js';
import { FORMATS, renewalOf } from './kinds/formats.js';
import { Liveness, type LivenessOptions } from './liveness/liveness.js';
import { judge, signOf } from './liveness/sign-of-life.js';
import { Release } from './release.js';
import { Releaser } from './releaser.js';
import { readListeners, readLockInfo, readRenewal, readToken, readVerdict } from './replies.js';
import { keysOf, tagged, wake, type Messages, type Script } from './script.js';

/** For a store that only looks at locks. */
const NO_LIVENESS: LivenessOptions = { periodMs: 0, onRemoved: ignore };

/** Locks in Redis, in Redisson's format. */
export class RedisStore implements Store {
  readonly keyPrefix: string;
  readonly #connection: Connection;
  readonly #messages: Messages;
  readonly #subscriber: Subscriber;
  readonly #liveness: Liveness;
  readonly #releaser: Releaser;
  readonly #acquirer: Acquirer;

  /** `redis` is an ioredis client, which stays open, or a URL or options for one of our own. */
  constructor(redis: object | string, timeoutMs: number, liveness = NO_LIVENESS) {
    const connection = (this.#connection = detached(() => new Connection(redis, timeoutMs)));
    this.keyPrefix = connection.keyPrefix;
    this.#messages = connection.isCluster ? 'both' : 'classic';
    this.#subscriber = new Subscriber(connection.client, timeoutMs);
    this.#liveness = new Liveness(connection, this.#messages, liveness);
    const isWaitedForHere = (claim: Claim): boolean => this.#subscriber.has(channelOf(claim));
    this.#releaser = new Releaser(connection, this.#messages, isWaitedForHere);
    this.#acquirer = new Acquirer(connection, this.#releaser, this.#liveness);
  }

  acquire(claim: Claim): Promise<Outcome> {
    return this.#acquirer.acquire(claim);
  }

  renew(claim: Claim, leaseMs: number): Promise<number | null> {
    const read = (reply: unknown, { sentAt }: Delivery): number | null =>
      readRenewal(reply) ? sentAt! : null;
    return this.#connection.run({ ...renewalOf(claim, leaseMs), inOutage: 'wait', read });
  }

  release(claim: Claim, options: ReleaseOptions): Promise<Released> {
    return this.#releaser.send(new Release(claim, options));
  }

  handOff(from: Claim, options: ReleaseOptions, to: Claim): [Promise<Released>, Promise<Outcome>] {
    // One write keeps the waiter's turn: between two, another process could take the free key.
    this.#connection.sender.gather();
    const released = this.#releaser.send(new Release(from, options), 'none');
    const acquired = this.acquire(to);
    this.#connection.sender.flush();
    // If the waiter does not get the key, the release may have let somebody else in.
    const wakeOthers = (): void => {
      const args = [channelOf(from), this.#messages, FORMATS[from.kind].channel.message];
      // After a Cluster redirect, the release may still be on its way.
      released.finally(() => this.#run(wake, [from.key], args, ignore)).catch(ignore);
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
    this.#acquirer.close();
    this.#releaser.close();
    const isDrained = await this.#connection.drain(deadline - performance.now());
    this.#liveness.close(isDrained && !this.#releaser.hasGivenUp);
    this.#connection.close();
  }

  #run<T>(script: Script, keys: string[], args: string[], read: Call<T>['read']): Promise<T> {
    return this.#connection.run({ script, keys, args, inOutage: 'fail', read });
  }
}

function channelOf({ kind, key }: Claim): string {
  return FORMATS[kind].channel.prefix + tagged(key);
}
