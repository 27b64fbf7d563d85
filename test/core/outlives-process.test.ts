import { expect } from 'chai';
import sinon from 'sinon';
import { engineOf } from '../../src/core/engine.js';
import type { Locker } from '../../src/index.js';
import { memoryLocker } from './in-memory.js';

describe('whether a lock outlives its process', () => {
  const cases: Record<string, [(locker: Locker) => Promise<unknown>, boolean]> = {
    'lock with its own lease': [(locker) => locker.lock('k', { expireTime: 500 }), true],
    'tryLock with its own lease': [(locker) => locker.tryLock('k', { expireTime: 500 }), true],
    'lock with the lease of the defaults': [(locker) => locker.lock('k', { timeOut: 5 }), false],
    'lock with a renewed lease': [(locker) => locker.lock('k', { expireTime: -1 }), false],
    withLock: [(locker) => locker.withLock('k', () => {}, { expireTime: 500 }), false],
  };
  for (const [call, [take, outlives]] of Object.entries(cases)) {
    it(`${call}: ${outlives ? 'yes' : 'no'}`, async () => {
      const locker = memoryLocker({ defaults: { expireTime: 60_000 } });
      const acquire = sinon.spy(engineOf(locker, 'test').store, 'acquire');
      await take(locker);
      expect(acquire.args.map(([claim]) => !!claim.outlivesProcess)).to.eql([outlives]);
      await locker.close({ drainMs: 0 });
    });
  }
});
