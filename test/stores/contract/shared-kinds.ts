import { expect } from 'chai';
import { aborted, rejection } from '../../support/wait.js';
import { KINDS, nextTurn, PATIENT, startWaiting, type Instances } from './harness.js';

const READ = { mode: 'read' } as const;
const WRITE = { mode: 'write' } as const;

export function sharedKinds(instances: Instances) {
  it('lets readers share, and a writer in only when the last has gone', async () => {
    const [here, there] = instances();
    const [first, second] = [await here.lock('k', READ), await there.lock('k', READ)];
    expect(await here.inspect('k'))
      .to.include({ kind: 'read' })
      .and.have.property('holders')
      .with.length(2);
    await first.unlock();
    expect(await here.tryLock('k', WRITE)).to.equal(null);
    await second.unlock();
    await here.lock('k', WRITE);
    expect(await there.tryLock('k', WRITE)).to.equal(null);
  });

  it('lets every waiting reader in when the writer goes', async () => {
    const [here, there] = instances();
    const writer = await here.lock('k', WRITE);
    const readers = await Promise.all(
      [here, there, there, there].map((each) => startWaiting(each, 'k', READ)),
    );
    await writer.unlock();
    await Promise.all(readers.map(({ granted }) => granted));
    expect((await here.inspect('k'))!.holders).to.have.length(4);
  });

  it('fails an upgrade at once, whatever the wait and retries', async () => {
    const [here] = instances();
    const owner = await here.lock('k', READ);
    const forever = { timeOut: 1, timeUnit: 'hours', retryTimes: 1000 } as const;
    const error = await rejection(here.lock('k', { ...WRITE, ...forever, owner }));
    expect(error.code).to.equal('LOCK_BUSY');
    expect(error.cause.message).to.contain('as read and cannot take it as write');
  });

  it('downgrades a writer that also reads', async () => {
    const [here, there] = instances();
    const writer = await here.lock('k', WRITE);
    const reader = await here.lock('k', { ...READ, owner: writer });
    expect(await there.tryLock('k', READ)).to.equal(null);
    await writer.unlock();
    expect(await there.tryLock('k', WRITE)).to.equal(null);
    expect(await (await there.lock('k', READ)).unlock()).to.equal(true);
    expect(await reader.unlock()).to.equal(true);
    expect(await here.inspect('k')).to.equal(null);
  });

  it('lets a waiting reader in at a downgrade', async () => {
    const [here, there] = instances();
    const owner = await here.lock('k', WRITE);
    await here.lock('k', { ...READ, owner });
    // It gives up before its first look by the clock, so only a message can let it in.
    const { granted } = await startWaiting(there, 'k', { ...READ, timeOut: 950 });
    for (let trips = 0; trips < 5; trips++) await here.inspect('k');
    await owner.unlock();
    expect(await (await granted).unlock()).to.equal(true);
  });

  it("gives a downgraded key its reader's lease", async () => {
    const [here] = instances();
    const owner = await here.lock('k', WRITE);
    await here.lock('k', { ...READ, owner, expireTime: 20_000 });
    await owner.unlock();
    expect((await here.inspect('k'))!.remainingMs).to.be.within(1, 20_000);
  });

  for (const shared of [READ, { permits: 2 }]) {
    it(`gives each holder its own lease under ${JSON.stringify(shared)}`, async () => {
      const [here, there] = instances();
      const long = await here.lock('k', shared);
      const short = await there.lock('k', { ...shared, expireTime: 100 });
      await aborted(short.signal);
      await (await there.lock('k', { ...shared, ...PATIENT, expireTime: 20_000 })).extend(1);
      expect(await long.unlock()).to.equal(true);
      expect((await here.inspect('k'))!.remainingMs).to.be.at.most(20_000);
    });
  }

  it('admits as many holders as there are permits, and no more', async () => {
    let inside = 0;
    let most = 0;
    const work = async () => {
      most = Math.max(most, ++inside);
      await nextTurn();
      inside--;
    };
    const [here, there] = instances();
    const held = [await here.lock('k', { permits: 3 }), await there.lock('k', { permits: 3 })];
    held.push(await there.lock('k', { permits: 3 }));
    expect(await here.tryLock('k', { permits: 3 })).to.equal(null);
    const jobs = Array.from({ length: 60 }, (_, i) =>
      (i % 2 ? here : there).withLock('k', work, { permits: 3, ...PATIENT }),
    );
    await Promise.all([...held.map((lock) => lock.unlock()), ...jobs]);
    expect(most).to.be.within(2, 3);
    expect(await here.inspect('k')).to.equal(null);
  });

  it('finds a key busy that is held as another kind', async () => {
    const [here, there] = instances();
    const kinds = [...KINDS.map(([, options]) => options), { permits: 5 }];
    for (const held of kinds) {
      const lock = await here.lock('k', held);
      for (const wanted of kinds) {
        const shares =
          (held.mode === 'read' && wanted.mode === 'read') ||
          (held.permits && wanted.permits === 5);
        const second = await there.tryLock('k', wanted);
        expect(second !== null, JSON.stringify({ held, wanted })).to.equal(Boolean(shares));
        await second?.unlock();
      }
      expect(await lock.unlock()).to.equal(true);
    }
  });
}
