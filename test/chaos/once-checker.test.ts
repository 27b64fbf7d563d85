import { expect } from 'chai';
import type { Ending, Replay, Run, Wipe } from './history.js';
import { checkOnce, type OnceHistory } from './once-checker.js';

function run(id: string, from: number, ending: Ending = 'recorded', key = 'k'): Run {
  return {
    key,
    id,
    digest: id,
    askedAt: from - 1,
    from,
    leaseMs: 100,
    ending,
    endedAt: from + 300,
  };
}

function replay(id: string, at: number, rest: Partial<Replay> = {}): Replay {
  return { key: 'k', id, digest: id, askedAt: at - 1, at, ...rest };
}

function deletion(at: number, key = 'k'): Wipe {
  return { cause: 'deletion', key, fields: ['record'], from: at, to: at + 1 };
}

type Cases = Record<string, Partial<OnceHistory>>;
const once = [run('a:1', 10)];
const twice = [run('a:1', 10), run('b:1', 200)];
const afterLoss = [run('a:1', 10, 'lost lease'), run('b:1', 200)];

const CLEAN: Cases = {
  'an unknown outcome, and then the late response': {
    runs: once,
    unknowns: [replay('', 20)],
    replays: [replay('a:1', 30)],
  },
  'one run and its replays': { runs: once, replays: [replay('a:1', 30), replay('a:1', 20)] },
  'runs of different keys': { runs: [...once, run('b:1', 10, 'recorded', 'other')] },
};

const REPEATS: Cases = {
  'a handler that starts again, long after a kill': {
    runs: [run('a:1', 10, 'final'), run('b:1', 200, 'final')],
    killed: ['a'],
  },
  'a run after a delayed write was confirmed': {
    runs: [run('a:1', 10, 'delayed write'), run('b:1', 400)],
    mayReclaim: true,
  },
  'a run after a record': { runs: twice },
  'a run within the lease of a failed write': {
    runs: [run('a:1', 10, 'failed write'), run('b:1', 50)],
  },
  'a run after a record, which then lost its own lease': {
    runs: [...once, run('b:1', 200, 'lost lease')],
  },
  'a run after a replay of a write that seemed to fail': {
    runs: [run('a:1', 10, 'failed write'), run('b:1', 200)],
    replays: [replay('a:1', 150)],
  },
  'a run after a replay of a killed process': {
    runs: [run('b:1', 200)],
    replays: [replay('a:1', 150)],
    killed: ['a'],
  },
  'a deletion of another key': { runs: twice, wipes: [deletion(50, 'other')] },
  'a deletion before both': { runs: twice, wipes: [deletion(2)] },
  'a deletion after both': { runs: twice, wipes: [deletion(300)] },
  'a third run after one deletion': { runs: [...twice, run('c:1', 400)], wipes: [deletion(50)] },
};

const BAD_REPLAYS: Cases = {
  'an unknown outcome after a replay': {
    runs: once,
    replays: [replay('a:1', 20)],
    unknowns: [replay('', 30)],
  },
  'other content': { runs: once, replays: [replay('a:1', 20, { digest: 'other' })] },
  "another key's response": { runs: once, replays: [replay('a:1', 20, { key: 'other' })] },
  'a response that nobody gave': { replays: [replay('a:1', 20)], killed: ['b'] },
  'a record that was overwritten': {
    runs: afterLoss,
    replays: [replay('b:1', 300), replay('a:1', 400)],
  },
  "a killed process's response that changes": {
    replays: [replay('a:1', 20), replay('a:1', 30, { digest: 'other' })],
    killed: ['a'],
  },
};

const EXCUSED: Cases = {
  'repeat after lost lease': {
    runs: [run('a:1', 10, 'lost lease'), run('b:1', 50)],
    replays: [replay('b:1', 300)],
    mayReclaim: true,
  },
  'repeat after failed write': { runs: [run('b:1', 200), run('a:1', 10, 'failed write')] },
  'repeat after delayed write': { runs: [run('a:1', 10, 'delayed write'), run('b:1', 200)] },
  'repeat after deletion': {
    runs: twice,
    replays: [replay('a:1', 20), replay('b:1', 300)],
    wipes: [deletion(50)],
  },
  'repeat after data loss': { runs: twice, wipes: [{ cause: 'data loss', from: 50, to: 51 }] },
  'replay whose first response died with its process': {
    replays: [replay('a:1', 20)],
    killed: ['a'],
  },
};

describe('the checker of runs and replays', () => {
  function judge(history: Partial<OnceHistory>) {
    const nothing = {
      runs: [],
      replays: [],
      unknowns: [],
      wipes: [],
      killed: [],
      mayReclaim: false,
    };
    const { violations, excused } = checkOnce({ ...nothing, ...history });
    return { rules: violations.map(({ rule }) => rule), excused: excused.counts };
  }

  for (const [title, history] of Object.entries(CLEAN)) {
    it(`accepts ${title}`, () => expect(judge(history)).to.deep.equal({ rules: [], excused: {} }));
  }

  for (const [title, history] of Object.entries(REPEATS)) {
    it(`finds a repeat: ${title}`, () => expect(judge(history).rules).to.deep.equal(['repeat']));
  }

  for (const [title, history] of Object.entries(BAD_REPLAYS)) {
    it(`finds a bad replay: ${title}`, () =>
      expect(judge(history).rules).to.deep.equal(['replay']));
  }

  for (const [excuse, history] of Object.entries(EXCUSED)) {
    it(`excuses and counts a ${excuse}`, () => {
      expect(judge(history)).to.deep.equal({ rules: [], excused: { [excuse]: 1 } });
    });
  }
});
