import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { engineOf } from '../../src/core/engine.js';
import { createLocker } from '../../src/index.js';
import { onRedis } from '../stores/on-redis.js';
import { describeWithRedis, freePort } from '../support/redis-server.js';
import { gate, rejection, until } from '../support/wait.js';
import { holdContract, MINUTE, SEATS } from './hold-contract.js';
import { memoryLocker, withFakeClock } from './in-memory.js';

const fieldsOf = (token: string) => JSON.parse(Buffer.from(token, 'base64url').toString());
const tokenOf = (fields: unknown) => Buffer.from(JSON.stringify(fields)).toString('base64url');

describe('a hold in memory', () => {
  holdContract(() => ({ store: 'memory' }));

  it('refuses options that a hold cannot keep', async () => {
    const locker = memoryLocker({ defaults: MINUTE });
    const mistakes: [unknown, RegExp][] = [
      [undefined, /needs an expireTime of its own/],
      [{ timeOut: 5 }, /needs an expireTime of its own/],
      [{ expireTime: -1 }, /needs an expireTime of its own/],
      [{ ttl: 5 }, /Did you mean "expireTime"/],
      [60_000, /takes an object of options/],
      [{ ...MINUTE, cooldown: 5 }, /neither cooldown nor owner/],
      [{ ...MINUTE, permits: 2 }, /takes no permits/],
      [{ ...MINUTE, mode: 'read' }, /takes no mode 'read'/],
    ];
    for (const [options, advice] of mistakes) {
      const error = await rejection(locker.hold('k', options as never));
      expect([error.code, await locker.inspect('k')]).to.eql(['LOCK_CONFIG_INVALID', null]);
      expect(error.message).to.match(advice);
    }
  });

  it("does not re-enter its caller's lock, which would free it", async () => {
    const locker = memoryLocker({ reentrant: true });
    const error = await locker.withLock('k', () => rejection(locker.hold('k', MINUTE)));
    expect(error).to.include({ code: 'LOCK_BUSY' });
  });

  it('reports its grant and its release under one name, and outlives its process', async () => {
    const locker = memoryLocker();
    const acquire = sinon.spy(engineOf(locker, 'test').store, 'acquire');
    const events: string[] = [];
    for (const event of ['acquired', 'released'] as const) {
      locker.on(event, ({ name, keys }) => events.push(`${event} ${name} ${keys}`));
    }
    const token = await locker.hold('k', { ...MINUTE, name: 'seat', namespace: 'Holds' });
    await (await locker.resume(token))!.unlock();
    expect(events).to.eql(['acquired seat Holds:k', 'released seat Holds:k']);
    expect(acquire.firstCall.firstArg).to.include({ outlivesProcess: true });
  });

  it('is released at the end of `await using`, after the work of waitUntil', async () => {
    const locker = memoryLocker();
    const [token, work] = [await locker.hold('k', MINUTE), gate()];
    {
      await using hold = (await locker.resume(token))!;
      hold.waitUntil(work.opened.then(() => Promise.reject(new Error('declined'))));
    }
    expect(await locker.inspect('k')).not.to.equal(null);
    work.open();
    await until(async () => (await locker.resume(token)) === null);
  });
});

describe("a hold's timers", () => {
  const clock = withFakeClock();

  it('are none, until a signal is read, and that follows extend', async () => {
    const locker = memoryLocker();
    const hold = (await locker.resume(await locker.hold('k', { expireTime: 1000 })))!;
    expect(clock.timers()).to.equal(0);
    const { signal } = hold;
    await hold.extend(5000);
    await clock.pass(4900);
    expect(signal.aborted).to.equal(false);
    await clock.pass(99);
    expect([signal.aborted, clock.timers()]).to.eql([true, 0]);
  });
});

