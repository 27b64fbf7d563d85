import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { finishAll, holdEveryKind, KINDS } from './kinds.js';
import { itSurvives } from './rig.js';

const STEMS = Array.from({ length: 10 }, (_, n) => `batch${n}`);

describeWithRedis('a batch', () => {
  itSurvives('is undone whole when its reply never comes', async (rig) => {
    rig.proxy.holdReplies();
    await Promise.all(STEMS.map((stem) => rig.expectRefusals('LOCK_UNAVAILABLE', stem)));
    expect(await rig.admin.dbsize()).to.be.above(STEMS.length);
    rig.proxy.cut();
    rig.proxy.heal();
  });

  itSurvives('is not cut short by calls of other kinds', async ({ locker, admin }) => {
    await admin.config('RESETSTAT');
    const holders = await Promise.all(STEMS.map((stem) => holdEveryKind(locker, stem)));
    const [, scripts] = /cmdstat_evalsha:calls=(\d+)/.exec(await admin.info('commandstats'))!;
    expect(Number(scripts)).to.be.below((STEMS.length * KINDS.length) / 3);
    await finishAll(holders.flat());
  });

  itSurvives("keeps a key's release before its acquire as another kind", async ({ locker }) => {
    const writer = await locker.lock('document', { mode: 'write' });
    const [other, reader, released, next] = await Promise.all([
      // These two put a command on its way, and open the readers' batch before the writer's.
      locker.lock('other'),
      locker.lock('other-document', { mode: 'read' }),
      writer.unlock(),
      locker.lock('document', { mode: 'read' }),
    ]);
    expect(released).to.be.true;
    await Promise.all([other, reader, next].map((lock) => lock.unlock()));
  });
});
