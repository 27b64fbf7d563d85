import { expect } from 'chai';
import { gate, until } from '../support/wait.js';
import type { Handler } from './support/frameworks.js';
import { leave, onEachFramework, openStream, paused } from './support/site.js';

const failure = new Error('from the handler');

onEachFramework('kinds of lock', (newSite, { handle, json }) => {
  it('several keys are all or none, and opposite orders do not deadlock', async () => {
    const site = newSite();
    const key = ['<query.from>', '<query.to>'];
    site.serve(site.lock({ key }), site.ok);
    site.app.route('post', '/wait', site.lock({ key, timeOut: 60_000 }), site.ok);
    const held = await site.locker.lock('b');
    expect((await site.send('/?from=a&to=b')).status).to.equal(429);
    expect(await site.isHeld('a')).to.be.false;
    const transfers = [site.send('/wait?from=a&to=b'), site.send('/wait?from=b&to=a')];
    await site.untilWaiting(2);
    await held.unlock();
    for (const { body } of await Promise.all(transfers)) {
      expect(body.keys).to.eql(['RedisLock:a', 'RedisLock:b']);
    }
  });

  it('[*] locks each item once, and is 400 for an item without the field', async () => {
    const site = newSite();
    site.serve(json(), site.lock({ key: 'sku:<body.items[*].sku>' }), site.ok);
    const send = (...items: object[]) => site.send('/', { body: { items } });
    const { body } = await send({ sku: 2 }, { sku: 1 }, { sku: '2' });
    expect(body.keys).to.eql(['RedisLock:sku:1', 'RedisLock:sku:2']);
    expect([(await send({ sku: 1 }, {})).status, (await send()).status]).to.eql([400, 400]);
    await site.expectAllReleased(1);
  });

  it('fencing gives each request a higher token, also on a hand-off', async () => {
    const site = newSite();
    site.serve(site.lock({ fencing: true, timeOut: 60_000 }), site.ok);
    const held = await site.locker.lock('k', { fencing: true });
    const answers = [site.send(), site.send()];
    await site.untilWaiting(2);
    await held.unlock();
    await Promise.all(answers);
    const [first, second] = site.ran.map(({ lock }) => lock.fencingToken!);
    expect(first).to.be.above(held.fencingToken!).and.below(second!);
  });

  it('readers run together, and a writer alone', async () => {
    const site = newSite();
    const [reader, writer] = [paused(), paused()];
    site.app.route('post', '/slow-read', site.lock({ mode: 'read' }), handle(reader.handler));
    site.app.route('post', '/read', site.lock({ mode: 'read' }), site.ok);
    site.app.route('post', '/write', site.lock({ mode: 'write' }), handle(writer.handler));
    const statuses = async () => [
      (await site.send('/read')).status,
      (await site.send('/write')).status,
    ];
    const reading = site.send('/slow-read');
    await reader.entered;
    expect(await statuses()).to.eql([200, 429]);
    reader.resume();
    await reading;
    const writing = site.send('/write');
    await writer.entered;
    expect(await statuses()).to.eql([429, 429]);
    writer.resume();
    await writing;
  });

  it('permits let that many run at once', async () => {
    const site = newSite();
    const { handler, resume } = paused();
    site.serve(site.lock({ permits: 2 }), handle(handler));
    const running = [site.send(), site.send()];
    await until(() => site.events.acquired.length === 2);
    expect((await site.send()).status).to.equal(429);
    resume();
    await Promise.all(running);
    await site.expectAllReleased(2);
  });

  describe('cooldown', () => {
    const cooldown = 60_000;
    const outcomes: Record<string, [Handler, cools: boolean]> = {
      success: [({ reply }) => reply(), true],
      'a status of 399': [({ reply }) => reply({}, 399), true],
      'a status of 400': [({ reply }) => reply({}, 400), false],
      'a rejection': [() => Promise.reject(failure), false],
      'an early unlock': [({ lock, reply }) => lock.unlock().then(() => reply()), false],
    };
    for (const [outcome, [finish, cools]] of Object.entries(outcomes)) {
      for (const client of ['stays', 'has left']) {
        it(`${cools ? 'follows' : 'does not follow'} ${outcome} whose client ${client}`, async () => {
          const site = newSite();
          const { handler, entered, resume } = paused(finish);
          site.serve(site.lock({ cooldown }, handler));
          const connection = await site.open();
          const call = await entered;
          if (client === 'has left') await leave(connection, call);
          resume();
          await site.expectAllReleased();
          expect((await site.locker.inspect('k'))?.kind).to.equal(cools ? 'cooldown' : undefined);
        });
      }
    }

    for (const cools of [true, false]) {
      it(cools ? 'follows a stream that ends' : 'does not follow one that is cut off', async () => {
        const site = newSite({ watchdogTimeout: 100 });
        const source = openStream();
        site.serve(
          site.lock({ cooldown }),
          handle(({ stream }) => stream(source)),
        );
        const client = await site.open();
        await until(() => client.received);
        if (cools) source.end();
        else client.leave();
        await site.expectAllReleased();
        expect(await site.isHeld()).to.equal(cools);
      });
    }

    it("of a route's lock outlasts the global lock that it re-entered", async () => {
      const site = newSite();
      const work = gate();
      const acknowledge = handle(({ lock, reply }) => reply(lock.waitUntil(work.opened)));
      site.serve(site.lock(), site.lock({ cooldown }), acknowledge);
      await site.send();
      expect((await site.send()).headers['retry-after']).to.equal('1');
      work.open();
      await site.expectAllReleased(2);
      expect(Number((await site.send()).headers['retry-after'])).to.be.within(45, 60);
    });
  });
});
