import { expect } from 'chai';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { startChild } from './child.js';

const WATCHDOG_MS = 60_000;

describeWithRedis('a program that never calls close()', function () {
  this.timeout(30_000);
  let server: RedisServer;
  beforeEach(async () => (server = await RedisServer.start()));
  afterEach(() => server.stop());

  const faults = { up: () => {}, down: () => server.kill(), frozen: () => server.freeze() };

  for (const [state, fault] of Object.entries(faults)) {
    it(`exits by itself, with Redis ${state} by then`, async () => {
      const child = await startChild('work', server.url, WATCHDOG_MS);
      await fault();
      child.stdin.end();
      expect(await child.ended).to.deep.equal({ code: 0, output: 'ready\ndone\n' });
    });

    if (state === 'up') continue;
    it(`gets its answer and exits, with Redis ${state} from the start`, async () => {
      await fault();
      const child = await startChild('never-connected', server.url, WATCHDOG_MS);
      expect(await child.ended).to.deep.equal({ code: 0, output: 'LOCK_UNAVAILABLE\n' });
    });
  }
});
