import { allBut, matches, type Cell, type Pattern } from './axes.js';
import { DIRECT } from './handlers.js';

const EXPRESS = ['express4', 'express5'] as const;
const KOA = ['koa2', 'koa3'] as const;
const NEST = ['nest-express', 'nest-fastify'] as const;

/** These end in the same way whether their client is there or not. */
const PLAIN = ['returns', 'no-content', 'throws', 'works-on', 'wait-until', 'callback'] as const;
/** These never complete their response, so their client has to give up. */
const NEVER_DONE = [
  'stalls',
  'stream-fails',
  'writes-then-throws',
  'destroys-socket',
  'sends-events',
  'never-answers',
] as const;

/** The cells that cannot exist, by the capability that they lack. Each is reported as skipped. */
export const GAPS: [lacks: string, cells: Pattern][] = [
  ['HTTP/2', { stack: [...EXPRESS, 'nest-express'], protocol: ['http2'] }],
  ['middleware functions', { stack: NEST, mount: ['middleware'] }],
  [
    'idempotent for a whole application',
    { stack: NEST, mount: ['table'], guard: ['idempotent', 'both'] },
  ],
  ['middleware and a route table', { stack: ['fetch'], mount: ['middleware', 'table'] }],
  ['a response object', { stack: ['fetch'], handler: DIRECT }],
  // The function that reqlock wraps has returned, and nothing shows the one that it has left behind.
  ['a way to see a handler behind its own timeout', { stack: ['fetch'], after: ['timeout'] }],
  // Its key stays for one period after the stream is cancelled, however long the job takes.
  [
    'a way to see the job behind a web stream',
    { stack: ['fetch'], handler: ['pipes'], client: ['leaves-handler', 'leaves-response'] },
  ],
  ['callback handlers', { stack: [...KOA, 'hono'], handler: ['callback'] }],
  [
    'a place between a wrapper and its handler',
    {
      stack: allBut('stack', ...NEST, 'fetch'),
      mount: ['wrapper'],
      after: allBut('after', 'nothing', 'wrapper'),
    },
  ],
  [
    "a way to see a Nest handler from its platform's table",
    { stack: NEST, mount: ['table'], after: ['timeout'] },
  ],
  [
    "a way to see a Nest handler from its platform's table",
    { stack: NEST, mount: ['table'], handler: ['callback'], period: ['short'] },
  ],
  [
    "a way to see a Nest handler from its platform's table",
    { stack: NEST, mount: ['table'], handler: ['pipes', 'stalls'], client: ['leaves-handler'] },
  ],
  // Without reqlock too, Fastify then sends the error into the answer, or ends the process.
  ...(
    [
      { stack: ['fastify', 'nest-fastify'], before: ['compression'] },
      { stack: ['fastify'], after: ['compression'] },
      { stack: ['nest-fastify'], protocol: ['http2'], body: ['large'] },
    ] as Pattern[]
  ).map((cells): [string, Pattern] => [
    'a way to survive a throw while it sends',
    { ...cells, handler: ['answers-then-throws'] },
  ]),
  ['middleware after its decorators', { stack: NEST, after: ['compression', 'session'] }],
  ...allBut('after', 'nothing', 'wrapper').map((neighbour): [string, Pattern] => [
    'a use for one neighbour on both sides',
    { before: [neighbour], after: [neighbour] },
  ]),
  ['an upload to cut off', { upload: ['none'], client: ['leaves-upload'] }],
  [
    'a response to leave',
    { handler: ['never-answers', 'destroys-socket'], client: ['leaves-response'] },
  ],
  // Such a handler shows nothing until it tries to answer, and is waited for during one period.
  ...['before', 'after'].map((side): [string, Pattern] => [
    'a sign of work after a timeout',
    { period: ['short'], handler: ['callback'], [side]: ['timeout'] },
  ]),
  [
    'a timeout interceptor that waits for a callback',
    { stack: NEST, handler: ['callback'], after: ['timeout'] },
  ],
  [
    "a way to see a Nest handler from its platform's table",
    { stack: NEST, mount: ['table'], handler: ['callback'], before: ['timeout'] },
  ],
  // These keys may stay for two periods.
  ...(
    [
      { handler: NEVER_DONE },
      { client: ['leaves-upload'], upload: ['streamed'] },
      // Nobody reads the body that comes after the timeout's answer.
      { stack: ['fetch'], before: ['timeout'], body: ['large'] },
      // The upstream may work on after the timeout, and the proxy then drops its answer without a sign.
      { stack: EXPRESS, handler: ['proxies'], before: ['timeout'] },
      { stack: EXPRESS, handler: ['proxies'], after: ['timeout'] },
      { client: ['leaves-upload'], stack: ['nest-express'], mount: ['table'] },
      {
        client: ['leaves-handler', 'leaves-response'],
        handler: allBut('handler', ...PLAIN, 'raw', ...NEVER_DONE),
      },
      { client: ['leaves-handler', 'leaves-response'], protocol: ['http2'], body: ['large'] },
    ] as Pattern[]
  ).map((cells): [string, Pattern] => [
    'a minute to wait for two default periods',
    { ...cells, period: ['default'] },
  ]),
];

/** False if some values of the cell, which need not have all of them yet, exclude each other. */
export function isPossible(cell: Partial<Cell>) {
  return !GAPS.some(([, cells]) => matches(cell, cells));
}

export function neverCompletes({ handler }: Cell) {
  return (NEVER_DONE as readonly string[]).includes(handler);
}
