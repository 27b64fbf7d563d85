import { expect } from 'chai';
import { gate } from '../support/wait.js';
import { memoryLocker, track, withFakeClock } from './in-memory.js';

const READ = { mode: 'read' } as const;

describe('a read while a writer waits', () => {
  const clock = withFakeClock();

  for (const reentrant of [false, true]) {
    for (const timeOut of [0, 5000]) {
      it(`is let in only under a read of that key (reentrant ${reentrant}, timeOut ${timeOut})`, async () => {
        const locker = memoryLocker({ reentrant });
        const writerWaits = gate();
        const read = (key: string, work: () => unknown) =>
          locker.withLock(key, work, { ...READ, timeOut });
        const readAgain = () => writerWaits.opened.then(() => read('k', () => {}));
        const nested = track(
          read('k', () => read('between', () => locker.withLock('plain', readAgain))),
        );
        await locker.lock('k', READ);
        const underOtherKey = track(read('other', readAgain));
        const writer = track(locker.lock('k', { mode: 'write', timeOut: 5000 }));
        await clock.pass(10);
        writerWaits.open();
        await clock.pass(10);
        expect([nested.state, writer.state]).to.eql(['granted', 'pending']);
        expect(underOtherKey.state).to.equal(timeOut ? 'pending' : 'LOCK_BUSY');
      });
    }
  }
});
