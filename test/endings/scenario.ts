// Plays one cell, and writes down what happened. oracle.ts judges it.
import { setTimeout as pause } from 'node:timers/promises';
import { until } from '../support/wait.js';
import type { Cell } from './axes.js';
import type { Answer, Client } from './client.js';
import { neverCompletes } from './gaps.js';
import { SHORT_PERIOD_MS, Site, type Surroundings } from './site.js';
import type { Work } from './work.js';

/** How long a loaded machine may take for what needs no waiting. Only a failing cell waits it out. */
const PATIENCE_MS = Number(process.env.ENDINGS_PATIENCE_MS ?? 8000);
const GIVES_UP_AFTER_MS = 100;

type KeyState = Awaited<ReturnType<Site['keyState']>>;

export interface Observed {
  cell: Cell;
  work: Work;
  /** The step that never came, if any. Nothing after it was observed. */
  stuckAt?: string;
  first?: Answer;
  /** The first answer of the same application without reqlock, if the client stays. */
  bare?: Answer;
  /** Requests for the same lock that were answered while the first handler was at work. */
  contenders: { when: string; answer: Answer }[];
  /** The key when the client had its whole response, if the work was over by then. */
  keyAtAnswer?: KeyState;
  keyAtEnd?: KeyState;
  /** Whether `lock.signal` had aborted by then. */
  isTold?: boolean;
  /** A request for the same lock, at the end. */
  next?: Answer;
  /** A request with the same idempotency key, sent while the first handler was at work. */
  duplicate?: Answer;
  /** Requests with the same idempotency key, at the end: one takes gzip, and one does not. */
  retries: Answer[];
  events: string[];
}

class Stuck extends Error {}

async function reach(step: string, ...moments: { come: Promise<unknown> }[]) {
  let timer: NodeJS.Timeout;
  const late = new Promise(
    (_, reject) => (timer = setTimeout(reject, PATIENCE_MS, new Stuck(step))),
  );
  await Promise.race([late, ...moments.map(({ come }) => come)]).finally(() => clearTimeout(timer));
}

async function answerOf(client: Client, step: string) {
  await reach(step, client.done);
  return client.answer;
}

export const hasTimeout = ({ before, after }: Cell) => before === 'timeout' || after === 'timeout';
export const hasLock = ({ guard }: Cell) => guard !== 'idempotent';
export const isIdempotent = ({ guard }: Cell) => guard === 'idempotent' || guard === 'both';

class Scenario {
  readonly seen: Observed;
  #duplicate: Client | undefined;

  constructor(
    readonly site: Site,
    readonly isGuarded: boolean,
    readonly patienceMs = PATIENCE_MS,
  ) {
    const { cell, work, events } = site;
    this.seen = { cell, work, events, contenders: [], retries: [] };
  }

  async play() {
    const { cell } = this.site;
    // A lock in a Koa route sees the handler behind a later timeout from its second request on. The
    // router has copied its list by the time of the first, whose key stays for one period instead.
    if (cell.stack.startsWith('koa') && cell.mount === 'middleware' && cell.after === 'timeout')
      await this.site.warmUp();
    const client = this.site.send();
    try {
      await (cell.client === 'leaves-upload' ? this.#cutUpload(client) : this.#serve(client));
      this.seen.first = client.answer;
      if (this.isGuarded) await this.#afterwards();
    } catch (error) {
      if (!(error instanceof Stuck)) throw error;
      Object.assign(this.seen, { stuckAt: error.message, first: client.answer });
    }
    return this.seen;
  }

  async #cutUpload(client: Client) {
    const { cell, work, arrived, served } = this.site;
    await reach(
      'the handler starts',
      cell.upload === 'streamed' ? work.reading : arrived,
      client.done,
    );
    // Nest mounts its parser after the platform's table, and nothing tells when it has given up.
    if (this.isGuarded && cell.stack === 'nest-express' && cell.mount === 'table')
      await until(() => this.site.events.includes('acquired'));
    await this.#leave(client);
    // Where the handler parses the body, its lock may be on its way.
    if (cell.upload === 'json') await reach('the server gives the request up', served);
  }

