import { expect } from 'chai';
import { reqlock } from '../cli/support.js';
import { RedisCluster } from '../support/cluster.js';
import { FaultProxy } from '../support/proxy.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { describeWithTwemproxy, NO_GREETING, Twemproxy } from '../support/twemproxy.js';
import { rejection } from '../support/wait.js';
import { useEndpoint, type Endpoint } from './endpoint.js';
import { keepsRecords } from './records.js';
import { exerciseEveryKind, IOREDIS, untilNoLocks, useLockers } from './shared.js';

const MISSING = ['subscribe', 'info', 'scan', 'wait'];
/** Long enough for a client that reconnects every 100 ms to show itself. */
const WATCH_MS = 1500;

/** The messages of an error and of its causes. */
function reasons(error: Error): string {
  return error.cause instanceof Error ? `${error.message} ${reasons(error.cause)}` : error.message;
}

/** Call in a suite. Gives each test a proxy before the port, which counts connections. */
function useCounter(port: () => number) {
  const context = { counter: undefined as unknown as FaultProxy };
  beforeEach(async () => (context.counter = await FaultProxy.start(port())));
  afterEach(() => context.counter.stop());
  return context;
}

function worksWithout(start: () => Promise<Endpoint>) {
  const open = useLockers();
  const started = useEndpoint(async () => {
    const endpoint = await start();
    // The tests' own clients must do without INFO too.
    const client = endpoint.client.bind(endpoint);
    endpoint.client = (options, Client) => client({ ...NO_GREETING, ...options }, Client);
    return endpoint;
  });
  const context = useCounter(() => started.endpoint.port);
  const command = (...args: string[]) => reqlock(...args, '--redis', started.endpoint.url);

  const CONNECTIONS = {
    URL: () => context.counter.url,
    options: () => ({ host: context.counter.host, port: context.counter.port }),
    ...Object.fromEntries(
      IOREDIS.map(({ version, Client }) => [
        version,
        () => started.endpoint.client({ port: context.counter.port }, Client),
      ]),
    ),
  };

  for (const [name, connect] of Object.entries(CONNECTIONS)) {
    it(`serves every kind and its waiters over a few connections, by ${name}`, async () => {
      const [locker, rival] = [open(connect()), open(started.endpoint.client())];
      await exerciseEveryKind(locker, rival, started.admins, { hasChannels: false });
      await rival.lock('busy');
      const giveUp = () => locker.tryLock('busy', { timeOut: 20 });
      // Each new wait is a new occasion to subscribe.
      for (const end = performance.now() + WATCH_MS; performance.now() < end;) await giveUp();
      // The waiters' subscriber and the sign of life each try a few times, with growing pauses.
      expect(context.counter.accepted).to.be.at.most(9);
    });

    it(`says that minReplicas needs WAIT, and disturbs no other lock, by ${name}`, async () => {
      const locker = open(connect());
      const other = await locker.lock('other');
      const error = await rejection(locker.lock('payout', { minReplicas: 1 }));
      expect(error.code).to.equal('LOCK_UNAVAILABLE');
      expect(reasons(error)).to.match(/\bWAIT\b/);
      // A missing command is no outage, so `onUnavailable: 'proceed'` must not run unlocked.
      expect(error.cause.reason).to.equal('refused');
      expect(await other.unlock()).to.be.true;
      await untilNoLocks(started.admins);
      expect(context.counter.accepted).to.be.at.most(6);
    });
  }

  keepsRecords(() => ({
    lockers: [open(started.endpoint.url), open(started.endpoint.url)],
    admins: started.admins,
  }));

  it('lets the command show and release a lock, and names what a list lacks', async () => {
    await open(started.endpoint.url).lock('order');
    const list = await command('list');
    expect(list).to.include({ exitCode: 3 });
    expect(list.note).to.match(/\b(INFO|SCAN)\b/);
    expect((await command('show', 'order')).output).to.include('plain');
    expect(await command('release', 'order')).to.include({ exitCode: 0 });
    await untilNoLocks(started.admins);
  });
}

describeWithTwemproxy('a proxy that hangs up on SUBSCRIBE, INFO, SCAN and WAIT', () =>
  worksWithout(() => Twemproxy.start()),
);

describeWithRedis('an ACL that forbids SUBSCRIBE, INFO, SCAN and WAIT', () => {
  const rules = MISSING.map((command) => `-${command}`).join(' ');
  worksWithout(() =>
    RedisServer.start({ config: [`user default on nopass ~* &* +@all ${rules}`] }),
  );
});

describeWithRedis('a server on which SUBSCRIBE, INFO, SCAN and WAIT are renamed', () => {
  const config = MISSING.map((command) => `rename-command ${command} ""`);
  worksWithout(() => RedisServer.start({ config }));
});

describeWithRedis('a server that has WAIT, and whose password has changed', () => {
  const open = useLockers();
  let server: RedisServer;
  before(async () => (server = await RedisServer.start({ config: ['requirepass old'] })));
  after(() => server.stop());

  it('names the password as the reason why minReplicas fails', async () => {
    const client = server.client({ password: 'old' });
    await client.config('SET', 'requirepass', 'new');
    const error = await rejection(open(client).lock('payout', { minReplicas: 1 }));
    expect(reasons(error)).to.contain('WRONGPASS').and.not.contain('WAIT');
  });
});

describeWithRedis('a plain URL of one node of a Cluster', () => {
  const open = useLockers();
  let cluster: RedisCluster;
  before(async () => (cluster = await RedisCluster.start()));
  after(() => cluster.stop());
  const context = useCounter(() => cluster.nodes[0]!.port);

  it("locks that node's keys, and says of the others that they need a Cluster client", async () => {
    const locker = open(context.counter.url);
    const [near, far] = [0, 1].map((node) => cluster.nameOn(node, 'order', 'RedisLock:'));
    const held = await locker.lock(near!);
    for (const timeOut of [0, 10_000]) {
      const error = await rejection(locker.lock(far!, { timeOut }));
      expect([error.code, error.cause.reason]).to.deep.equal(['LOCK_UNAVAILABLE', 'refused']);
      expect(reasons(error)).to.include('Cluster').and.include('MOVED');
    }
    expect(await held.unlock()).to.be.true;
    // The second is for the sign of life, if its key happens to be on this node.
    expect(context.counter.accepted).to.be.at.most(2);
    await untilNoLocks(cluster.nodes.map((node) => node.client()));
  });
});
