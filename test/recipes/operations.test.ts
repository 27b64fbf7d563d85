import { inspect } from 'node:util';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import { describeWithRedis, freePort, RedisServer } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { rejection } from '../support/wait.js';
import { blocksUnder, runBlock } from './page.js';
import { recipe, useApps } from './support.js';

describeWithRedis('the readiness probe of the recipes', () => {
  const { newLocker, serveRecipe } = useApps();
  let server: RedisServer;
  let admin: Redis;

  async function start(redis = server.url, redisTimeout = 2000) {
    const locker = newLocker({ redis, redisTimeout });
    const { client } = await serveRecipe(recipe('A readiness probe'), locker);
    return { locker, probe: async () => (await client.get('/ready')).status };
  }

  before(async () => (admin = (server = await RedisServer.start()).client()));
  after(() => server.stop());

  it('passes, also beside itself, and leaves no key', async () => {
    const { probe } = await start();
    expect(await Promise.all([probe(), probe(), probe()])).to.eql([204, 204, 204]);
    expect(await countKeys(admin)).to.equal(0);
  });

  it('fails while Redis is full, forbids its keys or is read-only', async () => {
    const { probe } = await start();
    const faults = [
      ['config set maxmemory 1', 'config set maxmemory 0'],
      ['acl setuser default resetkeys', 'acl setuser default allkeys'],
      [`replicaof 127.0.0.1 ${await freePort()}`, 'replicaof no one'],
    ];
    const run = (line: string) => admin.call(...(line.split(' ') as [string]));
    for (const [cause, cure] of faults as [string, string][]) {
      await run(cause);
      const during = await probe();
      await run(cure);
      expect([during, await probe()], cause).to.eql([503, 204]);
    }
  });

  it('fails when Redis is down', async () => {
    const { probe } = await start(`redis://127.0.0.1:${await freePort()}`, 100);
    expect(await probe()).to.equal(503);
  });

  it('fails while the locker drains', async () => {
    const { locker, probe } = await start();
    const lock = await locker.lock('order:1');
    const closed = locker.close({ drainMs: 15_000 });
    expect(await probe()).to.equal(503);
    await lock.unlock();
    await closed;
  });
});

describe("the runbook's log", () => {
  const { newLocker } = useApps();

  it('has the full key and the name, which the printed error has not', async () => {
    const locker = newLocker({ sysCode: 'shop' });
    const lines: unknown[] = [];
    const log = { warn: (line: unknown) => lines.push(line) };
    await runBlock(blocksUnder('docs/operations.md', 'Log the keys')[0]!, { locker, log });
    await locker.lock('order:42');
    const error = await rejection(locker.lock('order:42', { name: 'pay' }));

    const keys = ['shop:RedisLock:order:42'];
    expect(lines).to.eql([{ event: 'busy', name: 'pay', keys, error }]);
    expect([error.lockName, error.keys]).to.eql(['pay', keys]);
    expect(JSON.stringify(error) + inspect(error)).not.to.include('order:42');
  });
});
