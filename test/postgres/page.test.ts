import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect } from 'chai';
import express from 'express';
import sinon from 'sinon';
import request from 'supertest';
import { createLocker } from '../../src/index.js';
import { commitOnce, migrate, sweep } from '../../src/postgres/index.js';
import { gate, rejection, until } from '../support/wait.js';
import { charge } from './support/charges.js';
import { pageText, runSection } from './support/page.js';
import { describeShop, expectRefusal } from './support/shop.js';

describeShop('docs/postgres.md', (shop) => {
  const createOrder = (tx, { sku }) => charge(tx, sku);
  const logged = sinon.spy();
  let pool, inTransaction, tick;

  before(async () => {
    const scope = {
      process: { env: { DATABASE_URL: shop.server.url(shop.database) } },
      console: { error: logged },
      setInterval: (callback) => ((tick = callback), { unref() {} }),
    };
    [pool, inTransaction] = await runSection('Set-up', scope, '[pool, inTransaction]');
  });
  after(() => pool.end());

  it('has a set-up under which expired records go', async () => {
    await shop.charge({ key: 'a', retention: 1 });
    await until(async () => (await tick(), (await shop.countRecords()) === 0));
  });

  it('has a set-up that outlives a connection that is cut in a transaction', async () => {
    const cut = inTransaction(async (tx) => {
      const [{ pid }] = (await tx.query('SELECT pg_backend_pid() AS pid')).rows;
      await shop.pool.query('SELECT pg_terminate_backend($1)', [pid]);
      await until(() => logged.called);
    });
    await rejection(cut);
    const setting = await inTransaction((tx) =>
      tx.query('SHOW idle_in_transaction_session_timeout'),
    );
    expect(Object.values(setting.rows[0])).to.eql(['30s']);
  });

  describe('has a set-up whose transaction', () => {
    it('lets no work write after its rollback', async () => {
      const [started, failed] = [gate(), gate()];
      let late;
      const batch = inTransaction((tx) => {
        late = commitOnce(tx, 'a', async () => {
          started.open();
          await failed.opened;
          return charge(tx, 'a');
        });
        return Promise.all([late, started.opened.then(() => Promise.reject(new Error('Busy')))]);
      });
      expect((await rejection(batch)).message).to.equal('Busy');
      failed.open();
      await rejection(late);
      expect([await shop.charges(), await shop.countRecords()]).to.eql([[], 0]);
    });

    it('rejects when a swallowed SQL error has turned its COMMIT into a rollback', async () => {
      const call = inTransaction(async (tx) => {
        await commitOnce(tx, 'a', () => charge(tx, 'a'));
        await tx.query('SELECT 1 / 0').catch(() => {});
      });
      expect((await rejection(call)).message).to.include('rolled back');
      expect(await shop.charges()).to.eql([]);
    });
  });

  it("grants all that the application's role needs", async () => {
    const [, grants] = /```sql\n(.*?)```/s.exec(pageText)!;
    await shop.pool.query(`CREATE ROLE shop LOGIN; ${grants}`);
    const connectionString = shop.server.url(shop.database, 'shop');
    const limited = shop.server.pool(shop.database, { connectionString });
    await migrate(limited);
    const tx = await limited.connect();
    await tx.query('BEGIN');
    await commitOnce(tx, { key: 'a', retention: 1 }, () => 1);
    await tx.query('COMMIT').finally(() => tx.release());
    expect(await until(() => sweep(limited))).to.equal(1);
  });

  it('has a route that makes one order for each user and key, on any instance', async () => {
    async function order(id: string) {
      const app = express();
      const locker = createLocker({ store: 'memory' });
      const auth = (req, _res, next) => ((req.user = { id }), next());
      await runSection('In a route', { app, express, auth, locker, inTransaction, createOrder });
      const sent = request(app).post('/orders').set('Idempotency-Key', 'a').send({ sku: 'tea' });
      return (await sent.expect(201)).body;
    }
    const answers = [await order('ann'), await order('ann'), await order('bob')];
    const [first, second] = await shop.charges();
    expect(answers).to.eql([first, first, second]);
  });

  it('has a consumer that takes a message once', async () => {
    const consume = await runSection('In a queue', { inTransaction, createOrder }, 'consume');
    const message = { id: 7, body: { sku: 'tea' } };
    const first = await consume(message);
    expect(await consume(message)).to.eql(first);
    await expectRefusal(consume({ id: 7, body: { sku: 'rice' } }), 'IDEMPOTENCY_MISMATCH');
    expect(await shop.charges()).to.eql([first]);
  });

  describe('has a payment recipe that charges once', () => {
    before(() =>
      pool.query('CREATE TABLE payments (id uuid PRIMARY KEY, amount int, charge text)'),
    );
    beforeEach(() => pool.query('DELETE FROM payments'));

    const steps = ['the first transaction', "the provider's call", 'the second transaction'];
    const moments = steps.flatMap((step) => [`before ${step}`, `after ${step}`]);
    for (const [index, moment] of moments.entries()) {
      it(`when it fails ${moment}`, async () => {
        let passed = 0;
        const failOnce = () => {
          if (passed++ === index) throw new Error('Cut off');
        };
        const failing =
          (step) =>
          async (...args) => (failOnce(), step(...args).finally(failOnce));
        const charges = new Map();
        async function chargeOnce({ amount }, { idempotencyKey }) {
          const made = charges.get(idempotencyKey) ?? { id: `charge${charges.size}`, amount };
          return charges.set(idempotencyKey, made).get(idempotencyKey);
        }
        const provider = { charge: failing(chargeOnce) };
        const scope = { inTransaction: failing(inTransaction), provider };
        const pay = await runSection('Calling a payment', scope, 'pay');

        const idempotency = { key: 'a', fingerprint: 'f', retention: 60_000 };
        expect((await rejection(pay(idempotency, 5))).message).to.equal('Cut off');
        const payment = await pay(idempotency, 5);
        expect([...charges.values()]).to.eql([{ id: payment.charge, amount: 5 }]);
        expect((await pool.query('SELECT * FROM payments')).rows).to.eql([payment]);
      });
    }
  });

  it('names an example whose retry gets the order of a killed shop', async () => {
    const args = ['--import', 'tsx', 'examples/postgres-demo.js'];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    expect(stdout.match(/(?<=Answer: |table: ).*/g)).to.eql([
      ...['none, because the connection broke', '1'],
      ...['201 {"id":1,"sku":"tea"}', '1'],
      ...['201 {"id":2,"sku":"tea"}', '2'],
    ]);
  });
});
