const NEIGHBOURS = ['nothing', 'compression', 'session', 'timeout', 'header', 'wrapper'] as const;

/** A cell of the table has one value of each axis. */
export const AXES = {
  stack: [
    'express4',
    'express5',
    'koa2',
    'koa3',
    'fastify',
    'hono',
    'nest-express',
    'nest-fastify',
    'fetch',
  ],
  protocol: ['http1', 'http2'],
  /** 'table' is the route table for a lock, and the whole application for `idempotent`. */
  mount: ['middleware', 'wrapper', 'table'],
  /** 'cooldown' is `lockAction` with that option. 'both' is `idempotent` and then `lockAction`. */
  guard: ['lock', 'cooldown', 'idempotent', 'both'],
  /** See handlers.ts. */
  handler: [
    'returns',
    'no-content',
    'throws',
    'answers-then-throws',
    'works-on',
    'wait-until',
    'callback',
    'raw',
    'one-chunk',
    'many-chunks',
    'pipes',
    'proxies',
    'stalls',
    'stream-fails',
    'writes-then-throws',
    'destroys-socket',
    'sends-events',
    'never-answers',
  ],
  /** The response's body: some bytes, or 200 KB. */
  body: ['small', 'large'],
  /** The request's body. A parser reads 'json' before the guard, and the handler reads 'streamed'. */
  upload: ['none', 'json', 'streamed'],
  client: ['stays', 'leaves-upload', 'leaves-handler', 'leaves-response'],
  /** What is mounted before the guard, and what after it. See stacks/stack.ts. */
  before: NEIGHBOURS,
  after: NEIGHBOURS,
  store: ['memory', 'redis'],
  /** `watchdogTimeout`. The handler works for more than two short periods. No test waits for a long one. */
  period: ['default', 'short'],
} as const;

export type Axis = keyof typeof AXES;
export type Cell = { [A in Axis]: (typeof AXES)[A][number] };
/** The cells that have one of the listed values on each listed axis. */
export type Pattern = { [A in Axis]?: readonly Cell[A][] };

/** A request on which nothing special happens. */
export const PLAIN_CELL: Cell = {
  stack: 'express5',
  protocol: 'http1',
  mount: 'wrapper',
  guard: 'lock',
  handler: 'returns',
  body: 'small',
  upload: 'json',
  client: 'stays',
  before: 'nothing',
  after: 'nothing',
  store: 'memory',
  period: 'default',
};

export const AXIS_NAMES = Object.keys(AXES) as Axis[];

export function matches(cell: Partial<Cell>, pattern: Pattern) {
  for (const axis in pattern) {
    if (!(pattern[axis as Axis] as unknown[]).includes(cell[axis as Axis])) return false;
  }
  return true;
}

export function allBut<A extends Axis>(axis: A, ...values: Cell[A][]) {
  return (AXES[axis] as readonly Cell[A][]).filter((value) => !values.includes(value));
}

/** The text that `parsePattern` reads. */
export function formatCell(cell: Cell) {
  return AXIS_NAMES.map((axis) => `${axis}=${cell[axis]}`).join(' ');
}

export function formatPattern(pattern: Pattern) {
  return Object.entries(pattern)
    .map(([axis, values]) => `${axis}=${values}`)
    .join(' ');
}

/** Reads text such as 'stack=koa2,koa3 client=stays'. */
export function parsePattern(text = ''): Pattern {
  const terms = text.split(/\s+/).filter(Boolean);
  return Object.fromEntries(
    terms.map((term) => {
      const [axis, ...values] = term.split(/[=,]/) as [Axis, ...string[]];
      const known: readonly string[] | undefined = AXES[axis];
      if (!known) throw new Error(`"${axis}" is none of the axes: ${AXIS_NAMES.join(', ')}`);
      if (values.length > 0 && values.every((each) => known.includes(each))) return [axis, values];
      throw new Error(`"${term}" must list values of ${axis}: ${known.join(', ')}`);
    }),
  );
}
