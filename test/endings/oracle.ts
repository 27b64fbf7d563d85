// One oracle for every cell. Each rule lists what is wrong with an observation.
import { gunzipSync } from 'node:zlib';
import type { Cell } from './axes.js';
import type { Answer } from './client.js';
import { neverCompletes } from './gaps.js';
import { hasLock, hasTimeout, isIdempotent, type Observed } from './scenario.js';
import { OWN_HEADERS, STATUS } from './work.js';

const TIMEOUT_STATUSES = [408, 503, 504];
/** These belong to one message, and not to its content. */
const PER_MESSAGE = [
  'date',
  'set-cookie',
  'connection',
  'keep-alive',
  'content-length',
  'transfer-encoding',
  'content-encoding',
  'vary',
];
/** These hand their whole body over whether their client is there or not. */
const WHOLE: Cell['handler'][] = [
  'returns',
  'no-content',
  'answers-then-throws',
  'works-on',
  'wait-until',
  'callback',
  'raw',
];

type Rule = (seen: Observed) => Iterable<string>;

const RULES = {
  *progress({ stuckAt, first }) {
    if (stuckAt) yield `this step never came: ${stuckAt} (the client has ${show(first!)})`;
  },

  /** No two handlers overlap. */
  *exclusion({ cell, work, contenders }) {
    for (const { when, answer } of contenders) {
      if (answer.status !== 429)
        yield `${when}, with the handler at work, a contender got ${show(answer)}`;
    }
    const isSaved =
      cell.client === 'stays' && !neverCompletes(cell) && cell.handler !== 'answers-then-throws';
    if (hasLock(cell) && isSaved && work.heldAtSave.includes(false))
      yield 'the session was saved after the release';
  },

  /** The key is free once the work is over. */
  *release({ cell, first, keyAtAnswer, keyAtEnd, next, events, stuckAt }) {
    if (keyAtEnd === 'held') yield 'the key stayed held after the work';
    const count = (name: string) => events.filter((each) => each === name).length;
    if (keyAtEnd === 'free' && next?.status !== STATUS && next)
      yield `the next request got ${show(next)}`;
    if (cell.period === 'default' && !stuckAt && count('lost') > 0)
      yield 'a lock was reported lost';
    const hasWhole = cell.client === 'stays' && first!.isComplete && !neverCompletes(cell);
    if (hasWhole && keyAtAnswer === 'held') {
      yield 'the client had its whole response while the key was held';
    }
  },

  /** A job that may still feed an abandoned stream is told of the release. Finished work is not. */
  *signal({ cell, keyAtEnd, isTold }) {
    if (!keyAtEnd || keyAtEnd === 'held' || hasTimeout(cell) || cell.client === 'leaves-upload')
      return;
    if (cell.handler === 'stalls' && isTold === false) yield 'the job behind a stream was not told';
    if (
      cell.client === 'stays' &&
      !neverCompletes(cell) &&
      cell.handler !== 'answers-then-throws' &&
      isTold
    )
      yield 'the signal of an answered request aborted';
  },

  /** The status that the client got decides a cooldown. */
  *cooldown({ cell, first, keyAtEnd }) {
    if (!keyAtEnd || keyAtEnd === 'held') return;
    const earned = cell.guard === 'cooldown' && succeeded(cell, first!);
    if (earned === true && keyAtEnd === 'free') yield 'a success earned no cooldown';
    if (earned === false && keyAtEnd === 'cooling') yield 'a failure earned a cooldown';
  },

  /** An idempotent handler runs at most once, and a request that was cut off uses up no key. */
  *once({ cell, work, retries }) {
    if (isIdempotent(cell) && work.runs > 1) yield `the handler ran ${work.runs} times`;
    const [retry] = retries;
    if (cell.client === 'leaves-upload' && retry && (retry.status !== STATUS || isReplay(retry))) {
      yield `after an upload that was cut off, the retry got ${show(retry)}`;
    }
  },

  /** A replay has the status, bytes and own headers of the first response, and fresh outer headers. */
  *replay(seen) {
    const { cell, first, duplicate, retries } = seen;
    if (cell.client === 'leaves-upload') {
      if (retries[0]?.status === STATUS) yield* unlike(retries[1]!, retries[0], cell);
      return;
    }
    // A duplicate waits for some seconds, and is refused after that.
    const waited = duplicate && duplicate.status !== 409 ? [duplicate] : [];
    for (const retry of [...waited, ...retries]) {
      // What a fetch handler throws passes through, so reqlock sees no response.
      if (cell.stack === 'fetch' && cell.handler === 'throws') {
        if (!textOf(retry).includes('OUTCOME_UNKNOWN'))
          yield `a retry got ${show(retry)} after a throw`;
        continue;
      }
      const hasWhole = isSeenWhole(cell, first!);
      // Nest ends the response of a handler that has failed, and the client takes it for whole.
      const looksWhole = cell.stack.startsWith('nest') && breaksOff(cell) && isReplay(retry);
      if (looksWhole && ['writes-then-throws', 'stream-fails'].includes(cell.handler)) {
        if (first!.isComplete) yield* unlike(retry, first!, cell);
      } else yield* hasWhole ? unlike(retry, first!, cell) : unlikeUnread(retry, seen);
    }
  },

  /** The first response is the same on the wire as without reqlock. */
  *wire({ cell, first, bare, stuckAt }) {
    if (!bare || stuckAt) return;
    // How much of a response leaves before its connection is closed is a matter of timing.
    if (breaksOff(cell) || !bare.isComplete) {
      if (first!.status && bare.status && first!.status !== bare.status)
        yield `${show(first!)} in place of ${show(bare)}`;
      return;
    }
    if (!first!.isComplete || first!.status !== bare.status || !first!.bytes.equals(bare.bytes)) {
      yield `${show(first!)} in place of ${show(bare)}`;
    }
    for (const name of Object.keys({ ...first!.headers, ...bare.headers })) {
      const [actual, expected] = [first!.headers[name], bare.headers[name]];
      if (name !== 'date' && actual !== expected)
        yield `${name} is ${actual} in place of ${expected}`;
    }
  },
} satisfies Record<string, Rule>;

