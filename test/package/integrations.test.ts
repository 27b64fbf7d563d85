import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { blocksUnder } from '../recipes/page.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { bin, freshProject, INSTALL_TIMEOUT_MS } from './install.js';

const BUSY = '操作过于频繁，请稍后再试!';
const IMPORTS = `
  import { locker } from './locker.js';
  import { confirmOrder } from './orders.js';
`;
const ROUTER = `
  export const router = t.router({
    confirm: procedure
      .input(String)
      .mutation(({ input: id }) => locker.withLock('order:' + id, () => confirmOrder(id))),
  });`;
const recipe = (heading: string) => blocksUnder('docs/recipes.md', heading)[0]!;

describeWithRedis('a project with the recipes for other libraries', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  const ownUrl = process.env.REDIS_URL;
  let project: string;
  let server: RedisServer;
  const load = (file: string) => import(pathToFileURL(join(project, file)).href);
  let app: Awaited<ReturnType<typeof load>>;

  async function confirmByTrpc(id: string) {
    const { router } = await load('router.js');
    const init = { method: 'POST', headers: { 'content-type': 'application/json' } };
    const req = new Request('http://localhost/confirm', { ...init, body: JSON.stringify(id) });
    const response = await app.fetchRequestHandler({ endpoint: '', req, router });
    const { result, error } = await response.json();
    return [response.status, result?.data ?? error.message];
  }

  before(async () => {
    project = await freshProject('integrations');
    writeFileSync(join(project, 'worker.js'), IMPORTS + recipe('BullMQ'));
    writeFileSync(join(project, 'router.js'), IMPORTS + recipe('tRPC') + ROUTER);
    writeFileSync(join(project, 'resolvers.js'), IMPORTS + recipe('GraphQL'));
    server = await RedisServer.start();
    process.env.REDIS_URL = server.url;
    app = { ...(await load('locker.js')), ...(await load('libraries.js')) };
    app.locker.on('unavailable', () => {});
  });
  after(async () => {
    if (ownUrl === undefined) delete process.env.REDIS_URL;
    else process.env.REDIS_URL = ownUrl;
    await app?.locker.close({ drainMs: 0 });
    await app?.redis.close();
    await server?.stop();
  });

  it('locks in the Redis that node-redis sees, and refuses that client', async () => {
    const seen = await app.locker.withLock('a', () => app.redis.exists('shop:RedisLock:a'));
    expect(seen).to.equal(1);
    expect(() => app.createLocker({ redis: app.redis }))
      .to.throw(/URL/)
      .with.property('code', 'LOCK_CONFIG_INVALID');
  });

  it('postpones a BullMQ job whose order is busy, and runs the others meanwhile', async () => {
    const queue = new app.Queue('orders', { connection: { url: server.url } });
    const { worker } = await load('worker.js');
    const once = async (job: { id: string }, state: string) => {
      await until(async () => (await queue.getJobState(job.id)) === state);
      return queue.getJob(job.id);
    };
    try {
      const held = await app.locker.lock('order:1');
      const add = (id: string) => queue.add('confirm', { id }, { attempts: 1 });
      const [busy, free, broken] = [await add('1'), await add('2'), await add('broken')];
      expect((await once(free, 'completed')).returnvalue).to.equal('2 is locked');
      expect((await once(broken, 'failed')).failedReason).to.equal('The order is broken.');
      await once(busy, 'delayed');
      await held.unlock();
      expect((await once(busy, 'completed')).returnvalue).to.equal('1 is locked');
      expect(await app.redis.keys('shop:*')).to.eql([]);
    } finally {
      await Promise.all([worker.close(), queue.close()]);
    }
  });

  it("gives refusals tRPC's codes", async () => {
    expect(await app.locker.withLock('order:1', () => confirmByTrpc('1'))).to.eql([429, BUSY]);
    expect(await confirmByTrpc('1')).to.eql([200, '1 is locked']);
    expect(await confirmByTrpc('broken')).to.eql([500, 'The order is broken.']);
    expect((await confirmByTrpc('x'.repeat(2000)))[0]).to.equal(400);
    await app.redis.configSet('maxmemory', '1');
    const whenFull = await confirmByTrpc('1').finally(() => app.redis.configSet('maxmemory', '0'));
    expect(whenFull).to.eql([503, 'The lock service is unavailable.']);
  });

  it("puts a refusal's code in GraphQL's extensions", async () => {
    const { confirm } = await load('resolvers.js');
    const schema = app.buildSchema(
      'type Query { a: ID } type Mutation { confirm(id: ID!): String }',
    );
    schema.getMutationType().getFields().confirm.resolve = confirm;
    const source = 'mutation { a: confirm(id: 1) b: confirm(id: 2) c: confirm(id: "broken") }';
    const result = await app.locker.withLock('order:1', () => app.graphql({ schema, source }));

    const { data, errors } = JSON.parse(JSON.stringify(result));
    expect(data).to.eql({ a: null, b: '2 is locked', c: null });
    const extensions = { code: 'LOCK_BUSY' };
    expect(errors[0]).to.deep.include({ message: BUSY, extensions });
    expect(errors[1])
      .to.include({ message: 'The order is broken.' })
      .and.not.have.property('extensions');
  });

  it("passes the recipe's Jest test", async () => {
    writeFileSync(join(project, 'timers.test.cjs'), recipe('Fake timers'));
    const config = {
      rootDir: project,
      testMatch: ['**/*.test.cjs'],
      transform: {},
      watchman: false,
      cacheDirectory: join(project, 'cache'),
    };
    const report = await bin('.', 'jest', '--json', '--config', JSON.stringify(config));
    expect(JSON.parse(report)).to.include({ success: true, numPassedTests: 1 });
  });
});
