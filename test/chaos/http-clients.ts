import { Agent } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { digestOf, now, type Recorder } from './history.js';
import { LOOK_MS } from './holder.js';
import { drawErrand, pathOf, type Errand, type httpArenas } from './http-workload.js';
import type { NodeWorker } from './node-worker.js';
import { redisKeyOf } from './once-workload.js';
import { post } from './post.js';
import { Random } from './random.js';

const ATTEMPTS = 3;
const EXPECTED = ['LOCK_BUSY', 'LOCK_UNAVAILABLE', 'IDEMPOTENCY_OUTCOME_UNKNOWN'];

type Arena = ReturnType<typeof httpArenas>[number];

/** Clients that leave at random, and then send the same request to another process. */
export class HttpClients {
  readonly #agent = new Agent({ keepAlive: true });
  #isRunning = false;
  #callers: Promise<unknown> | undefined;

  constructor(
    readonly nodes: NodeWorker[],
    readonly seed: number,
    readonly recorder: Recorder,
    readonly arenas: Arena[],
  ) {}

  start(round: number) {
    this.#isRunning = true;
    this.#callers = Promise.all(
      this.arenas.flatMap((arena) =>
        Array.from({ length: arena.callers }, (_, caller) =>
          this.#keepAsking(round, arena, caller),
        ),
      ),
    );
    // `stop` reports a failure.
    this.#callers.catch(() => {});
  }

  async stop() {
    this.#isRunning = false;
    await this.#callers?.finally(() => this.#agent.destroy());
  }

  async #keepAsking(round: number, arena: Arena, caller: number) {
    const random = new Random(this.seed, round, arena.name, caller);
    while (this.#isRunning) {
      const errand = drawErrand(random, round, arena);
      const first = random.between(0, this.nodes.length);
      const patience = () =>
        random.between(0, 4) === 0 ? random.between(0, errand.order.holdMs + 10) : undefined;
      for (const [attempt, leavesAfterMs] of Array.from({ length: ATTEMPTS }, patience).entries()) {
        const node = this.nodes[(first + attempt) % this.nodes.length]!;
        const outcome = await this.#ask(node, arena, { ...errand, askedAt: now() }, leavesAfterMs);
        this.recorder.outcomes.add(`${'via' in arena ? arena.via : 'client'} ${outcome}`);
        if (outcome.startsWith('LOCK_')) await pause(4 * LOOK_MS);
        if (outcome !== 'left' && outcome !== 'was cut off') break;
      }
      if ('via' in arena) await pause(arena.pauseMs);
    }
  }

  /** Resolves with the name under which the outcome is counted. */
  async #ask({ port }: NodeWorker, arena: Arena, errand: Errand, leavesAfterMs?: number) {
    // The port of a killed process may be anybody's by now.
    if (!port) return pause(LOOK_MS, 'was cut off');
    const { order, askedAt } = errand;
    const headers = { 'x-errand': JSON.stringify(errand), 'idempotency-key': order.keys[0]! };
    const signal = leavesAfterMs === undefined ? undefined : AbortSignal.timeout(leavesAfterMs);
    const target = { port, path: pathOf(order), agent: this.#agent, headers, signal };
    const answer = await post(target).catch(() => undefined);
    if (!answer) return signal?.aborted ? 'left' : 'was cut off';

    const { status, body, code } = answer;
    if (status >= 400 && !EXPECTED.includes(code!)) {
      throw new Error(`${order.keys} was answered with ${status}: ${body}`);
    }
    if (!('via' in arena)) return code ?? 'was served';
    const seen = { key: redisKeyOf(arena, order.keys[0]!), askedAt, at: now() };
    if (code === 'IDEMPOTENCY_OUTCOME_UNKNOWN') this.recorder.unknowns.push(seen);
    if (!answer.headers['idempotent-replayed'] || code) return code ?? 'ran';
    const id = answer.headers.location!;
    this.recorder.replays.push({
      ...seen,
      id,
      digest: digestOf([status, id, JSON.parse(body)]),
    });
    return 'replayed';
  }
}
