import { getRequestListener } from '@hono/node-server';
import * as reqlock from '../../../src/adapters/fetch/index.js';
import type { Cell } from '../axes.js';
import { OWN_HEADERS, STATUS } from '../work.js';
import { wrap, type Plan, type Responder, type Stack } from './stack.js';

type Handler = (request: Request) => Promise<Response>;

const attemptOf = (request: Request) => request.headers.get('x-attempt')!;

function withHeaders(response: Response, more: Record<string, string>, body = response.body) {
  const headers = new Headers(response.headers);
  for (const [name, value] of Object.entries(more)) headers.set(name, value);
  if (body !== response.body) headers.delete('content-length');
  return new Response(body, { status: response.status, headers });
}

function around(kind: Cell['before'], { work }: Plan, inner: Handler): Handler {
  const all: Record<Cell['before'], Handler> = {
    nothing: inner,
    async compression(request) {
      const response = await inner(request);
      const isWanted = request.headers.get('accept-encoding') === 'gzip';
      if (!isWanted || !response.body || response.headers.has('content-encoding')) return response;
      const body = response.body.pipeThrough(new CompressionStream('gzip'));
      return withHeaders(response, { 'content-encoding': 'gzip' }, body);
    },
    session: async (request) =>
      withHeaders(await inner(request), { 'set-cookie': `session=${attemptOf(request)}` }),
    timeout(request) {
      if (attemptOf(request) !== '1') return inner(request);
      const tooSlow = work.timedOut.come.then(() => new Response('Too slow', { status: 503 }));
      return Promise.race([inner(request), tooSlow]);
    },
    header: async (request) => withHeaders(await inner(request), { 'x-late': attemptOf(request) }),
    wrapper: wrap(inner),
  };
  return all[kind];
}

function responder(request: Request): Responder {
  const answer = (body: BodyInit | null, status = STATUS) =>
    new Response(body, { status, headers: OWN_HEADERS });
  const lacking = (): never => {
    throw new Error('A fetch handler has no response object. See gaps.ts.');
  };
  return {
    lock: reqlock.lockOf(request),
    header: (name) => request.headers.get(name),
    upload: () => request.body!,
    json: (value) => Response.json(value, { status: STATUS, headers: OWN_HEADERS }),
    noContent: () => answer(null, 204),
    oneChunk: (text) => answer(ReadableStream.from([Buffer.from(text)])),
    stream: (chunks) => answer(ReadableStream.from(chunks)),
    push(job) {
      const { readable, writable } = new TextEncoderStream();
      const writer = writable.getWriter();
      // Both fail once the client has left.
      void job((chunk) => writer.write(chunk).catch(() => {})).then(() =>
        writer.close().catch(() => {}),
      );
      return answer(readable);
    },
    proxy: async (url) => answer((await fetch(url)).body),
    send: lacking,
    raw: lacking,
    sent: undefined,
  };
}

export const fetchStack: Stack = (plan) => {
  const { cell, guards, locker } = plan;
  let handler = around(cell.after, plan, async (request) => {
    if (cell.upload === 'json') await request.json();
    return (await plan.handle(responder(request))) as Response;
  });
  for (const { name, options } of guards.toReversed())
    handler = reqlock[name](locker, options, handler);
  return getRequestListener(around(cell.before, plan, handler));
};
