import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect } from 'chai';
import { describeWith } from '../support/programs.js';
import { checkoutOn, exec, freshProject, install, INSTALL_TIMEOUT_MS } from './install.js';
import { describeWebApp } from './web-behaviour.js';
import { useWebServer, withWebApp } from './web-server.js';

const MOCHA = resolve('node_modules/mocha/bin/mocha.js');

/** What a framework's version changes is the same on either store, and web-app/ runs on Redis. */
const endings = (cells: string) => `ENDINGS=store=memory ${cells}`;

/** Runs some cells of the table of endings, and any other tests of the checkout. */
async function expectToPass(project: string, node: string, cells: string, ...others: string[]) {
  const command = [endings(cells), node, MOCHA, 'test/endings/endings.test.ts', ...others];
  expect(await exec(checkoutOn(project), 'env', ...command)).to.match(/ [1-9]\d+ passing/);
}

describeWith('redis-server', 'node-22')('Hono 5 and NestJS 12, on Node 22', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  let project: string;

  before(async () => (project = withWebApp(await freshProject('newest'))));

  it('pass the table of endings, and the tests of their adapters', async () => {
    const cells = 'stack=hono,nest-express,nest-fastify';
    await expectToPass(project, 'node-22', cells, 'test/{hono,nestjs}/*.test.ts');
  });

  describe('with @hono/node-server 2.2', () => {
    const server = useWebServer(() => ({ project, command: ['node-22', 'main.js'] }));
    describeWebApp(server, 'fetch');
    describeWebApp(server, 'hono');
  });
});

describeWith('redis-server', 'node-20.5')('Hono 4.8 and Fastify 5.0', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  let project: string;

  before(async () => (project = withWebApp(await freshProject('oldest'))));

  it('hold a lock for a Fastify handler on Node 20.5, which reports no handler', async () => {
    // Mocha needs a later Node, and the long run of the table does without it.
    const settings = [endings('stack=fastify'), 'ENDINGS_SEED=1', 'ENDINGS_SECONDS=10'];
    const command = ['node-20.5', '--loader', 'tsx', 'test/endings/run.ts'];
    const report = await exec(checkoutOn(project), 'env', ...settings, ...command);
    expect(report).to.match(/ [1-9]\d+ cells in \d+ s, and 0 failed/);
  });

  describe('with @hono/node-server 1.14.1', () => {
    const server = useWebServer(() => ({ project, command: [process.execPath, 'main.js'] }));
    describeWebApp(server, 'fetch');
    describeWebApp(server, 'hono');
  });

  // The table fails on the older server even without reqlock.
  describe('with @hono/node-server 2.1', () => {
    before(() => install(project, '@hono/node-server@2.1'));

    it('pass the table of endings', () =>
      expectToPass(project, process.execPath, 'stack=hono,fastify'));
  });

  describe('beside Hono 4.7', () => {
    before(() => install(project, 'hono@4.7', 'express@5'));

    function run(code: string) {
      const start = `import { createLocker } from 'reqlock';
        const locker = createLocker({ store: 'memory' });`;
      writeFileSync(join(project, 'set-up.js'), start + code);
      return exec(project, process.execPath, 'set-up.js');
    }

    it('each function of reqlock/hono refuses that version at set-up', async () => {
      const printed = await run(`
        import { Hono } from 'hono';
        import { idempotent, lockAction, lockRoutes } from 'reqlock/hono';
        for (const setUp of [
          () => idempotent(locker, { scope: 'shop' }),
          () => lockAction(locker),
          () => lockRoutes(new Hono(), locker, []),
        ]) {
          try { setUp(); } catch (error) { console.log(error.code, error.message); }
        }`);
      const refusals = printed.match(/^LOCK_CONFIG_INVALID .*needs Hono 4\.8 or later/gm);
      expect(refusals, printed).to.have.length(3);
    });

    it('reqlock still installs, and serves Express', async () => {
      const printed = await run(`
        import express from 'express';
        import { lockAction } from 'reqlock/express';
        const app = express().use(lockAction(locker, { key: 'a' }), (req, res) => res.json(res.locals.lock.keys));
        const server = app.listen(0, '127.0.0.1', async () => {
          console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text());
          server.close().closeAllConnections();
        });`);
      expect(printed).to.match(/^\[".*:a"\]\n$/);
    });
  });
});
