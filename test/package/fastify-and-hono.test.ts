import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import supertest from 'supertest';
import { describeWithRedis } from '../support/redis-server.js';
import { useDeployment } from './deployment.js';
import { bin, codeBlocks, exec, freshProject, INSTALL_TIMEOUT_MS, tarball } from './install.js';

const FRAMEWORKS = ['express', 'koa', 'fastify', 'hono', '@nestjs'];

const PROJECTS = [
  { title: 'Fastify 5', entry: 'fastify', folder: 'fastify5', newer: [] },
  { title: 'Hono 4', entry: 'hono', folder: 'hono4', newer: [] },
  { title: 'Hono 5', entry: 'hono', folder: 'hono4', newer: ['hono@5', '@hono/node-server@2.2'] },
];

for (const { title, entry, folder, newer } of PROJECTS) {
  describeWithRedis(`a strict TypeScript project on ${title}`, function () {
    this.timeout(INSTALL_TIMEOUT_MS);
    const deployment = useDeployment();
    let project: string;
    let compiled: string;

    before(async () => {
      project = await freshProject(folder, tarball(), ...newer);
      // Each block of the page starts with its file's name.
      for (const code of codeBlocks(`docs/${entry}.md`, 'ts')) {
        writeFileSync(join(project, /^\/\/ (\S+)/.exec(code)![1]!), code);
      }
      compiled = await bin(project, 'tsc').catch(String);
    });

    it('gets no other framework', () => {
      const installed = FRAMEWORKS.filter((name) =>
        existsSync(join(project, 'node_modules', name)),
      );
      expect(installed).to.eql([entry]);
    });

    it("has its types inferred, its mistakes refused and the page's code compiled", () => {
      expect(compiled).to.equal('');
    });

    it("runs the page's routes", async () => {
      const shop = supertest((await deployment.serve(project, 'out/main.js')).url);
      const answers = async () =>
        [await shop.post('/orders/7/pay'), await shop.delete('/%6Frders/%37')].map(
          ({ status, body }) => [status, body.code ?? body],
        );
      expect(await answers()).to.eql([
        [200, { holding: ['shop:RedisLock:order:7'] }],
        [200, { deleted: true }],
      ]);
      await deployment.locker.lock('order:7', { timeOut: 5000 });
      expect(await answers()).to.eql(Array(2).fill([429, 'LOCK_BUSY']));
      const order = () => shop.post('/orders').set('Idempotency-Key', 'a').send({ sku: 's' });
      const [first, retry] = [await order(), await order()];
      expect([first.status, retry.status, retry.text]).to.eql([200, 200, first.text]);
    });

    it('has the CommonJS build too', async () => {
      const script = `Object.keys(require('reqlock/${entry}')).sort().join()`;
      const names = await exec(project, process.execPath, '-p', script);
      expect(names).to.equal('idempotent,lockAction,lockRoutes\n');
    });
  });
}
