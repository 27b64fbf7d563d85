import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import supertest from 'supertest';
import { describeWithRedis } from '../support/redis-server.js';
import { codeBlocks, exec, freshProject, INSTALL_TIMEOUT_MS } from './install.js';
import { describeWebApp } from './web-behaviour.js';
import { useWebServer, withWebApp } from './web-server.js';

const NEXT = ['NEXT_TELEMETRY_DISABLED=1', 'node_modules/.bin/next'];

describeWithRedis('a Next.js application that was built with no Redis', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  let built: string;
  const server = useWebServer(async () => {
    const project = withWebApp(await freshProject('next'));
    // Each block of the page starts with its file's name.
    for (const code of codeBlocks('docs/fetch.md', 'ts')) {
      const file = join(project, /^\/\/ (\S+)/.exec(code)![1]!);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, code);
    }
    // The build also checks the types of the routes, and those in types.ts.
    built = await exec(project, 'env', '-u', 'REDIS_URL', ...NEXT, 'build');
    return { project, command: [...NEXT, 'start', '--hostname', '127.0.0.1'] };
  });
  const post = (path: string, key = path) =>
    supertest(server.url).post(path).set('Idempotency-Key', key);

  it('has passed the type check, with no warning', () => {
    expect(built).to.include('Finished TypeScript').and.not.match(/warn/i);
  });

  it('answers 429 to a duplicate', async () => {
    const pay = () => post('/orders/7/pay');
    expect((await pay()).body).to.eql({ holding: ['shop:RedisLock:order:7'] });
    const { status, body } = await server.locker.withLock('order:7', pay);
    expect([status, body.code]).to.eql([429, 'LOCK_BUSY']);
  });

  it('answers a retry with the first response', async () => {
    const order = (key: string) => post('/orders', key).set('Authorization', 'Bearer c').send({});
    const [first, retry, other] = [await order('a'), await order('a'), await order('b')];
    expect([first.status, retry.status, retry.text]).to.eql([201, 201, first.text]);
    expect(retry.headers['idempotent-replayed']).to.equal('true');
    expect(other.text).not.to.equal(first.text);
  });

  it("keeps a handler's NextRequest, NextResponse and cookies", async () => {
    const [first, retry] = [await post('/carts/1/add'), await post('/carts/1/add')];
    expect(first.body).to.deep.include({
      path: '/carts/1/add',
      holding: ['shop:RedisLock:cart:1'],
    });
    expect(first.body.key).to.be.a('string');
    expect(first.headers['set-cookie']).to.have.members(['cart=1; Path=/', 'seen=yes; Path=/']);
    expect([retry.text, retry.headers['idempotent-replayed']]).to.eql([first.text, 'true']);
  });

  it('runs a locked GET at each request, and not in the build', async () => {
    const get = () => supertest(server.url).get('/carts/2/show');
    expect((await get()).body).to.eql(['shop:RedisLock:/carts/2/show']);
    expect((await server.locker.withLock('/carts/2/show', get)).status).to.equal(429);
  });

  for (const [action, status] of Object.entries({ redirect: 307, missing: 404 })) {
    it(`lets Next.js answer ${status} for what a handler throws, and frees the key`, async () => {
      const path = `/carts/3/${action}`;
      const first = await post(path);
      expect([first.status, await server.locker.inspect('cart:3')]).to.eql([status, null]);
      const retry = await post(path);
      expect([retry.status, retry.headers.location]).to.eql([status, first.headers.location]);
    });
  }

  describeWebApp(server, 'fetch');
});
