import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { describeWithRedis, freePort, RedisServer } from '../support/redis-server.js';
import { plantMany, reqlock } from './support.js';

const PASSWORD = 'hunter2';
const LOCKS = 5000;

function start(url: string, ...args: string[]) {
  const env = { ...process.env, REDIS_URL: url };
  return spawn(process.execPath, ['dist/esm/cli/main.js', ...args], { env, timeout: 15_000 });
}

async function finish(child: ReturnType<typeof start>) {
  const ends = [text(child.stdout), text(child.stderr), once(child, 'close')] as const;
  const [stdout, stderr, [exitCode]] = await Promise.all(ends);
  return { stdout, stderr, exitCode };
}

async function failure(url: string, ...args: string[]) {
  const { stdout, stderr, exitCode } = await finish(start(url, 'list', ...args));
  expect([exitCode, stdout]).to.eql([3, '']);
  expect(stderr).to.match(/^reqlock: Cannot use Redis at 127\.0\.0\.1:\d+: .+\n$/);
  expect(stderr).not.to.include('hunter');
  return stderr;
}

const login = ({ url }: { url: string }, password = PASSWORD) =>
  url.replace('//', `//:${password}@`);

describeWithRedis('the reqlock process', () => {
  let server: RedisServer;
  let other: RedisServer | undefined;

  before(async () => {
    server = await RedisServer.start({ config: [`requirepass ${PASSWORD}`] });
    await plantMany(server.client({ password: PASSWORD }), 'RedisLock:order:', LOCKS);
  });
  afterEach(() => other?.stop());
  after(() => server.stop());

  it('writes all of a long list to a pipe, and exits', async () => {
    const { stdout, stderr, exitCode } = await finish(start(login(server), 'list', '--json'));
    expect([exitCode, stderr, JSON.parse(stdout).length]).to.eql([0, '', LOCKS]);
  });

  it('ends quietly when its reader leaves, as `head` does', async () => {
    const child = start(login(server), 'list');
    child.stdout.once('data', () => child.stdout.destroy());
    const [stderr, [exitCode]] = await Promise.all([text(child.stderr), once(child, 'close')]);
    expect([exitCode, stderr]).to.eql([0, '']);
  });

  it('prefers --redis to REDIS_URL, and reports a closed port in one line', async () => {
    const closed = login({ url: `redis://127.0.0.1:${await freePort()}` });
    expect(await failure(login(server), '--redis', closed)).to.include('ECONNREFUSED');
  });

  it('reports a wrong or a missing password', async () => {
    expect(await failure(login(server, 'hunter3'))).to.include('WRONGPASS');
    expect((await reqlock('list', '--redis', server.url)).note).to.include('NOAUTH');
  });

  it('keeps the password out of an error in which Redis repeats it', async () => {
    other = await RedisServer.start({
      config: ['rename-command AUTH ""', 'rename-command HELLO ""'],
    });
    expect(await failure(login(other, PASSWORD.repeat(30)))).to.include('unknown command');
  });

  it('does not fall back to database 0', async () => {
    const report = await reqlock('release', 'order:1', '--redis', `${login(server)}/99`);
    expect(report.exitCode).to.equal(3);
    expect(report.note).to.include('DB index is out of range');
  });

  it('gives up on a frozen Redis', async () => {
    other = await RedisServer.start();
    other.freeze();
    expect(await failure(login(other))).to.match(/timed out|timeout/);
  });
});
