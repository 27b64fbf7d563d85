// What reqlock aims for, each worked out from the medians of one setting.
import { COMMANDS, GROWTH, HEAP, P99, RATE, REDIS_CPU, RENEWALS } from './rows.js';

const isPeer = (name) => !name.startsWith('reqlock') && name !== 'unlocked';

/** The name of the peer with the highest rate. */
function bestPeer(row) {
  const rate = (name) => row[name][RATE].median;
  return Object.keys(row)
    .filter(isPeer)
    .sort((a, b) => rate(b) - rate(a))[0];
}

function lowestOfPeers(row, metric) {
  return Math.min(
    ...Object.keys(row)
      .filter(isPeer)
      .map((name) => row[name][metric].median),
  );
}

const own = (metric) => (row, us) => row[us][metric].median;
const over = (metric, pick) => (row, us) => row[us][metric].median / row[pick(row)][metric].median;

const atLeast = (row, what, value, bound) => ({
  row,
  what,
  value,
  goal: `≥ ${bound}`,
  meets: (x) => x >= bound,
});
const atMost = (row, what, value, bound) => ({
  row,
  what,
  value,
  goal: `≤ ${bound}`,
  meets: (x) => x <= bound,
});

export const targets = [
  atLeast('one caller', "rate ÷ best peer's", over(RATE, bestPeer), 0.8),
  atLeast('64 callers', "rate ÷ best peer's", over(RATE, bestPeer), 2.5),
  atMost('64 callers', "Redis CPU ÷ that peer's", over(REDIS_CPU, bestPeer), 0.5),
  atLeast('hot key', "hand-offs ÷ best peer's", over(RATE, bestPeer), 1.1),
  atLeast(
    'hot key',
    "lowest peer's p99 wait ÷ ours",
    (row, us) => lowestOfPeers(row, P99) / row[us][P99].median,
    10,
  ),
  atMost('hot key', 'commands per hand-off', own(COMMANDS), 2),
  ...['Express', 'Koa'].flatMap((row) => [
    atLeast(row, "rate ÷ best peer's", over(RATE, bestPeer), 1.2),
    atLeast(
      row,
      'rate ÷ unlocked',
      over(RATE, () => 'unlocked'),
      0.8,
    ),
  ]),
  atMost('10,000 locks', RENEWALS, own(RENEWALS), 100),
  atMost('10,000 locks', HEAP, own(HEAP), 2048),
  ...['640 callers', '640 waiters', '100,000 locks'].map((row) =>
    atMost(row, GROWTH, own(GROWTH), 1.5),
  ),
];
