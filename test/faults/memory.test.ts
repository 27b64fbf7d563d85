import { describeWithRedis } from '../support/redis-server.js';
import { entriesLeft } from './leaks.js';
import { expectBoundedMemory } from './memory.js';
import { expectNone, itSurvives } from './rig.js';

describeWithRedis('a long outage under traffic', function () {
  this.timeout(60_000);
  const setup = { locker: { redisTimeout: 250 }, direct: true, alone: true };

  itSurvives(
    'memory stops growing while Redis is down',
    async ({ server, locker }) => {
      await server.kill();
      await expectBoundedMemory(locker);
      await server.launch();
    },
    setup,
  );

  itSurvives(
    'memory stops growing while Redis is frozen',
    async (rig) => {
      const { server, locker } = rig;
      server.freeze();
      await expectBoundedMemory(locker);
      server.thaw();
      // The search for entries blocks the event loop for as long as there are many.
      await rig.recovered();
      await expectNone('orphans', () => entriesLeft(locker));
    },
    setup,
  );
});
