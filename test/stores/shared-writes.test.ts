import { expect } from 'chai';
import sinon from 'sinon';
import { FORMATS } from '../../src/stores/redis/kinds/formats.js';
import { RedisStore } from '../../src/stores/redis/redis-store.js';
import { describeWithRedis } from '../support/redis-server.js';
import { countKeys, storedKeys } from '../support/stored.js';
import { rejection, until } from '../support/wait.js';
import { KINDS, nextTurn, PATIENT, startWaiting } from './contract/harness.js';
import { onRedis } from './on-redis.js';

const times = <T>(length: number, make: (i: number) => T) =>
  Array.from({ length }, (_, i) => make(i));

describeWithRedis('shared writes and hand-off', () => {
  const redis = onRedis();

  it('sends a thousand locks, and their renewals, in a few bounded writes', async () => {
    const client = redis.server.client();
    const locker = await redis.locker({ redis: client });
    await locker.withLock('load the scripts', (lock) => lock.extend(1));
    const writes = sinon.spy(client.stream, '_writev');
    const locks = await Promise.all(
      times(1000, (i) => locker.lock(`k${i}`, { expireTime: 30_000 })),
    );
    await Promise.all(locks.map((lock) => lock.extend(90_000)));
    expect(writes.callCount).to.be.within(4, 130);
    expect(writes.args.flatMap(([commands]) => commands)).to.have.length.above(1990);
    expect(await countKeys(redis.admin)).to.equal(1000);
    expect(await redis.admin.pttl('shop:RedisLock:k999')).to.be.above(60_000);
  });

  it("leaves the application's socket uncorked after one turn", async () => {
    const client = redis.server.client();
    await client.ping();
    const store = new RedisStore(client, 2000);
    const inspectMany = () => Promise.all(times(3, (i) => store.inspect(`k${i}`)));
    const first = inspectMany();
    expect(client.stream.writableCorked).to.equal(1);
    await nextTurn();
    expect(client.stream.writableCorked).to.equal(0);
    await first;
    await store.close(0);
  });

  it('keeps a release before the next acquire when Redis has yet to load its script', async () => {
    const locker = await redis.locker();
    for (const [name, holder, rival] of KINDS) {
      await redis.admin.script('FLUSH');
      await locker.lock(`other ${name}`, rival);
      const lock = await locker.lock(name, holder);
      void lock.unlock();
      expect(await locker.tryLock(name, rival), name).to.not.equal(null);
    }
  });

  it('keeps a lock whose acquire overtakes the command that loads the release script', async () => {
    const client = redis.server.client();
    const locker = await redis.locker({ redis: client });
    const send = client.sendCommand.bind(client);
    const releaseScripts = Object.values(FORMATS).map(({ release }) => release.source);
    for (const [name, holder] of KINDS) {
      await redis.admin.script('FLUSH');
      // A Cluster client does this to a command that is redirected.
      const putOff: Parameters<typeof send>[0][] = [];
      client.sendCommand = (command) =>
        releaseScripts.includes(String(command.args[0])) ? putOff.push(command) : send(command);
      const lock = await locker.lock(name, holder);
      client.sendCommand = send;
      expect(putOff, name).to.have.length(1);
      await send(putOff[0]!);
      expect((await locker.inspect(name))?.holders, name).to.have.length(1);
      expect(await lock.unlock(), name).to.be.true;
    }
  });

  it('answers each command of a write rightly, wherever an unusual one stands', async () => {
    const locker = await redis.locker();
    await locker.lock('busy');
    for (const odd of ['busy', 'a{b}', 'k1']) {
      for (let place = 2; place <= 4; place++) {
        const keys = times(4, (i) => `k${i}`).toSpliced(place, 0, odd);
        const locks = await Promise.all(keys.map((key) => locker.tryLock(key)));
        const released = await Promise.all(locks.map((lock) => lock?.unlock()));
        const expected = keys.map((_, i) => (i !== place || odd === 'a{b}' ? true : undefined));
        expect(released, `${odd} at ${place}`).to.deep.equal(expected);
        expect(await storedKeys(redis.admin)).to.deep.equal(['shop:RedisLock:busy']);
      }
    }
  });

  it('fails one bad key alone', async () => {
    const locker = (await redis.locker()).on('unavailable', () => {});
    await redis.admin.set('redisson_lock_token:{shop:RedisLock:k5}', 'not a number');
    const attempts = times(10, (i) => locker.lock(`k${i}`, { fencing: true }));
    const [bad] = attempts.splice(5, 1);
    expect(await rejection(bad!)).to.include({ code: 'LOCK_UNAVAILABLE' });
    expect((await Promise.all(attempts)).map((lock) => lock.fencingToken)).to.deep.equal(
      times(9, () => 1),
    );
    expect(await locker.inspect('k5')).to.equal(null);
  });

  it('never lets an acquire overtake an earlier release, of whatever kind', async () => {
    const locker = await redis.locker();
    const kinds = [{}, { mode: 'write' as const }, { permits: 1 }];
    for (const kind of kinds) await locker.withLock('load the script', () => {}, kind);
    let lock = await locker.lock('k');
    for (let i = 0; i < 30; i++) {
      const traffic = times(i, (n) => locker.withLock(`other${n}`, () => {}, kinds[n % 3]));
      void lock.unlock();
      lock = await locker.lock('k', kinds[i % 3]);
      await Promise.all(traffic);
    }
    expect(await lock.unlock()).to.equal(true);
  });

  it('hands a key to a local waiter in one write, and announces nothing', async () => {
    const client = redis.server.client();
    const locker = await redis.locker({ redis: client });
    const lock = await locker.lock('k');
    const { granted } = await startWaiting(locker, 'k');
    await redis.untilQuiet();
    const heard = await redis.listen('redisson_lock__channel:{shop:RedisLock:k}');
    const writes = sinon.spy(client.stream, '_writev');
    await Promise.all([lock.unlock(), granted]);
    expect(writes.args.map(([commands]) => commands.length)).to.deep.equal([2]);
    expect(await heard()).to.deep.equal([]);
  });

  it('lets two hundred waiting readers in with a script each', async () => {
    const [here, there] = [await redis.locker(), await redis.locker()];
    const writer = await there.lock('k', { mode: 'write' });
    const readers = await Promise.all(times(200, () => startWaiting(here, 'k', { mode: 'read' })));
    const granted = readers.map((reader) => reader.granted);
    const scripts = await redis.countScripts(() => Promise.all([writer.unlock(), ...granted]));
    expect(scripts).to.be.below(220);
  });

  it('gives a local reader its turn at a key that local writers keep hot', async () => {
    const locker = await redis.locker({ defaults: PATIENT });
    let turns = 0;
    const writers = times(3, async () => {
      while (turns < 400)
        await locker.withLock('k', () => (turns++, nextTurn()), { mode: 'write' });
    });
    await until(() => turns > 20);
    for (let i = 0; i < 3; i++) {
      const before = turns;
      expect((await locker.withLock('k', () => turns, { mode: 'read' })) - before).to.be.below(30);
    }
    await Promise.all(writers);
  });

  for (const callers of [2, 32]) {
    it(`gives another instance its turn at a key that ${callers} local callers keep hot`, async () => {
      const [here, there] = [await redis.locker(), await redis.locker()];
      let turns = 0;
      let stop = false;
      const hot = times(callers, async () => {
        while (!stop) await here.withLock('k', () => (turns++, nextTurn()), PATIENT);
      });
      await until(() => turns > 50);
      for (let i = 0; i < 5; i++) await there.withLock('k', () => {}, PATIENT);
      stop = true;
      await Promise.all(hot);
      expect(await here.inspect('k')).to.equal(null);
    });
  }
});