export interface Violation {
  rule: keyof typeof RULES | 'crash';
  problem: string;
}

export function judge(seen: Observed): Violation[] {
  return Object.entries(RULES).flatMap(([rule, check]) =>
    [...new Set(check(seen))].map((problem) => ({ rule, problem }) as Violation),
  );
}

const isReplay = ({ headers }: Answer) => headers['idempotent-replayed'] === 'true';
const breaksOff = (cell: Cell) => neverCompletes(cell) && !hasTimeout(cell);

/** Whether the client and reqlock have both seen the whole of the first response. */
function isSeenWhole(cell: Cell, first: Answer) {
  // A fetch handler never learns that a function around it has answered in its place.
  if (cell.stack === 'fetch' && hasTimeout(cell)) return false;
  return cell.client === 'stays' && first.isComplete && !breaksOff(cell);
}

/** A web body that nobody reads is given up after a period. On a loaded machine, a short one can end first. */
function mayLoseBytes({ stack, after, client, period }: Cell) {
  return stack === 'fetch' && after === 'compression' && client !== 'stays' && period === 'short';
}

/** Undefined where the client saw no outcome, and either verdict is fair. */
function succeeded(cell: Cell, first: Answer) {
  if (cell.client === 'leaves-upload') return false;
  if (isSeenWhole(cell, first)) return first.status! < 400;
  if (hasTimeout(cell)) return undefined;
  if (cell.handler === 'throws' || (cell.client === 'stays' && cell.handler === 'destroys-socket'))
    return false;
  const isWhole = WHOLE.includes(cell.handler) && cell.handler !== 'answers-then-throws';
  return isWhole && !mayLoseBytes(cell) ? true : undefined;
}

function* unlike(retry: Answer, first: Answer, cell: Cell) {
  if (!isReplay(retry) || retry.status !== first.status || textOf(retry) !== textOf(first)) {
    return yield `a retry got ${show(retry)} after ${show(first)}`;
  }
  for (const [name, value] of Object.entries(first.headers)) {
    if (PER_MESSAGE.includes(name)) continue;
    // A tag belongs to one encoding of the body.
    if (name === 'etag' && retry.headers['content-encoding'] !== first.headers['content-encoding'])
      continue;
    const expected = isOuter(name, cell) ? String(retry.attempt) : value;
    if (retry.headers[name] !== expected)
      yield `a replay's ${name} is ${retry.headers[name]} in place of ${expected}`;
  }
  yield* stale(retry, first.attempt, cell);
}

/** For a first response that no client has read to its end. */
function* unlikeUnread(retry: Answer, { cell, work }: Observed) {
  const isWhole = WHOLE.includes(cell.handler) && !hasTimeout(cell) && !mayLoseBytes(cell);
  const status = { 'no-content': 204, throws: 500 }[cell.handler as string] ?? STATUS;
  const text = textOf(retry);
  const isOwn =
    retry.status === status &&
    (status === 500 || (text === work.produced && retry.headers.location === OWN_HEADERS.location));
  const isTimeout = hasTimeout(cell) && TIMEOUT_STATUSES.includes(retry.status!);
  if (isReplay(retry) && (isOwn || isTimeout)) return yield* stale(retry, 1, cell);
  const isRefused = /IDEMPOTENCY_(NOT_REPLAYABLE|OUTCOME_UNKNOWN)/.test(text);
  const hasFailed =
    isReplay(retry) && retry.status! >= 400 && (neverCompletes(cell) || cell.handler === 'proxies');
  const mustReplay = isWhole || (cell.handler === 'throws' && !hasTimeout(cell));
  if (mustReplay || !(isRefused || hasFailed))
    yield `a retry got ${show(retry)} after a response that nobody read`;
}

function* stale(retry: Answer, attempt: number, cell: Cell) {
  for (const name of ['x-early', 'x-late']) {
    if (isOuter(name, cell) && retry.headers[name] === String(attempt))
      yield `a replay has the first ${name}`;
  }
  if (new RegExp(`(session=|s%3A)${attempt}\\b`).test(retry.headers['set-cookie'] ?? ''))
    yield 'a replay has the first cookie';
}

function isOuter(name: string, { before, stack }: Cell) {
  // On Fastify, an onSend hook sees every response last, wherever it was added.
  if (name === 'x-late' && stack === 'fastify') return true;
  return before === 'header' && (name === 'x-early' || name === 'x-late');
}

function textOf({ bytes, headers, isComplete }: Answer) {
  if (!isComplete) return `cut off after ${bytes.length} bytes`;
  try {
    return String(
      headers['content-encoding'] === 'gzip' && bytes.length > 0 ? gunzipSync(bytes) : bytes,
    );
  } catch {
    return `${bytes.length} bytes of broken gzip`;
  }
}

function show(answer: Answer) {
  if (!answer.status) return 'no response';
  const text = textOf(answer);
  const brief =
    /"code":"(\w+)"/.exec(text)?.[1] ?? (text.length > 90 ? `${text.length} characters` : text);
  return `${isReplay(answer) ? 'a replayed ' : ''}${answer.status} (${brief})`;
}
