import { expect } from 'chai';
import { gate, until } from '../support/wait.js';
import { needs } from './support/capabilities.js';
import type { Call } from './support/frameworks.js';
import { onEachFramework, rawRequest, type Site } from './support/site.js';

const cooldown = 60_000;

async function preflight(site: Site, target = '/') {
  const headers = ['Origin: https://shop.example', 'Access-Control-Request-Method: POST'];
  const client = await site.open(rawRequest(target, 'OPTIONS', ...headers));
  return Number(await until(() => /^HTTP\/1.1 (\d+)/.exec(client.received)?.[1]));
}

onEachFramework('a cooldown', (newSite, { handle, json }) => {
  for (const outcome of ['resolves', 'rejects']) {
    it(`follows a 202 when the promise of waitUntil ${outcome}`, async () => {
      const site = newSite();
      const job = gate();
      const accept = ({ lock, reply }: Call) => {
        lock.waitUntil(job.opened.then(() => outcome === 'rejects' && Promise.reject(new Error())));
        reply({}, 202);
      };
      site.serve(site.lock({ cooldown }), handle(accept));
      await site.send();
      job.open();
      await site.expectAllReleased();
      expect((await site.send()).status).to.equal(429);
    });
  }

  it('is not earned by a body that cannot be serialised', async () => {
    const site = newSite();
    site.serve(
      site.lock({ cooldown }),
      handle(({ reply }) => reply({ id: 1n })),
    );
    expect((await site.send()).status).to.equal(500);
    await site.expectAllReleased();
    expect(await site.isHeld()).to.be.false;
  });

  it("in defaults applies to a rule that replaces the route table's mode 'read'", async () => {
    needs('a route table');
    const site = newSite({ defaults: { cooldown } });
    site.app.use(site.table([{ path: '/', key: 'k', mode: 'write' }], { mode: 'read' }));
    site.serve(site.ok);
    expect([(await site.send()).status, (await site.send()).status]).to.eql([200, 429]);
  });

  it('of the route table leaves the kind in defaults to a rule that turns it off', async () => {
    needs('a route table');
    const site = newSite({ defaults: { permits: 2 } });
    site.app.use(site.table([{ path: '/', key: 'k', cooldown: 0 }], { cooldown }));
    site.serve(site.ok);
    await site.locker.lock('k');
    expect((await site.send()).status).to.equal(200);
  });

  it('is not earned by a preflight, so the real request runs', async () => {
    needs('middleware functions');
    const site = newSite();
    site.app.use(site.table([{ path: '/', key: 'k', cooldown }]));
    site.serve(site.ok);
    expect(await preflight(site)).to.equal(200);
    expect([(await site.send()).status, (await site.send()).status]).to.eql([200, 429]);
  });

  it('lets a preflight that has no key pass on, but no other request', async () => {
    needs('middleware functions');
    const site = newSite();
    site.app.use(json(), site.table([{ path: '/', key: '<body.id>', cooldown }]));
    site.serve(site.ok);
    expect(await preflight(site)).to.equal(200);
    const plainOptions = await site.open(rawRequest('/', 'OPTIONS'));
    expect(await until(() => plainOptions.received)).to.match(/^HTTP\/1.1 400/);
    expect([site.ran.length, site.events.acquired]).to.eql([1, []]);
  });
});

onEachFramework(
  'a response that earlier middleware changes',
  (newSite, { handle }) => {
    const changes = {
      throws: () => Promise.reject(new Error('The commit failed')),
      'sets 500': ({ reply }: Call) => reply({}, 500),
    };
    for (const [how, change] of Object.entries(changes)) {
      it(`earns no cooldown if that middleware ${how} after the handler`, async () => {
        const site = newSite();
        const outer = async (call: Call) => (await call.next(), change(call));
        site.serve(handle(outer), site.lock({ cooldown }), site.ok);
        expect([(await site.send()).status, (await site.send()).status]).to.eql([500, 500]);
        await site.expectAllReleased(2);
      });
    }
  },
  'koa',
);
