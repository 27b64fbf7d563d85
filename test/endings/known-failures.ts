import { matches, type Cell, type Pattern } from './axes.js';
import type { Violation } from './oracle.js';

const LEAVES = ['leaves-upload', 'leaves-handler', 'leaves-response'] as const;
const NEVER_DONE = [
  'stalls',
  'stream-fails',
  'writes-then-throws',
  'destroys-socket',
  'sends-events',
  'never-answers',
] as const;

/** Wrong results that have yet to be mended. ENDINGS_STRICT=1 reports them too. */
const KNOWN: [rules: Violation['rule'][] | 'any', cells: Pattern][] = [
  [['exclusion', 'release', 'cooldown', 'once', 'replay'], { client: LEAVES }],
  ['any', { handler: [...NEVER_DONE, 'answers-then-throws'] }],
  ['any', { before: ['timeout'] }],
  ['any', { after: ['timeout'] }],
  [['exclusion', 'cooldown'], { handler: ['works-on'] }],
  [['exclusion'], { before: ['session'] }],
  ['any', { stack: ['fetch'] }],
  [['release'], { store: ['redis'] }],
  [['replay'], { before: ['header', 'session'] }],
  [['replay'], { stack: ['fastify'], after: ['header'] }],
  [['wire', 'replay'], { stack: ['hono'] }],
];

export function isKnown(cell: Cell, { rule }: Violation) {
  if (process.env.ENDINGS_STRICT) return false;
  return KNOWN.some(
    ([rules, cells]) => matches(cell, cells) && (rules === 'any' || rules.includes(rule)),
  );
}

/** A key that is known to stay held is not waited for at length. */
export function patienceFor(cell: Cell) {
  return isKnown(cell, { rule: 'release', problem: '' }) && cell.period === 'short'
    ? 400
    : undefined;
}
