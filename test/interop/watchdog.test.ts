import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import { aborted } from '../support/wait.js';
import { Jvm } from './support/jvm.js';
import { WAIT_MS } from './support/waking.js';
import { describeEachVersion, WATCHDOG_MS } from './support/world.js';

/** Both directions run side by side here, since the time has to pass for real. */
describeEachVersion('a lock under the watchdog', (world) => {
  it('outlives several TTLs, and frees for the other side once its holder is killed', async function () {
    this.timeout(60_000);
    const holder = new URL('support/node-holder.ts', import.meta.url);
    const node = fork(holder, [world.server.url, 'by-node', String(WATCHDOG_MS)]);
    world.afterTest(() => node.kill('SIGKILL'));
    const nodeHolds = once(node, 'message');
    const jvm = await Jvm.start(world.version);
    world.afterTest(() => jvm.kill());
    await (await world.connect(jvm)).newThread().tryLock('by-java', { leaseMs: -1 });
    await nodeHolds;

    const takeBoth = (waitMs: number) =>
      Promise.all([
        world.java.tryLock('by-node', { waitMs }),
        world.node.tryLock('by-java', { waitMs }),
      ]);
    expect(await takeBoth(2 * WATCHDOG_MS + 500)).to.deep.equal([null, null]);

    node.kill('SIGKILL');
    await jvm.kill();
    expect(await world.redis.pttl('by-node')).to.be.at.most(WATCHDOG_MS);
    expect(await world.redis.pttl('by-java')).to.be.at.most(WATCHDOG_MS);
    expect(await takeBoth(WAIT_MS)).to.not.include(null);
  });

  it('is not revived by renewal after the other side forced it, and only Node is told', async () => {
    const lock = await world.locker.lock('by-node', { expireTime: -1 });
    const thread = world.redisson.newThread();
    await thread.tryLock('by-java', { leaseMs: -1 });
    expect(await world.java.forceUnlock('by-node')).to.equal(true);
    expect(await world.node.forceUnlock('by-java')).to.equal(true);

    // A renewal that finds nothing leaves no trace to wait for.
    await pause(WATCHDOG_MS / 2);
    expect((await aborted(lock.signal)).code).to.equal('LOCK_LOST');
    expect(await thread.isHeld('by-java')).to.equal(false);
    expect(await world.redis.exists('by-node', 'by-java')).to.equal(0);
  });
});
