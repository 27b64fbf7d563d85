import { copyFileSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import supertest from 'supertest';
import { describeWithRedis } from '../support/redis-server.js';
import { useDeployment } from './deployment.js';
import { bin, codeBlocks, freshProject, INSTALL_TIMEOUT_MS, tarball } from './install.js';

const post = (url: string, body?: object) =>
  supertest(url).post('').set('Idempotency-Key', 'a').send(body);

const NEST = ['common', 'core', 'platform-express', 'platform-fastify', 'testing'];

for (const major of [11, 12]) {
  describeWithRedis(`a strict TypeScript project on NestJS ${major}`, function () {
    describeProject.call(this, major);
  });
}

function describeProject(this: Mocha.Suite, major: number) {
  this.timeout(INSTALL_TIMEOUT_MS);
  const deployment = useDeployment();
  let project: string;
  let compiled: string;

  before(async () => {
    project = await freshProject(
      'nestjs',
      tarball(),
      ...NEST.map((name) => `@nestjs/${name}@${major}`),
    );
    // Each block of the page starts with its file's name.
    for (const code of codeBlocks('docs/nestjs.md', 'ts')) {
      writeFileSync(join(project, /^\/\/ (\S+)/.exec(code)![1]!), code);
    }
    copyFileSync('examples/nestjs/main.ts', join(project, 'example.mts'));
    compiled = await bin(project, 'tsc').catch(String);
  });

  it("compiles the page's code and refuses mistakes, with no other framework or its types", () => {
    expect(compiled).to.equal('');
    for (const name of ['koa', 'hono', '@types/express']) {
      expect(existsSync(join(project, 'node_modules', name)), name).to.equal(false);
    }
  });

  it("passes the page's test, with no Redis", async () => {
    const program = deployment.run(project, 'out/stock.test.js', { REDIS_URL: undefined });
    expect(await program.exited, program.output).to.equal(0);
    expect(program.output).to.include('pass 1');
  });

  for (const PLATFORM of ['Express', 'Fastify']) {
    const start = async () => {
      const program = deployment.run(project, 'out/main.js', { PLATFORM });
      return { program, url: await program.url() };
    };

    it(`runs the page's routes on ${PLATFORM}, and logs no refusal`, async () => {
      const { program, url } = await start();
      const paid = await post(`${url}/orders/007/pay`);
      expect(paid.body).to.eql({ paid: 7, holding: ['shop:RedisLock:order:7'] });
      await deployment.locker.lock('order:7', { timeOut: 5000 });

      const order = { sku: 's' };
      const busy = await post(`${url}/orders/07/pay`);
      expect([busy.status, busy.body.code]).to.eql([429, 'LOCK_BUSY']);
      expect(busy.headers['retry-after']).to.equal('1');
      for (const { body } of [
        await post(`${url}/orders`, order),
        await post(`${url}/orders`, order),
      ]) {
        expect(body).to.eql({ reserved: 's', token: 1 });
      }
      await deployment.locker.lock('sku:s');
      const ofProvider = await post(`${url}/orders`, order).set('Idempotency-Key', 'b');
      expect([ofProvider.status, ofProvider.headers['retry-after']]).to.eql([429, '1']);
      await program.stop('SIGTERM');
      expect(program.output).to.equal(`${url}\n`);
    });

    it(`keys on a validated DTO, and replays what the serializer made, on ${PLATFORM}`, async () => {
      const refund = async () => post(`${(await start()).url}/refunds`, { id: '007' });
      const [first, onAnother] = [await refund(), await refund()];
      expect(first.text).to.equal('{"holding":["shop:RedisLock:order:7"]}');
      expect([onAnother.status, onAnother.text]).to.eql([201, first.text]);
      expect(onAnother.headers['idempotent-replayed']).to.equal('true');
    });
  }

  it('runs the example as an ES module', async () => {
    const url = await deployment.run(project, 'out/example.mjs', { PORT: '0' }).url();
    expect((await post(`${url}/orders`)).body)
      .to.eql((await post(`${url}/orders`)).body)
      .and.have.key('id');
    await deployment.locker.lock('order:7');
    expect((await post(`${url}/orders/007/pay`)).status).to.equal(429);
    expect((await post(`${url}/orders/8/pay`)).body).to.eql({ paid: 8 });
  });
}
