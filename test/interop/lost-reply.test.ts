import { expect } from 'chai';
import { running } from '../faults/scripts.js';
import { FaultProxy } from '../support/proxy.js';
import { rejection } from '../support/wait.js';
import { OLDEST } from './support/build.js';
import { singleServer } from './support/jvm.js';
import { describeEachVersion } from './support/world.js';

describeEachVersion('an acquire whose reply is lost', (world) => {
  let proxy: FaultProxy;

  beforeEach(async () => {
    proxy = await FaultProxy.start(world.server.port);
    world.afterTest(() => proxy.stop());
  });

  it('in Node leaves no orphan in the way of Java', async () => {
    const locker = world.newLocker({ redis: proxy.url });
    // The first use loads the script, and its NOSCRIPT must not be the reply that is dropped.
    await locker.withLock('a', () => {});
    const [lock] = await Promise.all([locker.lock('a'), proxy.dropNextReply(running('acquire'))]);
    expect(await world.redis.hvals('a')).to.deep.equal(['1']);
    expect(await world.java.tryLock('a')).to.equal(null);
    expect(await lock.unlock()).to.equal(true);
    expect(await world.java.tryLock('a')).to.not.equal(null);
  });

  it('in Java leaves a hold that Node respects, and that forceUnlock frees', async () => {
    const client = await world.jvm.connect(singleServer(proxy.url, { timeout: 1000 }));
    world.afterTest(client.disconnect);
    const thread = client.newThread();
    await thread.tryLock('a');
    await thread.unlock('a');

    const dropped = proxy.dropNextReply();
    if (world.version === OLDEST) {
      // It sends the script again, which counts as a re-entry that one unlock does not undo.
      expect(await thread.tryLock('a')).to.equal(true);
      await thread.unlock('a');
    } else {
      expect((await rejection(thread.tryLock('a'))).message).to.include('ResponseTimeout');
    }
    await dropped;
    expect(await world.redis.hgetall('a')).to.deep.equal({ [await thread.owner()]: '1' });
    expect(await world.node.tryLock('a')).to.equal(null);
    expect(await world.node.forceUnlock('a')).to.equal(true);
  });
});
