// The handlers of the table, written once against what each stack's Responder offers.
import type { ServerResponse } from 'node:http';
import { gate } from '../support/wait.js';
import type { Cell } from './axes.js';
import type { Responder } from './stacks/stack.js';
import { OWN_HEADERS, STATUS, UPLOAD, type Work } from './work.js';

/** Its stack is fixed because Express shows it to the client. */
const failure = () => Object.assign(new Error('from the handler'), { stack: 'from the handler' });

/** These use the response object, which on Nest takes `@Res()`. */
export const DIRECT: Cell['handler'][] = [
  'answers-then-throws',
  'works-on',
  'callback',
  'raw',
  'writes-then-throws',
  'destroys-socket',
  'sends-events',
  'never-answers',
];

type Ending = (out: Responder, work: Work) => unknown;

/** What each handler does once the test lets it answer. Its result is the handler's. */
const ENDINGS: Record<Exclude<Cell['handler'], 'proxies'>, Ending> = {
  returns: (out, work) => (work.end(), out.json(work.value)),
  'no-content': (out, work) => (work.end(), (work.produced = ''), out.noContent()),
  throws() {
    throw failure();
  },
  'answers-then-throws'(out, work) {
    out.send(work.value);
    throw failure();
  },
  async 'works-on'(out, work) {
    out.send(work.value);
    await work.pause();
    work.end();
    return out.sent;
  },
  'wait-until'(out, work) {
    const job = work.pause().then(() => work.end());
    out.lock?.waitUntil(job);
    return out.json(work.value);
  },
  callback: (out, work) => (work.end(), out.send(work.value)),
  async raw(out, work) {
    const res = beginRaw(out, work);
    await work.pause();
    work.end();
    res.end(work.halves[1]);
    return out.sent;
  },
  'one-chunk': (out, work) => (work.end(), out.oneChunk(work.text)),
  'many-chunks': (out, work) => pulled(out, work, () => work.halves[1].match(/.{1,8000}/g)!),
  'stream-fails': (out, work) =>
    pulled(out, work, () => {
      work.end();
      throw failure();
    }),
  /** A job that feeds the response, and goes on when its client has left. */
  pipes: (out, work) =>
    out.push(async (write) => {
      const [head, tail] = work.halves;
      if (work.timedOut.hasCome) work.end();
      write((work.produced = head));
      const showLife = () => work.closed.hasCome && write(((work.produced += ' '), ' '));
      const timer = setInterval(showLife, 10);
      await work.pause();
      clearInterval(timer);
      work.end();
      write(((work.produced += tail), tail));
    }),
  /** A stream that nothing feeds or ends. Hono's `stream()` would show a callback at work. */
  stalls(out, work) {
    if (work.cell.stack === 'hono') return pulled(out, work, () => gate<never>().opened);
    work.endWithResponse();
    return out.push((write) => (write(work.halves[0]), work.paused.mark(), gate().opened));
  },
  async 'writes-then-throws'(out, work) {
    beginRaw(out, work);
    await work.pause();
    work.end();
    throw failure();
  },
  'destroys-socket'(out, work) {
    work.end();
    out.raw().req.socket.destroy();
    return out.sent;
  },
  'sends-events'(out, work) {
    const res = beginRaw(out, work);
    const timer = setInterval(() => res.write(' '), 10);
    void work.closed.come.then(() => clearInterval(timer));
    work.endWithResponse();
    work.paused.mark();
    return out.sent;
  },
  'never-answers': (out, work) => (work.end(), out.raw(), out.sent),
};

function beginRaw(out: Responder, work: Work): ServerResponse {
  const res = out.raw().writeHead(STATUS, OWN_HEADERS);
  res.write(work.halves[0]);
  return res;
}

/** A source that works only while it is read. */
function pulled(out: Responder, work: Work, rest: () => string[] | Promise<never>) {
  async function* chunks() {
    yield Buffer.from(work.halves[0]);
    await work.pause();
    for (const chunk of await rest()) yield Buffer.from(chunk);
    work.end();
  }
  work.endWithResponse();
  return out.stream(chunks());
}

/** What the server behind a proxy does. The lock can cover it only while the client waits. */
export async function answerAsUpstream(res: ServerResponse, work: Work) {
  work.endWithResponse();
  await work.start();
  res.writeHead(STATUS, OWN_HEADERS).write(work.halves[0]);
  await work.pause();
  work.end();
  res.end(work.halves[1]);
}

async function readUpload(out: Responder) {
  let length = 0;
  for await (const chunk of out.upload()) length += chunk.length;
  // Over HTTP/2, an upload that was cut off ends like any other.
  if (length < UPLOAD.length) throw new Error('The upload was cut off.');
}

/** The handler of every request. Only the first one ends as the cell says. */
export async function handle(out: Responder, work: Work, upstream: string) {
  const { handler, upload } = work.cell;
  if (out.header('x-attempt') !== '1') {
    if (out.header('idempotency-key') === 'first') work.runs++;
    if (upload === 'streamed') await readUpload(out);
    return DIRECT.includes(handler) ? (out.send({}), out.sent) : out.json({});
  }
  work.signal = out.lock?.signal;
  work.reading.mark();
  if (upload === 'streamed') await readUpload(out);
  if (handler === 'proxies') return out.proxy(upstream);
  await work.start();
  // An application checks this before it writes to a response that a timeout may have ended.
  const writes = out.writesAtOnce || DIRECT.includes(handler);
  if (work.timedOut.hasCome && writes && !['throws', 'callback'].includes(handler))
    return (work.end(), out.sent);
  try {
    return ENDINGS[handler](out, work);
  } catch (error) {
    work.end();
    throw error;
  }
}
