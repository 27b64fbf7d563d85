import { describeWithRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { blockEveryKind, finishAll } from './kinds.js';
import { BOUND, itSurvives, type Rig } from './rig.js';
import { within } from './stopwatch.js';

const LOOK_EVERY_MS = 1000;

/** The id of the connection on which the waiters listen, if there is one. */
async function subscriberOf({ admin }: Rig) {
  // The connection for a sign of life has one channel.
  return /^id=\d+(?=.* sub=[2-9])/m.exec(String(await admin.client('LIST')))?.[0];
}

describeWithRedis('release messages fail', () => {
  itSurvives('one is lost: waiters notice within about a second', async (rig) => {
    const unblock = await blockEveryKind(rig.rival, 'busy');
    const waiters = await rig.startWaiters('busy');
    rig.proxy.dropMessages();
    await unblock();
    await finishAll(await within(LOOK_EVERY_MS + 200, () => waiters.granted));
  });

  for (const fault of ['cutSubscribers', 'blackholeSubscribers'] as const) {
    itSurvives(`${fault}: the subscriber comes back, and waiters hear again`, async (rig) => {
      const unblock = await blockEveryKind(rig.rival, 'busy');
      const waiters = await rig.startWaiters('busy');
      const before = await subscriberOf(rig);
      rig.proxy[fault]();
      await until(async () => (await subscriberOf(rig)) !== before);
      await rig.listening('busy');
      await unblock();
      await finishAll(await within(BOUND, () => waiters.granted));
    });
  }

  itSurvives('a release while the subscriber is away is found on its return', async (rig) => {
    const unblock = await blockEveryKind(rig.rival, 'busy');
    const waiters = await rig.startWaiters('busy');
    rig.proxy.cutSubscribers();
    await unblock();
    await finishAll(await within(BOUND, () => waiters.granted));
  });

  itSurvives(
    'waiters that leave while the subscriber connects leave no subscription',
    async (rig) => {
      const unblock = await blockEveryKind(rig.rival, 'busy');
      rig.proxy.delayMs = 40;
      await rig.expectRefusals('LOCK_BUSY', 'busy', { timeOut: 120 });
      await unblock();
      await rig.recovered();
      rig.proxy.heal();
    },
  );
});
