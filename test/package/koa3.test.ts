import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { send } from '../examples/program.js';
import { describeWithRedis } from '../support/redis-server.js';
import { useDeployment } from './deployment.js';
import { bin, codeBlocks, exec, freshProject, gitUrl, INSTALL_TIMEOUT_MS } from './install.js';

const BUSY_CALL = `
  await locker.withLock('order:42', async () => console.log(await new Orders().update({ id: 42 })));
  await locker.close();`;

describeWithRedis('a strict TypeScript project on Koa 3, installed from a git URL', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  const deployment = useDeployment();
  const blocks = ['README.md', 'docs/options.md'].flatMap((page) => codeBlocks(page, 'ts'));
  let project: string;
  let compiled: string;

  before(async () => {
    project = await freshProject('koa3', gitUrl());
    writeFileSync(join(project, 'table.ts'), blocks[0]!);
    writeFileSync(join(project, 'decorator.ts'), blocks[1] + BUSY_CALL);
    // tsc writes its output despite errors, so those fail one test and not all.
    compiled = await bin(project, 'tsc').catch(String);
  });

  it('gets no Express', () => {
    expect(existsSync(join(project, 'node_modules/express'))).to.equal(false);
  });

  it("has its types inferred, its mistakes refused and the manual's TypeScript compiled", () => {
    expect(compiled).to.equal('');
    expect(blocks, 'each block needs a test').to.have.length(2);
  });

  it("runs the README's route table", async () => {
    const { url } = await deployment.serve(project, 'out/table.js');
    const paid = await send('POST', `${url}/orders/042/pay`);
    expect(paid.body).to.eql({ holding: ['shop:RedisLock:pay:42'] });
    await deployment.locker.lock('report:monday');
    const { status, body } = await send('GET', `${url}/report?day=monday`);
    expect([status, body]).to.eql([202, { queued: true }]);
  });

  it("runs the manual's decorator", async () => {
    const program = deployment.run(project, 'out/decorator.js');
    expect([await program.exited, program.output]).to.eql([0, '42 is busy\n']);
  });

  it('releases at the end of an `await using` block', async () => {
    const program = deployment.run(project, 'out/using.js');
    expect([await program.exited, program.output]).to.eql([0, 'plain\nnull\n']);
  });

  it('has the CommonJS build and the command too', async () => {
    const script = "Object.keys(require('reqlock/koa')).sort().join()";
    expect(await exec(project, process.execPath, '-p', script)).to.equal(
      'idempotent,lockAction,lockRoutes\n',
    );
    expect(await bin(project, 'reqlock', '--help')).to.include('Usage: reqlock');
  });
});
