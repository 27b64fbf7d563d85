import { detached } from '../../support/async-context.js';
import type { Claim, Released, StoreError } from '../store.js';
import { isUncertain } from './error-replies.js';
import { ignore } from './ioredis/client.js';
import type { Call, Connection } from './ioredis/connection.js';
import type { Delivery } from './ioredis/sender.js';
import { Orphans } from './orphans.js';
import { isLarge, OversizedRecords } from './oversized.js';
import { Release } from './release.js';
import { readListeners } from './replies.js';
import type { Messages } from './script.js';

/** Sends releases, and hands those that fail to the orphans. */
export class Releaser {
  readonly #connection: Connection;
  readonly #messages: Messages;
  readonly #isWaitedForHere: (claim: Claim) => boolean;
  readonly #oversized = new OversizedRecords();
  /** For each claim, the release that has left its outcome unknown. It must not undo a later one. */
  readonly #undecided = new WeakMap<Claim, Release>();
  readonly #orphans = new Orphans((release) => {
    const call = this.#callFor(release, this.#messages, false);
    return this.#connection.run({ ...call, inOutage: 'wait', inBackground: true });
  });
  #isClosed = false;

  constructor(
    connection: Connection,
    messages: Messages,
    isWaitedForHere: (claim: Claim) => boolean,
  ) {
    this.#connection = connection;
    this.#messages = messages;
    this.#isWaitedForHere = isWaitedForHere;
  }

  /** Whether a release has failed since `close`, so that its key is left behind. */
  get hasGivenUp(): boolean {
    return this.#orphans.hasGivenUp;
  }

  send(release: Release, messages = this.#messages): Promise<Released> {
    const earlier = this.#undecided.get(release.claim);
    if (earlier) earlier.isOutdated = true;
    if (release.leavesUnknown) this.#undecided.set(release.claim, release);
    return this.#connection.run(this.#callFor(release, messages, true));
  }

  /** Frees a key that its caller will not get. */
  abandon(claim: Claim): void {
    this.send(Release.undoing(claim)).catch(ignore);
  }

  /** Undoes an acquire that failed, in case it ran or still will. */
  undo(claim: Claim, error: StoreError, { sentAt, writes, reply, wasCutOff }: Delivery): void {
    if (sentAt === undefined) return;
    if (writes > 1 || wasCutOff || isUncertain(error)) {
      this.abandon(claim);
      // A Cluster redirect or a reconnect can run the acquire after that release, and lose its reply.
      const again = (): void => this.abandon(claim);
      reply?.then(again, () => this.#isClosed || again());
    } else {
      // Redis has answered the only run. One release mends a script that stopped halfway.
      const call = this.#callFor(Release.undoing(claim), this.#messages, false);
      this.#connection.run(call).catch(ignore);
    }
  }

  close(): void {
    this.#isClosed = true;
    detached(() => this.#orphans.close());
  }

  #callFor(release: Release, messages: Messages, becomesOrphan: boolean): Call<Released> {
    const { script, keys, args } = release.toRun(messages);
    const read = (reply: unknown, { writes }: Delivery): Released => {
      const listeners = readListeners(reply);
      release.untie();
      // A release that was sent twice finds its own first run's work.
      if (listeners === null) return writes > 1 ? 'released' : 'gone';
      return this.#othersListen(release.claim, listeners) ? 'awaited' : 'released';
    };
    const onFailure = (error: StoreError): void => {
      this.#oversized.failed(release, error);
      if (becomesOrphan) this.#orphans.add(release);
    };
    const mayChange = isLarge(release) || release.leavesUnknown;
    const argsFor = mayChange ? this.#argsAtWrite(release, messages) : undefined;
    // A silent server may still run the acquire, so the release must follow it down the socket.
    return { script, keys, args, argsFor, inOutage: 'send', read, onFailure };
  }

  #argsAtWrite(release: Release, messages: Messages): (socket: unknown) => string[] {
    return (socket) => {
      this.#oversized.writing(release, socket);
      return release.toRun(messages).args;
    };
  }

  #othersListen(claim: Claim, listeners: number): boolean {
    // A Cluster node counts only its own listeners.
    if (this.#messages === 'both' || listeners > 1) return true;
    return listeners === 1 && !this.#isWaitedForHere(claim);
  }
}
