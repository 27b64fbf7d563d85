import { expect } from 'chai';
import { rejection } from '../support/wait.js';
import { memoryLocker } from './in-memory.js';

describe('options that resemble those of an earlier call', () => {
  it('count as they are now, after a change, an addition or a removal', async () => {
    const locker = memoryLocker();
    const keyUnder = (options: object) => locker.withLock('k', ({ keys }) => keys[0], options);
    const options: Record<string, unknown> = { timeOut: 5, namespace: 'a' };
    expect([await keyUnder(options), await keyUnder(options)]).to.eql(['a:k', 'a:k']);
    options.namespace = 'b';
    expect(await keyUnder(options)).to.equal('b:k');
    expect(await keyUnder({ timeOut: 5 })).to.equal('RedisLock:k');
    expect(await keyUnder(Object.assign(Object.create(options), { timeOut: 5 }))).to.equal('b:k');
  });

  it('are still checked', async () => {
    const locker = memoryLocker();
    for (const good of [{}, { timeOut: 5, name: undefined }])
      await locker.withLock('k', () => {}, good);
    for (const bad of [
      null,
      5,
      [],
      { timeOut: 5, timeout: undefined },
      { timeOut: '5', name: undefined },
    ]) {
      const error = await rejection(locker.withLock('k', () => {}, bad as never));
      expect(error, JSON.stringify(bad)).to.include({ code: 'LOCK_CONFIG_INVALID' });
    }
  });
});