  async #serve(client: Client) {
    const { cell, work } = this.site;
    await reach('the handler starts', work.entered, client.done);
    if (!work.entered.hasCome) throw new Stuck('the handler starts');
    await this.#contend('before the answer', false);
    if (this.isGuarded && isIdempotent(cell)) this.#duplicate = this.site.send();
    if (cell.client === 'leaves-handler') await this.#leave(client);
    if (hasTimeout(cell)) {
      work.timedOut.mark();
      await this.#receive(client, 'the timeout answers');
    }
    if (work.closed.hasCome || hasTimeout(cell)) await this.#contend('after the response closed');

    work.mayAnswer.mark();
    // A stream that fills the window of a client that does not read is asked for nothing more.
    const mayStall = cell.client === 'leaves-response' && !hasTimeout(cell);
    await reach(
      'the handler answers',
      work.paused,
      work.over,
      ...(mayStall ? [client.headCame] : []),
    );
    const worksOn = cell.handler === 'works-on' || cell.handler === 'wait-until';
    if (worksOn || cell.client === 'leaves-response')
      await this.#receive(client, 'the answer comes');
    // A server may gather the first chunks for a moment, and then frames a short body differently.
    else if (work.paused.hasCome) await reach('the head comes', client.headCame, client.done);
    await this.#contend('after the answer began');

    work.mayFinish.mark();
    if (neverCompletes(cell) && !client.done.hasCome) {
      await Promise.race([client.done.come, pause(GIVES_UP_AFTER_MS)]);
      await this.#leave(client);
    }
    await this.#receive(client, 'the response ends');
    if (this.isGuarded && hasLock(cell) && !worksOn && !hasTimeout(cell) && work.over.hasCome) {
      this.seen.keyAtAnswer = await this.site.keyState();
    }
    await reach('the work ends', work.over);
  }

  /** Takes as much of the response as the cell's client wants. */
  async #receive(client: Client, step: string) {
    if (this.site.cell.client !== 'leaves-response') return reach(step, client.done);
    await reach(step, client.headCame, client.done);
    await this.#leave(client);
  }

  async #leave(client: Client) {
    client.leave();
    await reach('the server sees the client leave', this.site.work.closed);
  }

  async #contend(when: string, outlastsPeriods = this.site.cell.period === 'short') {
    const { cell, work } = this.site;
    if (!this.isGuarded || !work.isAtWork) return;
    if (outlastsPeriods) await pause(2.2 * SHORT_PERIOD_MS);
    if (!hasLock(cell)) return;
    const answer = await answerOf(this.site.send({ key: when }), 'a contender is answered');
    if (work.isAtWork) this.seen.contenders.push({ when, answer });
  }

  async #afterwards() {
    const { site, seen } = this;
    const count = (name: string) => site.events.filter((each) => each === name).length;
    const isOver = async () =>
      count('acquired') <= count('released') + count('lost') && (await site.keyState()) !== 'held';
    // The oracle reports a key that is still held.
    await until(isOver, this.patienceMs).catch(() => {});
    if (hasLock(site.cell)) {
      seen.keyAtEnd = await site.keyState();
      seen.isTold = site.work.signal?.aborted;
      if (seen.keyAtEnd === 'held') return;
    }
    if (this.#duplicate)
      seen.duplicate = await answerOf(this.#duplicate, 'the duplicate is answered');
    for (const encoding of isIdempotent(site.cell) ? (['gzip', 'identity'] as const) : []) {
      seen.retries.push(
        await answerOf(site.send({ key: 'first', encoding }), 'a retry is answered'),
      );
    }
    if (!hasLock(site.cell)) return;
    await until(isOver, this.patienceMs).catch(() => {});
    seen.next = await answerOf(site.send({ key: 'next' }), 'the next request is answered');
  }
}

async function playOn(cell: Cell, isGuarded: boolean, { redis, alter, patienceMs }: Surroundings) {
  const site = new Site(cell, cell.store === 'redis' ? redis : undefined);
  try {
    await site.start(isGuarded, alter);
    const seen = await new Scenario(site, isGuarded, patienceMs).play();
    // Closing the site lets its work go on, and ends its locks.
    return { ...seen, work: { ...seen.work } as Work, events: [...seen.events] };
  } finally {
    await site.close();
  }
}

export async function play(cell: Cell, surroundings: Surroundings): Promise<Observed> {
  const seen = await playOn(cell, true, surroundings);
  if (cell.client !== 'stays' && !seen.stuckAt) return seen;
  const bare = await playOn(cell, false, {});
  if (bare.stuckAt) throw new Error(`Even without reqlock, this step never comes: ${bare.stuckAt}`);
  return { ...seen, bare: bare.first };
}
