import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { send } from '../examples/program.js';
import { describeWithRedis } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { until } from '../support/wait.js';
import { useDeployment } from './deployment.js';
import { bin, codeBlocks, exec, freshProject, INSTALL_TIMEOUT_MS } from './install.js';

describeWithRedis('a plain JavaScript project on Express 4 and ioredis 5', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  const deployment = useDeployment();
  const isHeld = (key: string) => deployment.locker.inspect(key);
  let project: string;

  before(async () => (project = await freshProject('express4')));

  function serveCode(code: string) {
    writeFileSync(join(project, 'copied.mjs'), code);
    return deployment.serve(project, 'copied.mjs');
  }

  it('gets neither Koa nor OpenTelemetry', () => {
    for (const name of ['koa', '@opentelemetry/api']) {
      expect(existsSync(join(project, 'node_modules', name)), name).to.equal(false);
    }
  });

  it("runs the README's JavaScript", async () => {
    const blocks = codeBlocks('README.md', 'js');
    expect(blocks, 'each block needs a test').to.have.length(3);
    const { url, program } = await serveCode(blocks[0]!);
    const order = (id?: number) => send('POST', `${url}/orders`, { queryCondition: { id } });

    const answers = await Promise.all([order(42), order(42), order()]);
    expect(answers.map(({ status }) => status).sort()).to.eql([200, 400, 429]);
    expect(program.output).to.equal('');
    await deployment.server.kill();
    expect((await order(42)).status).to.equal(503);
  });

  it("runs the README's production set-up with its replay", async () => {
    const application = `
      let payments = 0;
      const authenticate = (req, res, next) => ((req.user = { id: 7 }), next());
      const pay = async (req, res) =>
        res.json({ payment: ++payments, ...(await locker.inspect('order:1')) });`;
    const [, setUp, route] = codeBlocks('README.md', 'js');
    const { url, program } = await serveCode([setUp, application, route].join('\n'));
    const pay = async (id: number, key: string) => {
      const request = { method: 'POST', headers: { 'Idempotency-Key': key } };
      return (await fetch(`${url}/orders/${id}/pay`, request)).json();
    };

    const first = await pay(1, 'a');
    expect([first.payment, first.holders[0].instance]).to.eql([1, hostname()]);
    expect(await pay(1, 'a')).to.eql(first);
    await deployment.locker.lock('order:2');
    expect((await pay(2, 'b')).errorMsg).to.include('already in progress');
    expect([await program.stop('SIGTERM'), program.output]).to.eql([0, '']);
  });

  it('shares lockers and errors between the ESM and CommonJS builds', async () => {
    const program = deployment.run(project, 'both-builds.mjs');
    expect(await program.exited, program.output).to.equal(0);
    expect(program.output).to.equal('esm with cjs\ncjs with esm\n');
  });

  it('has the reqlock command', async () => {
    await deployment.locker.lock('order:42');
    const flags = ['--redis', deployment.server.url, '--sys-code', 'shop'];
    const listed = JSON.parse(await bin(project, 'reqlock', 'list', '--json', ...flags));
    expect(listed).to.have.nested.property('[0].key', 'order:42');
    await bin(project, 'reqlock', 'release', 'order:42', ...flags);
    expect(await isHeld('order:42')).to.equal(null);
  });

  it('shuts down on SIGTERM as the README shows', async () => {
    const route = `
      const lock = lockAction(locker, { key: 'pay:<params.id>', timeOut: 10_000 });
      app.post('/pay/:id', lock, (req, res) =>
        process.once('SIGTERM', () => setTimeout(() => res.json({ paid: req.params.id }), 100)),
      );
      app.get('/running', (req, res) => res.json(process.listenerCount('SIGTERM') > 1));`;
    const { url, program } = await serveCode(codeBlocks('README.md', 'js')[1] + route);
    const redis = deployment.server.client();
    await deployment.locker.lock('pay:2');
    const waiter = send('POST', `${url}/pay/2`);
    await until(async () => (await waitedChannels(redis)).length);
    const holder = send('POST', `${url}/pay/1`);
    await until(async () => (await send('GET', `${url}/running`)).body);

    expect(await program.stop('SIGTERM')).to.equal(0);
    expect((await holder).body).to.eql({ paid: '1' });
    expect([(await waiter).status, (await waiter).body.code]).to.eql([503, 'LOCK_CLOSED']);
    expect(await isHeld('pay:1')).to.equal(null);
    expect(program.output).to.equal('');
  });

  describe('in CommonJS, behind other middleware', () => {
    let url: string;
    beforeEach(async () => ({ url } = await deployment.serve(project, 'middleware.cjs')));

    it('compresses, and refuses no request that follows a response', async () => {
      for (let n = 0; n < 30; n++) {
        const { status, headers, body } = await send('GET', `${url}/export`);
        expect([status, body.length]).to.eql([200, 100_000]);
        expect(headers.get('content-encoding')).to.be.oneOf(['gzip', 'br']);
      }
    });

    it('keys an upload by a field that multer has read', async () => {
      await deployment.locker.lock('album:taken');
      const upload = (path: string, album: string) => {
        const body = new FormData();
        body.set('album', album);
        body.set('photo', new Blob([new Uint8Array(200_000)]));
        return fetch(url + path, { method: 'POST', body });
      };
      expect(await (await upload('/photos', 'free')).json()).to.eql({ size: 200_000 });
      expect((await upload('/photos', 'taken')).status).to.equal(429);
      const tooEarly = await upload('/photos/lock-first', 'free');
      expect(tooEarly.status).to.equal(400);
      expect((await tooEarly.json()).errorMsg).to.match(/parser/);
    });

    it('keeps the lock past a timeout, until the handler has finished', async () => {
      await send('GET', `${url}/export`);
      expect((await send('POST', `${url}/slow`)).body).to.eql({ code: 'ETIMEDOUT' });
      expect((await send('POST', `${url}/slow`)).status).to.equal(429);
      await send('POST', `${url}/slow/finish`);
      await until(async () => !(await isHeld('slow')));
    });
  });

  it('fits the types of Express 4 under TypeScript 5 as well', async () => {
    const tools = ['typescript@5.9', '@types/express@4', '@types/node@20'];
    await exec(project, 'npm', 'install', '--prefer-offline', '--no-audit', ...tools);
    for (const file of ['tsconfig.json', 'types.ts']) {
      cpSync(join('test/package/projects/express5', file), join(project, file));
    }
    expect(await bin(project, 'tsc')).to.equal('');
  });
});
