import { expect } from 'chai';
import { describeWithRedis } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { itSurvives } from './rig.js';

const STEMS = Array.from({ length: 10 }, (_, n) => `batch${n}`);

describeWithRedis('a write of many commands', () => {
  itSurvives('is undone whole when its reply never comes', async (rig) => {
    rig.proxy.holdReplies();
    await Promise.all(STEMS.map((stem) => rig.expectRefusals('LOCK_UNAVAILABLE', stem)));
    expect(await countKeys(rig.admin)).to.be.above(STEMS.length);
    rig.proxy.cut();
    rig.proxy.heal();
  });

  itSurvives("keeps a key's release before its acquire as another kind", async ({ locker }) => {
    const writer = await locker.lock('document', { mode: 'write' });
    const [other, reader, released, next] = await Promise.all([
      // These two put commands on their way, so that the next ones share a write.
      locker.lock('other'),
      locker.lock('other-document', { mode: 'read' }),
      writer.unlock(),
      locker.lock('document', { mode: 'read' }),
    ]);
    expect(released).to.be.true;
    await Promise.all([other, reader, next].map((lock) => lock.unlock()));
  });
});