describe("a hold's token", () => {
  it('resumes nothing once it is cut, or has one character changed or added', async () => {
    const locker = memoryLocker();
    const token = await locker.hold(SEATS, MINUTE);
    const place = fc.nat(token.length - 1);
    const letter = fc.constantFrom(...'AQgw09_-=+/.é');
    const damaged = fc.oneof(
      place.map((at) => token.slice(0, at)),
      fc
        .tuple(place, letter, fc.nat(1))
        .map(([at, c, n]) => token.slice(0, at) + c + token.slice(at + n)),
      fc.string(),
      fc.jsonValue().map(tokenOf),
    );
    const property = fc.asyncProperty(damaged, async (text) => {
      expect((await locker.resume(text)) !== null).to.equal(text === token);
    });
    await fc.assert(property, { seed: 1, numRuns: 1000 });
    // A second spelling would get past a lock on the token's text, such as that of a checkout.
    expect(await locker.resume(`${token}\n`)).to.equal(null);
  });

  it('gives a lock that is refused as an owner', async () => {
    const locker = memoryLocker();
    const owner = (await locker.resume(await locker.hold(SEATS, MINUTE)))!;
    const error = await rejection(locker.withLock(SEATS, () => {}, { owner }));
    expect(error.code).to.equal('LOCK_CONFIG_INVALID');
    expect(error.message).to.contain('resumed hold');
  });

  it('cannot be rewritten to reach another hold, or a part of its own', async () => {
    const locker = memoryLocker();
    const mine = fieldsOf(await locker.hold(['a', 'b'], MINUTE));
    const theirs = fieldsOf(await locker.hold('c', MINUTE));
    const [keys, serials] = mine.slice(4);
    const forged = [
      theirs.with(1, mine[1]),
      theirs.with(1, (await locker.inspect('c'))!.holders[0]!.owner),
      mine.with(4, keys.slice(1)).with(5, serials.slice(1)),
      mine.with(4, [keys, keys[1]]),
      mine.with(2, 'once'),
      mine.with(0, 2),
    ];
    for (const fields of forged) expect(await locker.resume(tokenOf(fields))).to.equal(null);
    expect(await locker.resume(tokenOf(mine))).not.to.equal(null);
  });

  it('is refused without asking the store if it is huge, or names too many keys', async () => {
    const locker = memoryLocker();
    const longest = Array.from({ length: 100 }, (_, n) => `${n}`.padEnd(1024, '\u0001'));
    const token = await locker.hold(longest, MINUTE);
    expect((await locker.resume(token))!.keys).to.have.length(100);
    const inspect = sinon.spy(engineOf(locker, 'test').store, 'inspect');
    const fields = fieldsOf(token);
    const tooMany = fields.with(4, [...fields[4], 'k']).with(5, [...fields[5], fields[5][0]]);
    for (const text of [tokenOf(fields.with(3, 'x'.repeat(2 ** 20))), tokenOf(tooMany)]) {
      expect(await locker.resume(text)).to.equal(null);
    }
    expect(inspect.callCount).to.equal(0);
  });

  it('gets a 400 if it is no text at all', async () => {
    for (const value of [undefined, null, 7, ['a'], Promise.resolve('a')]) {
      const error = await rejection(memoryLocker().resume(value as never));
      expect(error).to.include({ code: 'LOCK_KEY_INVALID', status: 400 });
    }
  });
});

describeWithRedis('a hold on one Redis', () => {
  const redis = onRedis();
  describe('by URL', () => holdContract(() => ({ redis: redis.server.url })));

  it('is resumed from the token and the hash that format 1 wrote', async () => {
    const token =
      'WzEsIkFxV0xQbmtUV1cwY29HQ2hmSi1iY0EiLCJwbGFpbiIsImhvbGQiLFsic2hvcDpSZWRpc0xvY2s6c2VhdDpBMSJdLFsiMTc5ODYxMDM0OTQwNjAwMCJdXQ';
    await redis.admin.hset(
      'shop:RedisLock:seat:A1',
      '49999d87-000d-9a3c-003d-c4b96a5eb9a2:1798610349406000@(hold)',
      1,
    );
    await redis.admin.pexpire('shop:RedisLock:seat:A1', 60_000);
    const hold = await (await redis.locker()).resume(token);
    expect([await hold!.unlock(), await redis.admin.exists(...hold!.keys)]).to.eql([true, 0]);
  });

  it("belongs to its sysCode, and follows the client's keyPrefix", async () => {
    const prefixed = () => redis.locker({ redis: redis.server.client({ keyPrefix: 'app:' }) });
    const token = await (await prefixed()).hold('k', MINUTE);
    expect(await (await redis.locker()).resume(token)).to.equal(null);
    expect((await (await prefixed()).resume(token))!.keys).to.eql(['app:shop:RedisLock:k']);
  });

  it('is not taken for ended when Redis cannot be reached', async () => {
    const token = await (await redis.locker()).hold('k', { ...MINUTE, name: 'unverified' });
    const away = `redis://127.0.0.1:${await freePort()}`;
    const heard = sinon.spy();
    const locker = createLocker({ redis: away, sysCode: 'shop', redisTimeout: 100 });
    const error = await rejection(locker.on('unavailable', heard).resume(token));
    expect([error.code, heard.callCount]).to.eql(['LOCK_UNAVAILABLE', 1]);
    expect(heard.args[0]![0].name).to.equal('hold');
    await locker.close();
  });
});
