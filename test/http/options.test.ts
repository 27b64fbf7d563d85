import { expect } from 'chai';
import { needs } from './support/capabilities.js';
import { ofRequest, onEachFramework, paused } from './support/site.js';

const failure = new Error('from the application');
const throwing = () => {
  throw failure;
};

onEachFramework('options', (newSite, framework) => {
  const { handle } = framework;

  it('status and errorMsg shape the busy answer', async () => {
    const site = newSite();
    const errorMsg = ofRequest(framework, ({ query }) => `Order ${query.id} is busy`);
    site.serve(site.lock({ status: 409, errorMsg }), site.ok);
    await site.locker.lock('k');
    const { status, body, headers } = await site.send('/?id=7');
    expect([status, headers['retry-after']]).to.eql([409, '1']);
    expect(body).to.eql({ code: 'LOCK_BUSY', errorMsg: 'Order 7 is busy' });
  });

  for (const [what, errorMsg, expected] of [
    ['a promise of text', async () => 'Later', 'Later'],
    ['no text', () => undefined, '操作过于频繁，请稍后再试!'],
  ]) {
    it(`errorMsg may return ${what}`, async () => {
      const site = newSite();
      site.serve(site.lock({ errorMsg }), site.ok);
      await site.locker.lock('k');
      expect((await site.send('/')).body.errorMsg).to.equal(expected);
    });
  }

  it('skip runs the handler with no lock and no key', async () => {
    const site = newSite();
    const skip = ofRequest(framework, async ({ query }) => query.dry === '1');
    site.serve(site.lock({ key: '<query.id>', skip }), site.ok);
    const skipped = await site.send('/?dry=1');
    expect([skipped.status, skipped.body]).to.eql([200, {}]);
    expect((await site.send('/?id=1')).body.keys).to.eql(['RedisLock:1']);
    await site.expectAllReleased(1);
  });

  it('a key function may be async, and its result is literal', async () => {
    const site = newSite();
    site.serve(site.lock({ key: ofRequest(framework, async ({ query }) => query.id) }), site.ok);
    expect((await site.send('/?id=<query.x>')).body.keys).to.eql(['RedisLock:<query.x>']);
    for (const path of ['/', '/?id=']) expect((await site.send(path)).status).to.equal(400);
  });

  for (const option of ['key', 'skip', 'errorMsg']) {
    it(`what a function given as ${option} throws goes to the error handler`, async () => {
      const site = newSite();
      site.serve(site.lock({ [option]: throwing }), site.ok);
      await site.locker.lock('k');
      expect((await site.send()).status).to.equal(500);
      expect([site.app.errors, site.ran]).to.eql([[failure], []]);
    });
  }

  it('a key function that rejects with nothing does not run the handler', async () => {
    const site = newSite();
    site.serve(site.lock({ key: () => Promise.reject(0) }), site.ok);
    expect((await site.send()).status).to.equal(500);
    expect(site.ran).to.be.empty;
  });

  it('timeOut waits for the holder', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 1, timeUnit: 'minutes' }), site.ok);
    const held = await site.locker.lock('k');
    const answer = site.send();
    await site.untilWaiting(1);
    expect(site.ran).to.be.empty;
    await held.unlock();
    expect((await answer).status).to.equal(200);
  });

  it('answers busy once every attempt has had its timeOut', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 10, retryTimes: 2, sleepMills: 5 }), site.ok);
    await site.locker.lock('k');
    expect((await site.send()).status).to.equal(429);
    expect(site.events.busy).to.have.length(1);
    expect(site.events.busy[0]!.waitedMs).to.be.at.least(40);
  });

  it('maxWaiters refuses one more at once', async () => {
    const site = newSite();
    site.serve(site.lock({ timeOut: 60_000, retryTimes: 5, maxWaiters: 2 }), site.ok);
    const held = await site.locker.lock('k');
    const waiters = [site.send(), site.send()];
    await site.untilWaiting(2);
    expect((await site.send()).status).to.equal(429);
    await held.unlock();
    expect((await Promise.all(waiters)).map(({ status }) => status)).to.eql([200, 200]);
  });

  it('expireTime is the lease, 30 minutes unless given', async () => {
    for (const [options, leaseMs] of [
      [{}, 1_800_000],
      [{ expireTime: 2, timeUnit: 'hours' }, 7_200_000],
      [{ expireTime: -1 }, 30_000],
    ] as const) {
      const site = newSite();
      const inspect = handle(async ({ reply }) => reply(await site.locker.inspect('k')));
      site.serve(site.lock(options), inspect);
      expect((await site.send()).body.remainingMs).to.be.within(leaseMs - 15_000, leaseMs);
    }
  });

  it('starts from the defaults, which its own values beat even when 0 or false', async () => {
    const site = newSite({
      defaults: {
        key: 'id:<query.id>',
        namespace: 'ns',
        status: 409,
        errorMsg: 'Later',
        timeOut: 60_000,
        forwardErrors: true,
      },
    });
    site.serve(site.lock({ key: undefined, timeOut: 0, forwardErrors: false }), site.ok);
    expect((await site.send('/?id=1')).body.keys).to.eql(['ns:id:1']);
    await site.locker.lock('id:1');
    const { status, body } = await site.send('/?id=1');
    expect([status, body.errorMsg, site.app.errors]).to.eql([409, 'Later', []]);
  });

  it('names its events by name, template, handler or path, never by a value', async () => {
    needs('a route table');
    const site = newSite();
    const key = () => 'secret';
    const pay = site.framework.bare(({ reply }) => reply());
    Object.defineProperty(pay, 'name', { value: 'pay' });
    site.app.use(site.table([{ path: '/:any', key }]));
    site.app.route(
      'post',
      '/a',
      site.lock({ key, name: 'given' }),
      site.lock({ key: 'a:<query.id>' }),
      site.lock({ key }),
      site.framework.adapter.lockAction(site.locker, { key }, pay),
    );
    await site.send('/a?id=1');
    const names = site.events.acquired.map(({ name }) => name);
    expect(names).to.eql(['/:any', 'given', 'a:<query.id>', 'lockAction', 'pay']);
  });

  it('unlock() frees the key before the response, and only its own hold', async () => {
    const site = newSite();
    const { handler, entered, resume } = paused();
    site.serve(site.lock(), handle(handler));
    const answer = site.send();
    expect(await (await entered).lock.unlock()).to.be.true;
    await site.locker.lock('k');
    resume();
    expect((await answer).status).to.equal(200);
    expect(await site.isHeld()).to.be.true;
  });
});
