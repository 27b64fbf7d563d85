import { expect } from 'chai';
import express, { type RequestHandler } from 'express';
import { runBlock } from './page.js';
import { recipe, useApps } from './support.js';

const showKeys: RequestHandler = (_req, res) => void res.json(res.locals.lock!.keys);

describe('the recipes for other kinds of lock', () => {
  const { newLocker, serveRecipe } = useApps();

  it('refuse a second click', async () => {
    const { client } = await serveRecipe(recipe('Cooldown'), newLocker(), { redeem: showKeys });
    await client.post('/coupons/A').expect(200);
    await client
      .post('/coupons/A')
      .expect(429)
      .expect('Retry-After', /^[1-5]$/);
  });

  it('give the database a rising token', async () => {
    const queries: unknown[] = [];
    const db = {
      query: async (_: string, values: unknown) => ({ rowCount: queries.push(values) }),
    };
    const { client } = await serveRecipe(recipe('Fencing'), newLocker(), { db });
    for (const count of [7, 6]) await client.put('/stock/a').send({ count }).expect(204);
    expect(queries).to.eql([
      [7, 1, 'a'],
      [6, 2, 'a'],
    ]);
  });

  it('let a writer become a reader, whom only readers can join', async () => {
    const locker = newLocker();
    const handlers = { send: showKeys, edit: showKeys };
    const { client } = await serveRecipe(recipe('Read and write'), locker, handlers);
    await runBlock(recipe('Read and write', 1), { locker });
    await client.get('/catalogs/1').expect(200);
    await client.put('/catalogs/1').expect(429);
    await client.put('/catalogs/2').expect(200);
  });

  for (const [plan, limit] of Object.entries({ free: 3, pro: 10 })) {
    it(`admit ${limit} jobs of a tenant on the ${plan} plan`, async () => {
      const locker = newLocker();
      const app = express().use((req, _res, next) => {
        Object.assign(req, { user: { tenant: 'acme', plan } });
        next();
      });
      const { client } = await serveRecipe(recipe('Permits'), locker, { runJob: showKeys }, app);
      for (let running = 1; running <= limit; running++) {
        await locker.lock('jobs:acme', { permits: limit });
        await client.post('/jobs').expect(running < limit ? 200 : 429);
      }
    });
  }
});
