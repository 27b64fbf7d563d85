import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import type { Lock, Locker } from '../../src/index.js';
import { now, Tally, type Hold } from './history.js';
import { leaseOf, traitsOf, type Order } from './workload.js';

export const LOOK_MS = 5;
/** Below this, a process is told of a cut before anyone can take it for dead. */
const STALL_MS = 100;

/** Works under locks in one application process, and writes down what it held and when. */
export class Holder {
  readonly open = new Set<Hold>();
  readonly finished: Hold[] = [];
  tally = new Tally();
  /** Undefined between rounds, when work ends early. */
  round: number | undefined;
  /** By a lock's `keys`, which its events carry too. */
  readonly #lost = new WeakSet<readonly string[]>();

  constructor(
    readonly locker: Locker,
    /** The `instance` in the owner ids of this process. */
    readonly client: string,
  ) {
    locker.on('lost', ({ keys }) => {
      this.#lost.add(keys);
      this.tally.add('node told of a loss');
    });
    locker.on('reclaimed', () => this.tally.add('node removed a dead holder'));
  }

  /** Only of a loss or of a doubt. An adapter that releases early has no excuse in saying so. */
  isTold({ signal, keys }: Lock) {
    return signal.aborted && (this.#lost.has(keys) || /taken for dead/.test(signal.reason.message));
  }

  begin(lock: Lock, order: Order, askedAt: number) {
    const { keys, kind, permits } = order;
    const [leaseMs, token, from] = [leaseOf(order), lock.fencingToken, now()];
    const hold: Hold = {
      client: this.client,
      keys,
      kind,
      permits,
      leaseMs,
      token,
      askedAt,
      from,
      until: 0,
    };
    this.open.add(hold);
    return hold;
  }

  end(hold: Hold) {
    this.open.delete(hold);
    this.finished.push(hold);
  }

  /** `via` starts the names under which the grant is counted. */
  async work(lock: Lock, order: Order, askedAt: number, via: 'node' | 'http' = 'node') {
    const { holdMs, cooldownMs } = order;
    const hold = this.begin(lock, order, askedAt);
    const stillHolds = () => {
      // The clock first: a pause between the two must not lengthen the hold.
      const at = now();
      if (this.isTold(lock)) return false;
      const from = hold.until || hold.from;
      if (at - from > STALL_MS && at - from > (hold.stall ? hold.stall.to - hold.stall.from : 0))
        hold.stall = { from, to: at };
      hold.until = at;
      return true;
    };

    for (const trait of traitsOf(order)) this.tally.add(`${via} ${trait}`);
    do await (holdMs === 0 ? nextTurn() : pause(Math.min(holdMs, LOOK_MS)));
    while (stillHolds() && now() < hold.from + holdMs && this.round !== undefined);

    if (cooldownMs > 0 && stillHolds()) {
      // Redis counts whole milliseconds. If the release never arrives, the lease ends the hold.
      const coolsUntil = Math.min(hold.until + cooldownMs, askedAt + hold.leaseMs) - 1;
      hold.until = Math.max(hold.until, coolsUntil);
      hold.cooled = true;
    }
    this.end(hold);
  }

  /** The same for the work of `runOnce` or `idempotent`. */
  workOnce(
    lock: Lock,
    job: Pick<Order, 'waitMs' | 'leaseMs' | 'holdMs'>,
    askedAt: number,
    via?: 'http',
  ) {
    const alone = { use: 'once', kind: 'plain', permits: 1, cooldownMs: 0 } as const;
    return this.work(lock, { ...job, ...alone, keys: [...lock.keys] }, askedAt, via);
  }
}
