// The callers of `runOnce` in one application process.
import { randomBytes, randomUUID } from 'node:crypto';
import type { Lock } from '../../src/index.js';
import { digestOf, now, type Ending, type Replay, type Run } from './history.js';
import type { Holder } from './holder.js';
import { redisKeyOf, type Job, type OnceArena } from './once-workload.js';
import { leaseOf } from './workload.js';

/** No reconnect is this quick, so a write that was confirmed sooner was sent only once. */
const PROMPT_MS = 20;
const FAILURE = new Error('The work has failed, as planned');

export class OnceCallers {
  readonly runs: Run[] = [];
  readonly replays: Replay[] = [];
  /** By a lock's `keys`, which its events carry too. */
  readonly #writes = new Map<readonly string[], (ending: Ending) => void>();

  constructor(readonly holder: Holder) {
    holder.locker.on('lost', ({ keys }) => this.#writes.get(keys)?.('lost lease'));
    holder.locker.on('released', ({ keys, error }) =>
      this.#writes.get(keys)?.(error ? 'failed write' : 'recorded'),
    );
  }

  /** Resolves with the name under which the outcome is counted. */
  async call(arena: OnceArena, job: Job) {
    const { holder } = this;
    const askedAt = now();
    let done: { from: number; ending: Promise<Ending> } | undefined;
    // It completes even if it is told of a loss, as work that cannot be called back does.
    const work = async (lock: Lock) => {
      const from = now();
      await holder.workOnce(lock, job, askedAt);
      if (job.fails) throw FAILURE;
      done = { from, ending: this.#endingOf(lock) };
      return { id: `${holder.client}:${randomUUID()}`, text: randomBytes(40).toString('latin1') };
    };
    const terms = { namespace: '', timeOut: job.waitMs, expireTime: job.leaseMs };
    const answer = await holder.locker.runOnce(job.key, work, terms).catch(nameOfFailure);
    if (typeof answer === 'string') return answer;
    if (answer.outcome === 'busy') return answer.outcome;

    const { outcome, result } = answer;
    if ((outcome === 'ran') !== Boolean(done)) throw new Error(`${job.key}: a false outcome`);
    const seen = {
      key: redisKeyOf(arena, job.key),
      id: result!.id,
      digest: digestOf(result),
      askedAt,
    };
    if (!done) this.replays.push({ ...seen, at: now() });
    else {
      const run = { ...seen, from: done.from, leaseMs: leaseOf(job), ending: await done.ending };
      this.runs.push({ ...run, endedAt: now() });
    }
    return outcome;
  }

  async #endingOf(lock: Lock): Promise<Ending> {
    if (lock.signal.aborted) return 'lost lease';
    const startedAt = now();
    const ending = await new Promise<Ending>((resolve) => this.#writes.set(lock.keys, resolve));
    this.#writes.delete(lock.keys);
    return ending === 'recorded' && now() - startedAt > PROMPT_MS ? 'delayed write' : ending;
  }
}

function nameOfFailure(error: { code?: string }) {
  if (error === FAILURE) return 'failed';
  if (error.code === 'LOCK_UNAVAILABLE') return 'unavailable';
  throw error;
}
