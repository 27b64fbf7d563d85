import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { send } from '../examples/program.js';
import { describeWithRedis } from '../support/redis-server.js';
import { useDeployment } from './deployment.js';
import { bin, codeBlocks, freshProject, INSTALL_TIMEOUT_MS } from './install.js';

describeWithRedis("a NestJS project with the recipe's service", function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  const deployment = useDeployment();
  let project: string;
  let url: string;

  before(async () => {
    project = await freshProject('nest');
    writeFileSync(join(project, 'orders.ts'), codeBlocks('docs/recipes.md', 'ts')[0]!);
    await bin(project, 'tsc');
  });
  beforeEach(async () => ({ url } = await deployment.serve(project, 'out/main.js')));

  it('runs a free order and releases it', async () => {
    expect((await send('POST', `${url}/orders/1`)).body).to.eql({ confirmed: '1' });
    expect(await deployment.locker.inspect('order:1')).to.equal(null);
  });

  it('answers 429 to a busy order, with no exception filter', async () => {
    await deployment.locker.lock('order:1');
    const { status, body } = await send('POST', `${url}/orders/1`);
    expect([status, body.message]).to.eql([429, '操作过于频繁，请稍后再试!']);
  });

  it("locks a controller's method, and keeps its route and parameters", async () => {
    const ship = async (id: number) => (await send('POST', `${url}/orders/${id}/ship`)).body;
    await deployment.locker.lock('ship:1');
    expect([await ship(1), await ship(2)]).to.eql([{ queued: '1' }, { shipped: '2' }]);
  });
});
