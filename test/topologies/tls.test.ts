import { execFile, execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { plant } from '../cli/support.js';
import { untilServing } from '../support/cluster.js';
import { describeWithRedis, freePort, RedisServer } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { rejection } from '../support/wait.js';
import { exerciseEveryKind, IOREDIS, untilListening, useLockers } from './shared.js';

/** Waits for a key, which opens the subscriber too, and ends with the lock held. */
const HOLDER = `
  import { createLocker } from './src/index.ts';
  const locker = createLocker({ redis: process.env.REDIS_URL });
  const lock = await locker.lock('order', { timeOut: 10_000, expireTime: -1 });
  console.log(lock.keys.join());
`;

describeWithRedis('TLS', () => {
  const open = useLockers();
  let directory: string;
  let certificate: string;
  let server: RedisServer;

  before(() => {
    directory = mkdtempSync(join(tmpdir(), 'reqlock-tls-'));
    certificate = join(directory, 'cert.pem');
    const request = `req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem
      -subj /CN=reqlock -addext subjectAltName=IP:127.0.0.1`;
    execFileSync('openssl', request.split(/\s+/), { cwd: directory, stdio: 'pipe' });
  });
  afterEach(() => server.stop());
  after(() => rmSync(directory, { recursive: true }));

  /** The plain port stays open, for the test's own look at the keys. */
  async function startServer(...more: string[]) {
    let port = 0;
    const config = async () => [
      `tls-port ${(port = await freePort())}`,
      `cluster-port ${await freePort()}`,
      `tls-cert-file ${certificate}`,
      `tls-key-file ${join(directory, 'key.pem')}`,
      `tls-ca-cert-file ${certificate}`,
      'tls-auth-clients no',
      ...more,
    ];
    server = await RedisServer.start({ config });
    return { port, url: `rediss://${server.host}:${port}`, admin: server.client() };
  }

  /** A URL cannot name an authority, and Node reads further ones only as it starts. */
  async function runTrusting(url: string, ...args: string[]) {
    const env = { ...process.env, REDIS_URL: url, NODE_EXTRA_CA_CERTS: certificate };
    const node = ['--import=tsx', ...args];
    return (await promisify(execFile)(process.execPath, node, { env, timeout: 15_000 })).stdout;
  }

  async function listedKeys(url: string, ...flags: string[]) {
    const output = await runTrusting(url, 'src/cli/main.ts', 'list', '--json', ...flags);
    return JSON.parse(output).map(({ key }: { key: string }) => key);
  }

  for (const { version, Client } of IOREDIS) {
    it(`is used on every connection, from a client of ${version}`, async () => {
      const { port, admin } = await startServer();
      const connect = () =>
        open(server.client({ port, tls: { ca: readFileSync(certificate) } }, Client));
      await exerciseEveryKind(connect(), connect(), [admin]);
    });
  }

  it('is used for a rediss:// URL, by a process that can still exit', async () => {
    const { url, admin } = await startServer();
    await plant(admin, 'RedisLock:order');
    const holder = runTrusting(url, '--input-type=module', '--eval', HOLDER);
    await untilListening([admin], 1);
    await open(admin).forceUnlock('order');
    expect(await holder).to.match(/order\n$/);
    expect(await listedKeys(url)).to.deep.equal(['order']);
  });

  it('is used by the command on a Cluster', async () => {
    const { url, admin } = await startServer(
      'cluster-enabled yes',
      'tls-cluster yes',
      'cluster-announce-ip 127.0.0.1',
    );
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
    await untilServing(admin);
    await plant(admin, 'RedisLock:order');
    expect(await listedKeys(url, '--cluster')).to.deep.equal(['order']);
  });

  it('with a certificate that is not trusted takes no lock, and says why', async () => {
    const { url, admin } = await startServer();
    const { code, cause } = await rejection(open(url, { redisTimeout: 500 }).lock('order'));
    expect([code, cause.cause.code]).to.deep.equal([
      'LOCK_UNAVAILABLE',
      'DEPTH_ZERO_SELF_SIGNED_CERT',
    ]);
    expect(await countKeys(admin)).to.equal(0);
  });
});
