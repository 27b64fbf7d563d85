import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { commitOnce, migrate, sweep } from '../../src/postgres/index.js';
import { gate, rejection, until } from '../support/wait.js';
import { glueFor } from './support/page.js';
import { PGBOUNCER, PgBouncer } from './support/server.js';
import { describeShop, expectRefusal, ISOLATION_LEVELS, mustNotRun } from './support/shop.js';

const FOLDER = 'test/postgres/orms';
const NAMES = ['Drizzle', 'Knex', 'Kysely', 'postgres.js', 'Prisma', 'TypeORM'];
const INVALID = 'LOCK_CONFIG_INVALID';
const [DEFAULT_LEVEL] = ISOLATION_LEVELS;

async function loadLibraries() {
  if (!existsSync(`${FOLDER}/node_modules`)) throw new Error('Run `npm run setup` first.');
  // Prisma would download an engine that generating does not use, and look for a newer version.
  const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
  const options = { cwd: FOLDER, env: { ...process.env, ...offline } };
  await promisify(execFile)('node_modules/.bin/prisma', ['generate'], options);
  return import('./orms/libraries.js');
}

describeShop(
  'the line that docs/postgres.md gives for',
  (shop) => {
    let bouncer: PgBouncer;
    let loaded: Awaited<ReturnType<typeof loadLibraries>>;
    before(async () => {
      bouncer = await PgBouncer.start(shop.server);
      loaded = await loadLibraries();
    });
    after(() => bouncer?.stop());

    function testLibrary(name: string, urlOf: (database: string) => string) {
      let orm, glue;
      before(async () => {
        orm = await loaded.libraries[name](urlOf(shop.database));
        glue = glueFor(name, loaded.imports);
      });
      after(() => orm?.close());

      const once = (key, work, level = DEFAULT_LEVEL) =>
        orm.transact(level, (tx) => commitOnce(glue(tx), key, () => work(tx)));
      const charge = (tx) => orm.charge(tx, { key: 'a', amount: '9.99' });

      for (const level of ISOLATION_LEVELS) {
        it(`refuses a duplicate, and then replays the library's row, at ${level}`, async () => {
          const [started, finishing] = [gate(), gate()];
          const slowly = (tx) => charge(tx).finally(() => (started.open(), finishing.opened));
          const running = once('a', slowly, level);
          await Promise.race([started.opened, running]);
          await expectRefusal(once('a', mustNotRun, level), 'LOCK_BUSY').finally(finishing.open);
          const first = await running;
          expect(await once('a', mustNotRun, level)).to.eql(first);
          expect((await shop.charges()).map((row) => ({ ...row, amount: '9.99' }))).to.eql([first]);
        });
      }

      it('keeps awkward text', async () => {
        const text = '\0 \' " \\ $1 ? :a 茶';
        await once(text, () => text);
        expect(await once(text, mustNotRun)).to.equal(text);
      });

      it('refuses the client in place of the transaction', async () => {
        await expectRefusal(commitOnce(glue(orm.db), 'a', mustNotRun), INVALID, /not the pool/);
      });

      it('rejects when the work has swallowed an SQL error', async () => {
        const swallowing = async (tx) => {
          await charge(tx);
          await orm.charge(tx, { key: '\0', amount: '1' }).catch(() => {});
        };
        await expectRefusal(once('a', swallowing), INVALID, /SQL error has aborted/);
        expect(await shop.charges()).to.eql([]);
      });

      it("rejects when the application has swallowed the work's error", async () => {
        const swallowing = (tx) =>
          commitOnce(glue(tx), 'a', () => charge(tx).then(mustNotRun)).catch(() => {});
        await rejection(orm.transact(DEFAULT_LEVEL, swallowing));
        expect(await shop.charges()).to.eql([]);
      });

      it('names the missing schema, migrates and sweeps', async () => {
        const fresh = await loaded.libraries[name](urlOf(await shop.server.createDatabase()));
        try {
          await expectRefusal(sweep(glue(fresh.db)), INVALID, /migrate\(db\)/);
          await migrate(glue(fresh.db));
          const brief = { key: 'a', retention: 1 };
          await fresh.transact(DEFAULT_LEVEL, (tx) => commitOnce(glue(tx), brief, () => {}));
          expect(await until(() => sweep(glue(fresh.db)))).to.equal(1);
        } finally {
          await fresh.close();
        }
      });

      if (name === 'TypeORM') return;
      it('points to the page when it is left out', async () => {
        const bare = orm.transact(DEFAULT_LEVEL, (tx) => commitOnce(tx, 'a', mustNotRun));
        await expectRefusal(bare, INVALID, /docs\/postgres.md/);
      });
    }

    for (const name of NAMES) {
      describe(`${name}, directly`, () => testLibrary(name, (db) => shop.server.url(db)));
      describe(`${name}, through PgBouncer`, () => testLibrary(name, (db) => bouncer.url(db)));
    }
  },
  PGBOUNCER,
);
