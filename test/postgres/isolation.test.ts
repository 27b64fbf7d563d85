import { expect } from 'chai';
import type pg from 'pg';
import { commitOnce } from '../../src/postgres/index.js';
import { rejection } from '../support/wait.js';
import { inTransaction } from './support/charges.js';
import { PGBOUNCER, PgBouncer } from './support/server.js';
import { describeShop, expectRefusal, ISOLATION_LEVELS, mustNotRun, Shop } from './support/shop.js';

const times = <T>(count: number, each: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => each(index));

describeShop(
  'commitOnce with pg',
  (shop) => {
    let bouncer: PgBouncer;
    before(async () => (bouncer = await PgBouncer.start(shop.server)));
    after(() => bouncer?.stop());

    for (const isPooled of [false, true]) {
      for (const level of ISOLATION_LEVELS) {
        describe(`${isPooled ? 'through PgBouncer' : 'directly'}, at ${level}`, () => {
          const server = () => (isPooled ? bouncer : shop.server);
          let pool: pg.Pool;
          before(() => (pool = server().pool(shop.database, { max: 4 })));
          after(() => pool.end());

          it('refuses 50 duplicates on a pool of four while the first runs', async () => {
            const running = await shop.startCharge('a', { pool, level });
            const duplicates = times(50, () => shop.charge('a', { pool, level }));
            await Promise.all(duplicates.map((each) => expectRefusal(each, 'LOCK_BUSY')));
            const first = await running.finish();
            const replays = await Promise.all(times(50, () => shop.charge('a', { pool, level })));
            expect(replays).to.eql(times(50, () => first));
            expect(await shop.charges()).to.eql([first]);
          });

          it('has one effect for each key when retrying callers race', async () => {
            async function retrying(key: string) {
              for (let attempt = 1; ; attempt++) {
                try {
                  return await shop.charge(key, { pool, level });
                } catch (error) {
                  const { code } = error as { code: string };
                  if (attempt === 1000 || !['LOCK_BUSY', '40001'].includes(code)) throw error;
                }
              }
            }
            const results = await Promise.all(times(100, (index) => retrying(`k${index >> 2}`)));
            const rows = await shop.charges();
            expect(rows).to.have.length(25);
            for (const result of results) expect(rows).to.deep.include(result);
          });

          it('fails no transaction of an unrelated key, on a new table', async () => {
            const fresh = await new Shop().open(shop.server);
            const own = server().pool(fresh.database, { max: 4 });
            await Promise.all(
              times(100, (index) => fresh.charge(`k${index}`, { pool: own, level })),
            );
            expect(await fresh.charges()).to.have.length(100);
            await Promise.all([own.end(), fresh.pool.end()]);
          });

          it('runs no duplicate whose snapshot is older than the record', async () => {
            const late = inTransaction(
              pool,
              async (tx) => {
                await tx.query('SELECT 1');
                await shop.charge('a', { pool, level });
                return commitOnce(tx, 'a', mustNotRun);
              },
              level,
            );
            if (level === 'READ COMMITTED') expect([await late]).to.eql(await shop.charges());
            else expect((await rejection(late)).code).to.equal('40001');
          });
        });
      }
    }
  },
  PGBOUNCER,
);
