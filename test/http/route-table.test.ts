import { expect } from 'chai';
import { allNeed, needs } from './support/capabilities.js';
import { ofRequest, onEachFramework, rawRequest, type Sent, type Site } from './support/site.js';

const keyOf = async (site: Site, path: string, method: Sent['method'] = 'post') => {
  const before = site.events.acquired.length;
  await site.send(path, { method });
  return site.events.acquired[before]?.keys.join().replaceAll('RedisLock:', '');
};

onEachFramework('the route table', (newSite, framework) => {
  allNeed('a route table');

  const { handle, fallback, family } = framework;

  it('applies the first rule that matches, and none to other requests', async () => {
    const site = newSite();
    const rules = [
      { method: 'post', path: '/orders/new', key: 'new' },
      { method: ['POST', 'Delete'], path: '/orders/:id', key: 'order:<params.id>' },
      { method: 'GET', path: '/reports/', key: 'reports' },
      { path: '/any', key: 'any' },
    ];
    site.app.use(site.table(rules), site.ok);
    expect(await keyOf(site, '/orders/new')).to.equal('new');
    expect(await keyOf(site, '/orders/new', 'delete')).to.equal('order:new');
    expect(await keyOf(site, '/ORDERS/Ab/?x=1')).to.equal('order:Ab');
    expect(await keyOf(site, '/reports', 'head')).to.equal('reports');
    expect(await keyOf(site, '/any', 'delete')).to.equal('any');
    expect(await keyOf(site, '/orders/1', 'get')).to.be.undefined;
    expect(await keyOf(site, '/orders/1/items')).to.be.undefined;
    expect(site.ran).to.have.length(7);
  });

  it('decodes a parameter once, and keeps one that cannot be decoded', async () => {
    const site = newSite();
    site.app.use(site.table([{ path: '/:id', key: '<params.id>' }]), site.ok);
    // Fastify refuses a path that it cannot decode, before any hook.
    const malformed = family === 'fastify' ? undefined : '%E0';
    const keys = { '%31': '1', 'a%2Fb': 'a/b', '%2531': '%31', '%E0': malformed };
    for (const [sent, key] of Object.entries(keys)) {
      expect(await keyOf(site, `/${sent}`)).to.equal(key);
    }
  });

  it('takes wildcards and optional parts', async () => {
    const site = newSite();
    const rules = [
      { path: '/files/*rest', key: 'dir:<params.rest[0]>' },
      { path: '/cart{/:id}', key: ofRequest(framework, ({ params }) => params.id ?? 'own') },
    ];
    site.app.use(site.table(rules), site.ok);
    expect(await keyOf(site, '/files/a/b')).to.equal('dir:a');
    expect([await keyOf(site, '/cart'), await keyOf(site, '/cart/7')]).to.eql(['own', '7']);
  });

  it('answers 400 where repeated slashes leave open which handler is reached', async () => {
    needs('routing after middleware');
    const site = newSite();
    const rules = [
      { path: '/files/:name', key: 'one' },
      { path: '/files/*rest', key: 'tree' },
    ];
    site.app.use(site.table(rules), site.ok);
    expect((await site.send('/files//a')).body.code).to.equal('LOCK_KEY_INVALID');
    expect(site.ran).to.be.empty;
    for (const path of ['/files/a//b', '/files//'])
      expect(await keyOf(site, path)).to.equal('tree');
  });

  it('lays a rule over the shared options, and those over the defaults', async () => {
    const site = newSite({ defaults: { errorMsg: 'from defaults', status: 423 } });
    const rules = [{ path: '/shared' }, { path: '/own', status: 409, errorMsg: undefined }];
    site.app.use(site.table(rules, { key: 'k', status: 422 }), site.ok);
    await site.locker.lock('k');
    const [shared, own] = [await site.send('/shared'), await site.send('/own')];
    expect([shared.status, own.status, own.body.errorMsg]).to.eql([422, 409, 'from defaults']);
  });

  it('scales only the durations written beside a timeUnit', async () => {
    const site = newSite();
    const table = site.table([{ path: '/', key: 'k', timeUnit: 'hours' }], { expireTime: 60_000 });
    site.app.use(
      table,
      handle(async ({ reply }) => reply(await site.locker.inspect('k'))),
    );
    expect((await site.send()).body.remainingMs).to.be.within(1, 60_000);
  });

  it("shows its parameters to a fallback, and leaves the route's own alone", async () => {
    const site = newSite();
    const showParams = fallback(({ params, reply }) => reply({ mine: params.mine }, 202));
    site.app.use(site.table([{ path: '/:mine', key: '<params.mine>', fallback: showParams }]));
    site.app.route(
      'post',
      '/:theirs',
      handle(({ params, reply }) => reply(params)),
    );
    await site.locker.lock('busy');
    expect((await site.send('/busy')).body).to.eql({ mine: 'busy' });
    expect((await site.send('/free')).body).to.eql({ theirs: 'free' });
  });

  it('is relative to the application that it is mounted in', async () => {
    const site = newSite();
    site.app.mount('/api', (api) => {
      api.use(site.table([{ path: '/orders/:id', key: '<params.id>' }]));
      api.route('post', '/orders/:id', site.ok);
    });
    expect(await keyOf(site, '/api/orders/7')).to.equal('7');
  });

  it('sees a URL that was rewritten before it, or after it', async () => {
    needs('routing after middleware');
    const site = newSite();
    const rewrite = (from: string) =>
      handle(({ req, next }) => {
        if (req.url === from) req.url = '/new';
        return next();
      });
    site.app.use(rewrite('/before'), site.table([{ path: '/new', key: 'k' }]), rewrite('/after'));
    site.app.route('post', '/new', site.ok);
    expect([await keyOf(site, '/before'), await keyOf(site, '/after')]).to.eql(['k', 'k']);
    expect(site.ran).to.have.length(2);
  });

  if (family === 'koa')
    it("sees a rewrite through @koa/router's newRouterPath", async () => {
      const site = newSite();
      const rewrite = (ctx, next) => ((ctx.newRouterPath = '/new'), next());
      site.app.use(site.table([{ path: '/new', key: 'k' }]), rewrite);
      site.app.route('post', '/new', site.ok);
      expect([await keyOf(site, '/old'), site.ran.length]).to.eql(['k', 1]);
    });

  it('passes on a target that has no path', async () => {
    needs('routing after middleware');
    const site = newSite();
    site.app.use(site.table([{ path: '/orders' }]));
    const client = await site.open(rawRequest('foo://localhost', 'POST', 'Connection: close'));
    await client.closed;
    expect(client.received).to.match(/^HTTP\/1.1 404/);
  });
});
