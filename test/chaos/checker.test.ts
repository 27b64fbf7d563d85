import { expect } from 'chai';
import { check } from './checker.js';
import type { Cut, Hold, Wipe } from './history.js';

const READ = { kind: 'read' } as const;
const PERMIT = { kind: 'permits', permits: 2 } as const;

function hold(client: string, from: number, until: number, rest: Partial<Hold> = {}): Hold {
  const usual = { keys: ['k'], kind: 'plain' as const, permits: 1, leaseMs: 100 };
  return { ...usual, client, askedAt: from - 1, from, until, ...rest };
}

function fenced(client: string, from: number, token: number, rest: Partial<Hold> = {}) {
  return hold(client, from, from + 5, { kind: 'fenced', token, ...rest });
}

function deletion(at: number, fields: string[], key = 'k'): Wipe {
  return { cause: 'deletion', key, fields, from: at, to: at + 1 };
}

function dataLoss(at: number): Wipe {
  return { cause: 'data loss', from: at, to: at + 1 };
}

type Case = [title: string, holds: Hold[], wipes?: Wipe[]];
const overlapping = [hold('a', 10, 50), hold('b', 30, 40)];
const lateWaiter = (client: string, from: number) => hold(client, from, 50, { askedAt: 5 });

const CLEAN: Case[] = [
  ['holders in turn, recorded in any order', [hold('b', 20, 30), hold('a', 10, 20)]],
  ['holders of different keys', [hold('a', 10, 50), hold('b', 20, 30, { keys: ['other'] })]],
  ['readers together', [hold('a', 10, 50, READ), hold('b', 20, 30, READ)]],
  ['as many holders as permits', [hold('a', 10, 50, PERMIT), hold('b', 20, 30, PERMIT)]],
  ['a holder that was told at first sight', [hold('a', 10, 50), hold('b', 20, 0)]],
  ['tokens that rise with gaps', [fenced('a', 10, 1), fenced('b', 20, 4)]],
];

const OVERLAPS: Case[] = [
  ['two holders', overlapping],
  ['two holders in one process', [hold('a', 10, 50), hold('a', 30, 40)]],
  ['a writer beside a reader', [hold('a', 10, 50, READ), hold('b', 20, 30, { kind: 'write' })]],
  ['a reader beside a permit', [hold('a', 10, 50, READ), hold('b', 20, 30, PERMIT)]],
  ['one holder more than permits', [10, 20, 30].map((from) => hold('a', from, 50, PERMIT))],
  ['one shared key of several', [hold('a', 10, 50, { keys: ['j', 'k'] }), hold('b', 20, 30)]],
  ['a deletion of another key', overlapping, [deletion(20, ['a:1'], 'other')]],
  ['a deletion that found nothing', overlapping, [deletion(20, [])]],
  ["a deletion of a third process's field", overlapping, [deletion(20, ['c:1'])]],
  ['a deletion before either asked', overlapping, [deletion(2, ['a:1'])]],
  ['a deletion after the overlap began', overlapping, [deletion(35, ['a:1'])]],
  ['a data loss before either asked', overlapping, [dataLoss(2)]],
  [
    'a holder still untold a lease after the deletion',
    [hold('a', 10, 122), hold('b', 30, 40)],
    [deletion(20, ['a:1'])],
  ],
  [
    'a holder whose field proved intact',
    [hold('a', 10, 50, { intact: true }), hold('b', 30, 40)],
    [deletion(20, ['a:1'])],
  ],
  [
    'two holders beyond the one field deleted',
    [hold('a', 10, 50), lateWaiter('a', 30), lateWaiter('a', 31)],
    [deletion(20, ['a:1'])],
  ],
  [
    'two holders beyond the one that a data loss can have hit',
    [hold('a', 10, 50), lateWaiter('b', 30), lateWaiter('c', 31)],
    [dataLoss(20)],
  ],
];

const BAD_TOKENS: Case[] = [
  ['a repeated token', [fenced('a', 10, 2), fenced('b', 20, 2)]],
  ['a falling token', [fenced('a', 10, 2), fenced('b', 20, 1)]],
  ['a missing token', [fenced('a', 10, 2), hold('b', 20, 25, { kind: 'fenced' })]],
  ['a fall across a deletion', [fenced('a', 10, 2), fenced('b', 20, 1)], [deletion(16, ['a:1'])]],
  ['a fall long after a data loss', [fenced('a', 10, 2), fenced('b', 20, 1)], [dataLoss(2)]],
];

const EXCUSED: [excuse: string, ...Case][] = [
  ['overlap after deletion', 'a deleted holder', overlapping, [deletion(20, ['a:1'])]],
  [
    'overlap after deletion',
    'a deleted cooldown',
    [hold('a', 10, 50, { cooled: true }), hold('b', 30, 40)],
    [deletion(20, ['cooldown'])],
  ],
  [
    'overlap after data loss',
    'readers whose data was lost',
    [hold('a', 10, 50, READ), hold('b', 11, 50, READ), hold('c', 30, 40, { kind: 'write' })],
    [dataLoss(20)],
  ],
  [
    'token counter reset by data loss',
    'a lost counter',
    [fenced('a', 10, 9), fenced('b', 30, 1), fenced('a', 40, 2)],
    [dataLoss(20)],
  ],
  [
    'stale token after deletion',
    'a grant that arrived after its deletion',
    [fenced('b', 30, 2), fenced('a', 40, 1, { askedAt: 10 })],
    [deletion(20, ['a:1'])],
  ],
];

describe('the checker', () => {
  function judge(holds: Hold[], wipes: Wipe[] = []) {
    const { violations, excused } = check(holds, wipes);
    return { rules: violations.map(({ rule }) => rule), excused: excused.counts };
  }

  for (const [title, holds] of CLEAN) {
    it(`accepts ${title}`, () => {
      expect(judge(holds)).to.deep.equal({ rules: [], excused: {} });
    });
  }

  for (const [title, holds, wipes] of OVERLAPS) {
    it(`finds an overlap: ${title}`, () => {
      expect(judge(holds, wipes).rules).to.deep.equal(['overlap']);
    });
  }

  for (const [title, holds, wipes] of BAD_TOKENS) {
    it(`finds ${title}`, () => {
      expect(judge(holds, wipes).rules).to.deep.equal(['token']);
    });
  }

  for (const [excuse, title, holds, wipes] of EXCUSED) {
    it(`excuses and counts ${title}`, () => {
      expect(judge(holds, wipes)).to.deep.equal({ rules: [], excused: { [excuse]: 1 } });
    });
  }
});

describe('the chaos checker, on a holder that stalls', () => {
  const stall = { from: 1000, to: 2000 };
  const cut = (from: number, client = 'a') => [{ client, from, to: from }];
  const overlaps = (first: Hold, cuts: Cut[]) =>
    check([first, hold('b', 1900, 1950)], [], cuts).violations.length;

  it('excuses its overlap if its subscription was cut meanwhile', () => {
    expect(overlaps(hold('a', 900, 2005, { stall }), cut(1200))).to.equal(0);
  });

  it('excuses neither a stall nor a cut alone, nor a holder that is not told when it wakes', () => {
    for (const cuts of [[], cut(1200, 'b'), cut(100), cut(1950)])
      expect(overlaps(hold('a', 900, 2005, { stall }), cuts)).to.equal(1);
    expect(overlaps(hold('a', 900, 2005), cut(1200))).to.equal(1);
    expect(overlaps(hold('a', 900, 3000, { stall }), cut(1200))).to.equal(1);
  });
});
