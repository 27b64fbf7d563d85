// The callers of `runOnce` and `idempotent` in one application process.
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express from 'express';
import { idempotent } from '../../src/adapters/express/index.js';
import type { Lock, Locker } from '../../src/index.js';
import { now, type Ending, type Replay, type Run } from './history.js';
import { redisKeyOf, SCOPE, type Job, type OnceArena } from './once-workload.js';
import { leaseOf } from './workload.js';

/** No reconnect is this quick, so a write that was confirmed sooner was sent only once. */
const PROMPT_MS = 20;
const FAILURE = new Error('The work has failed, as planned');

interface Host {
  locker: Locker;
  client: string;
  /** Works under the lock for the job's time, and reports that as a hold. */
  hold(lock: Lock, job: Job, askedAt: number): Promise<void>;
}

/** One call. `done` is set if its own work ran to the end. */
interface Call {
  job: Job;
  id: string;
  askedAt: number;
  done?: { from: number; ending: Promise<Ending> };
}

/** What a caller got: the id of the call that did the work, and all of the result. */
type Answer =
  { id: string; isReplay: boolean; content: unknown } | 'busy' | 'failed' | 'unavailable';

export class OnceCallers {
  readonly runs: Run[] = [];
  readonly replays: Replay[] = [];
  readonly #host: Host;
  readonly #requests = new Map<string, Call>();
  /** By a lock's `keys`, which its events carry too. */
  readonly #writes = new Map<readonly string[], (ending: Ending) => void>();
  #url = '';

  constructor(host: Host) {
    this.#host = host;
    host.locker.on('lost', ({ keys }) => this.#writes.get(keys)?.('lost lease'));
    host.locker.on('released', ({ keys, error }) =>
      this.#writes.get(keys)?.(error ? 'failed write' : 'recorded'),
    );
  }

  /** Serves the requests that this process sends to itself. */
  async listen() {
    const app = express().use(express.json(), (req, res, next) => {
      const { job } = (res.locals.call = this.#requests.get(req.get('x-call')!)!);
      const terms = { ...termsOf(job), scope: SCOPE, name: 'request' };
      idempotent(this.#host.locker, terms)(req, res, next);
    });
    app.post('/', async (_req, res) => {
      const { call, lock } = res.locals as { call: Call; lock: Lock };
      await this.#work(lock, call);
      res.status(201).location(call.id).send(randomBytes(200));
    });
    const server = app.listen(0, '127.0.0.1');
    // After a pause of the process, a timeout would close a connection that is in use.
    server.keepAliveTimeout = 0;
    await once(server, 'listening');
    this.#url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** Resolves with the name under which the outcome is counted. */
  async call(arena: OnceArena, job: Job) {
    const call: Call = { job, id: `${this.#host.client}:${randomUUID()}`, askedAt: now() };
    const answer = await (arena.via === 'runOnce' ? this.#runOnce(call) : this.#request(call));
    if (typeof answer === 'string') return answer;

    const digest = createHash('sha1').update(JSON.stringify(answer.content)).digest('hex');
    const seen = { key: redisKeyOf(arena, job.key), id: answer.id, digest, askedAt: call.askedAt };
    if (answer.isReplay === Boolean(call.done)) throw new Error(`${job.key}: a false outcome`);
    if (!call.done) {
      this.replays.push({ ...seen, at: now() });
      return 'replayed';
    }
    const { from, ending } = call.done;
    const run = { ...seen, from, leaseMs: leaseOf(job), ending: await ending };
    this.runs.push(run);
    return 'ran';
  }

  async #runOnce(call: Call): Promise<Answer> {
    const work = async (lock: Lock) => {
      await this.#work(lock, call);
      return { status: 201, id: call.id, text: randomBytes(40).toString('latin1') };
    };
    try {
      const { key } = call.job;
      const { outcome, result } = await this.#host.locker.runOnce(key, work, termsOf(call.job));
      if (outcome === 'busy') return outcome;
      return { id: result!.id, isReplay: outcome === 'replayed', content: result };
    } catch (error) {
      if (error === FAILURE) return 'failed';
      if ((error as { code?: string }).code === 'LOCK_UNAVAILABLE') return 'unavailable';
      throw error;
    }
  }

  async #request(call: Call): Promise<Answer> {
    const { key } = call.job;
    this.#requests.set(call.id, call);
    const response = await fetch(this.#url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': key, 'x-call': call.id },
      body: JSON.stringify({ key }),
    });
    const body = Buffer.from(await response.arrayBuffer()).toString('hex');
    this.#requests.delete(call.id);
    const { status, headers } = response;
    if (status === 409) return 'busy';
    if (status === 503) return 'unavailable';
    if (!response.ok) throw new Error(`${key} was answered with ${status}`);
    const content = [status, headers.get('content-type'), headers.get('etag'), body];
    return { id: headers.get('location')!, isReplay: headers.has('idempotent-replayed'), content };
  }

  /** Completes even if it is told of a loss, as work that cannot be called back does. */
  async #work(lock: Lock, call: Call) {
    const from = now();
    await this.#host.hold(lock, call.job, call.askedAt);
    if (call.job.fails) throw FAILURE;
    call.done = { from, ending: this.#endingOf(lock) };
  }

  async #endingOf(lock: Lock): Promise<Ending> {
    if (lock.signal.aborted) return 'lost lease';
    const startedAt = now();
    const ending = await new Promise<Ending>((resolve) => this.#writes.set(lock.keys, resolve));
    this.#writes.delete(lock.keys);
    return ending === 'recorded' && now() - startedAt > PROMPT_MS ? 'delayed write' : ending;
  }
}

function termsOf({ waitMs, leaseMs }: Job) {
  return { namespace: '', timeOut: waitMs, expireTime: leaseMs };
}
