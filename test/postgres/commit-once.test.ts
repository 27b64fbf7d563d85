import { expect } from 'chai';
import { makeIdempotency } from '../../src/idempotency/idempotency.js';
import { commitOnce } from '../../src/postgres/index.js';
import { rejection, until } from '../support/wait.js';
import { charge, inTransaction } from './support/charges.js';
import { describeShop, expectRefusal, mustNotRun } from './support/shop.js';

describeShop('commitOnce', (shop) => {
  it('runs the work once, and gives every call its result', async () => {
    const first = await shop.charge('a');
    expect(await shop.once('a', mustNotRun)).to.eql(first);
    expect(await shop.once({ key: 'a' }, mustNotRun)).to.eql(first);
    expect(await shop.charges()).to.eql([first]);
  });

  it('refuses a duplicate of running work with a 409, and lets another key pass', async () => {
    const running = await shop.startCharge('a');
    const error = await expectRefusal(shop.charge('a'), 'LOCK_BUSY');
    expect(error).to.deep.include({ status: 409, headers: { 'Retry-After': '1' } });
    const other = await shop.charge('b');
    const first = await running.finish();
    expect(await shop.charges()).to.eql([first, other]);
  });

  it('replays while the transaction of another replay is open', async () => {
    const first = await shop.charge('a');
    await inTransaction(shop.pool, async (tx) => {
      await commitOnce(tx, 'a', mustNotRun);
      expect(await shop.charge('a')).to.eql(first);
    });
  });

  it('leaves the transaction usable after it refuses a duplicate', async () => {
    const running = await shop.startCharge('a');
    await inTransaction(shop.pool, async (tx) => {
      await expectRefusal(commitOnce(tx, 'a', mustNotRun), 'LOCK_BUSY');
      await charge(tx, 'other');
    });
    await running.finish();
    expect(await shop.charges('other')).to.have.length(1);
  });

  it('passes a thrown error on, and stores nothing', async () => {
    const declined = Object.assign(new Error('Declined'), { code: '23503' });
    const failing = shop.once('a', async (tx) => {
      await charge(tx, 'a');
      throw declined;
    });
    expect(await rejection(failing)).to.equal(declined);
    expect([await shop.charge('a')]).to.eql(await shop.charges());
  });

  it('stores nothing if the application rolls back afterwards', async () => {
    const failing = inTransaction(shop.pool, async (tx) => {
      await commitOnce(tx, 'a', () => charge(tx, 'a'));
      throw new Error('A later step failed');
    });
    await rejection(failing);
    expect([await shop.charge('a')]).to.eql(await shop.charges());
  });

  it('takes several keys in one transaction, and replays within it', async () => {
    const rows = await inTransaction(shop.pool, (tx) =>
      Promise.all(['a', 'b'].map((key) => commitOnce(tx, key, () => charge(tx, key)))).then(
        async (both) => [...both, await commitOnce(tx, 'a', mustNotRun)],
      ),
    );
    const [a, b] = await shop.charges();
    expect(rows).to.eql([a, b, a]);
  });

  it('refuses its own key inside the work', async () => {
    const nested = shop.once('a', (tx) => commitOnce(tx, 'a', mustNotRun));
    await expectRefusal(nested, 'LOCK_BUSY');
  });

  it('lets one failed key of a batch roll back to a savepoint', async () => {
    await inTransaction(shop.pool, async (tx) => {
      await tx.query('SAVEPOINT message');
      await rejection(commitOnce(tx, 'a', () => tx.query('SELECT 1 / 0')));
      await tx.query('ROLLBACK TO message');
      await commitOnce(tx, 'b', () => charge(tx, 'b'));
    });
    await shop.charge('a');
    expect((await shop.charges()).map(({ key }) => key)).to.eql(['b', 'a']);
  });

  describe('with a fingerprint', () => {
    it('refuses other work under the key with a 422', async () => {
      const first = await shop.charge({ key: 'a', fingerprint: { sku: 'tea', count: 1 } });
      const same = { key: 'a', fingerprint: { count: 1, sku: 'tea' } };
      expect(await shop.once(same, mustNotRun)).to.eql(first);
      for (const fingerprint of [{ sku: 'tea', count: 2 }, 'tea', 0, false, null]) {
        const other = shop.once({ key: 'a', fingerprint }, mustNotRun);
        expect((await expectRefusal(other, 'IDEMPOTENCY_MISMATCH')).status).to.equal(422);
      }
    });

    it('matches any work if either call has none', async () => {
      const a = await shop.charge({ key: 'a', fingerprint: 'tea' });
      const b = await shop.charge({ key: 'b', fingerprint: '' });
      expect(await shop.once('a', mustNotRun)).to.eql(a);
      expect(await shop.once({ key: 'b', fingerprint: 'rice' }, mustNotRun)).to.eql(b);
    });
  });

  describe('with a retention', () => {
    const secondsLeft = async () => {
      const text =
        'SELECT extract(epoch FROM expires_at - now())::float8 AS s FROM reqlock.records';
      return (await shop.pool.query(text)).rows[0].s;
    };

    it('keeps a result for 24 hours by default', async () => {
      await shop.charge('a');
      expect(await secondsLeft()).to.be.within(86_400 - 60, 86_400);
    });

    it('takes the longest retention, 100 years', async () => {
      const seconds = 36_525 * 86_400;
      await shop.charge({ key: 'a', retention: seconds * 1000 });
      expect(await secondsLeft()).to.be.within(seconds - 60, seconds);
    });

    it('counts from the end of the work', async () => {
      const endedAt = await shop.once({ key: 'a', retention: 60_000 }, async (tx) => {
        return (await tx.query('SELECT pg_sleep(0.05), clock_timestamp() AS at')).rows[0].at;
      });
      const [row] = (await shop.pool.query('SELECT expires_at FROM reqlock.records')).rows;
      expect(row.expires_at - endedAt).to.be.at.least(60_000);
    });

    it('replaces an expired record, whatever its fingerprint', async () => {
      await shop.charge({ key: 'a', fingerprint: 'tea', retention: 0.5 });
      await until(async () => (await secondsLeft()) < 0);
      const second = await shop.charge({ key: 'a', fingerprint: 'rice' });
      expect(await shop.once({ key: 'a', fingerprint: 'rice' }, mustNotRun)).to.eql(second);
      expect(await shop.charges()).to.have.length(2);
    });

    it('does not replay an expired record while its key runs again', async () => {
      await shop.charge({ key: 'a', retention: 1 });
      await until(async () => (await secondsLeft()) < 0);
      const running = await shop.startCharge('a');
      await expectRefusal(shop.charge('a'), 'LOCK_BUSY');
      await running.finish();
    });
  });

  describe('with bad arguments', () => {
    const noQuery = mustNotRun;
    const cases: [string, unknown, unknown, string, RegExp][] = [
      ['no key', noQuery, undefined, 'LOCK_KEY_INVALID', /is missing/],
      ['an empty key', noQuery, { key: '' }, 'LOCK_KEY_INVALID', /is empty/],
      ['a missing id', noQuery, `order:${undefined}`, 'LOCK_KEY_INVALID', /"undefined"/],
      ['a long key', noQuery, 'k'.repeat(1025), 'LOCK_KEY_INVALID', /over 1024 bytes/],
      ['a lone surrogate', noQuery, '\ud800', 'LOCK_KEY_INVALID', /ill-formed/],
      ['a misspelt field', noQuery, { key: 'a', ttl: 1 }, 'LOCK_CONFIG_INVALID', /"retention"/],
      ['no retention', noQuery, { key: 'a', retention: 0 }, 'LOCK_CONFIG_INVALID', /above 0/],
      ['a Map', noQuery, { key: 'a', fingerprint: new Map() }, 'LOCK_KEY_INVALID', /of Map/],
      ['no transaction', undefined, 'a', 'LOCK_CONFIG_INVALID', /query\(text, values\)/],
      ['no rows', async () => {}, 'a', 'LOCK_CONFIG_INVALID', /must resolve with row objects/],
    ];
    for (const [title, tx, key, code, message] of cases) {
      it(`names the cause: ${title}`, async () => {
        await expectRefusal(commitOnce(tx as never, key as never, mustNotRun), code, message);
      });
    }

    it('refuses work that is not a function', async () => {
      const call = commitOnce(noQuery, 'a', Promise.resolve() as never);
      await expectRefusal(call, 'LOCK_CONFIG_INVALID', /must be a function/);
    });

    it('refuses a route that keeps failures, before any query', async () => {
      const idempotency = makeIdempotency({ key: 'a', fingerprint: '', retention: 1000 }, true);
      const call = commitOnce(noQuery, idempotency, mustNotRun);
      await expectRefusal(call, 'LOCK_CONFIG_INVALID', /remember: 'success'/);
    });
  });
});
