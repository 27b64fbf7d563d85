import { expect } from 'chai';
import { rejection } from '../../support/wait.js';
import { PATIENT, type Instances } from './harness.js';

export function cooldown(instances: Instances) {
  for (const kind of [{}, { fencing: true }, { mode: 'write' as const }]) {
    it(`keeps the key after success under ${JSON.stringify(kind)}, and says how long`, async () => {
      const [here, there] = instances();
      expect(await here.withLock('k', () => 'done', { ...kind, cooldown: 90_000 })).to.equal(
        'done',
      );
      for (const locker of [here, there]) {
        const { headers } = await rejection(locker.lock('k', kind));
        expect(Number(headers['Retry-After'])).to.be.within(80, 90);
      }
      expect(await there.tryLock('k', { mode: 'read' })).to.equal(null);
      expect(await there.inspect('k')).to.deep.include({ kind: 'cooldown', holders: [] });
      expect(await there.forceUnlock('k')).to.equal(true);
    });
  }

  it('says 1 second of a mere lease', async () => {
    const [here, there] = instances();
    await here.lock('k');
    expect((await rejection(there.lock('k'))).headers).to.deep.equal({ 'Retry-After': '1' });
  });

  it('frees the key at once after a failure or an early unlock', async () => {
    const [here] = instances({ defaults: { cooldown: 90_000 } });
    await rejection(here.withLock('failed', () => Promise.reject(new Error('no'))));
    await here.withLock('unlocked', (lock) => lock.unlock());
    expect([await here.inspect('failed'), await here.inspect('unlocked')]).to.deep.equal([
      null,
      null,
    ]);
  });

  it('makes a local waiter sit it out, rather than handing the key on', async () => {
    const [here] = instances();
    const times: number[] = [];
    const work = () => times.push(performance.now());
    await Promise.all([1, 2].map(() => here.withLock('k', work, { ...PATIENT, cooldown: 60 })));
    expect(times[1]! - times[0]!).to.be.at.least(59);
  });

  it('cools every key of several', async () => {
    const [here, there] = instances();
    await here.withLock(['a', 'b'], () => {}, { cooldown: 90_000 });
    for (const key of 'ab') expect(await there.inspect(key)).to.include({ kind: 'cooldown' });
  });
}

export function fencing(instances: Instances) {
  it('rises with every holder, through hand-offs and across instances', async () => {
    const lockers = instances();
    const tokens: unknown[] = [];
    const turns = Array.from({ length: 40 }, (_, i) =>
      lockers[i % 2]!.withLock('k', (lock) => tokens.push(lock.fencingToken), {
        fencing: true,
        ...PATIENT,
      }),
    );
    await Promise.all(turns);
    expect(tokens).to.deep.equal(Array.from({ length: 40 }, (_, i) => i + 1));
  });

  it('is not advanced by plain locks or refusals, nor reset by a forced unlock', async () => {
    const [here, there] = instances();
    await here.lock('k', { fencing: true });
    await there.tryLock('k', { fencing: true });
    await there.forceUnlock('k');
    expect(await there.withLock('k', (lock) => lock.fencingToken)).to.equal(undefined);
    expect((await there.lock('k', { fencing: true })).fencingToken).to.equal(2);
  });

  it('draws one token for the calls that re-enter a plain lock', async () => {
    const [here] = instances();
    await here.withLock('k', () => {}, { fencing: true });
    const owner = await here.lock('k');
    const token = () => here.withLock('k', (lock) => lock.fencingToken, { fencing: true, owner });
    expect([await token(), await token()]).to.deep.equal([2, 2]);
  });
}
