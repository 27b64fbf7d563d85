import { expect } from 'chai';
import { Hono, type Context } from 'hono';
import { TrieRouter } from 'hono/router/trie-router';
import { lockRoutes } from '../../src/adapters/hono/index.js';
import { checkSpellings, spellingsOf, type Visit } from '../http/support/spellings.js';
import { useHono } from './support.js';

/** Each route, and the rule that lists it where that is written differently. */
const ROUTES: [route: string, rule?: string][] = [
  ['/orders/:id'],
  ['/orders/:id/pay'],
  ['/codes/:id{[^/]+}/use', '/codes/:id/use'],
  ['/carts/:id?', '/carts{/:id}'],
  ['/café/:id'],
  ['/thé/:id', '/th%C3%A9/:id'],
  ['/tree/*', '/tree/*rest'],
  ['/'],
];
const PATHS = ROUTES.map(([route]) => route.replace(/\{.*\}|\?/, '').replace('*', ':id'));

const keyOf = (route: string, c: Context) => `${route}=${c.req.param('id') ?? ''}`;
const rules = (prefix: string) =>
  ROUTES.map(([route, rule = route]) => ({
    method: ['GET', 'POST'],
    path: prefix + rule,
    key: (c: Context) => keyOf(route, c),
  }));

describe('any spelling of a URL that reaches a listed Hono route', () => {
  const newSite = useHono();
  const routers = {
    default: () => ({}),
    'lenient trie': () => ({ strict: false, router: new TrieRouter() }),
  };

  for (const [name, options] of Object.entries(routers)) {
    it(`has taken its lock on the handler's own value, under the ${name} router`, async () => {
      const { app, site, locker } = newSite(options() as never, { defaults: { namespace: '' } });
      const visits: Visit[] = [];
      const withRoutes = <App extends Hono<never>>(target: App) => {
        for (const [route] of ROUTES) {
          target.on(['GET', 'POST'], route, (c: Context) => {
            visits.push({ locked: c.get('lock')?.keys[0], expected: keyOf(route, c) });
            return c.body(null, 204);
          });
        }
        return target;
      };
      const withTable = (target, prefix) => (lockRoutes(target, locker, rules(prefix)), target);
      lockRoutes(app, locker, ['', '/sub'].flatMap(rules));
      withRoutes(app as never);
      app.route('/sub', withRoutes(new Hono()));
      app.route('/own/:tenant', withRoutes(withTable(new Hono(), '')));
      withRoutes(withTable(app.basePath('/base'), '') as never);
      withRoutes(withTable(app.basePath('/full'), '/full') as never);

      const prefixes = ['', '/sub', '/own/:tenant', '/base', '/full'];
      const paths = prefixes.flatMap((prefix) => PATHS.map((path) => prefix + path));
      const reached = await checkSpellings(await site.port(), spellingsOf(paths, 12), visits, 500);
      expect(reached.length).to.be.above(150);
      expect(reached.filter((path) => /\/[a-z]%[67]/.test(path))).to.not.be.empty;
    });
  }

  it('has taken its lock under a getPath that rewrites it', async () => {
    const { app, locker } = newSite({
      getPath: ({ url }) => new URL(url).pathname.replace('/old', ''),
    });
    lockRoutes(app, locker, [{ path: '/orders/:id', key: '<params.id>' }]);
    app.get('/orders/:id', (c) => c.json(c.get('lock')!.keys));
    expect(await (await app.request('/old/orders/7')).json()).to.eql(['RedisLock:7']);
  });

  it('has taken its lock with an empty wildcard, also if the handler takes next', async () => {
    const { app, locker } = newSite();
    const showLock = (c: Context) => c.json(c.get('lock')?.keys ?? 'unlocked');
    lockRoutes(app, locker, [{ path: '/:kind/*rest', key: '<params.kind>' }]);
    app.get('/own/*', async (c, next) => (c.req.query('skip') ? next() : showLock(c)));
    // Hono wraps the handlers of an application that has its own error handler.
    app.route('/sub', new Hono().onError((_error, c) => c.text('')).get('/*', showLock));
    app.get('*', (c) => c.text('no such page'));
    for (const path of ['/own', '/own/', '/sub', '/sub/']) {
      const key = `RedisLock:${path.replaceAll('/', '')}`;
      expect(await (await app.request(path)).json(), path).to.eql([key]);
    }
  });

  it("has taken its lock if the rule writes the mount's path in another way", async () => {
    const cases = [
      ['/orders/:orderId', '/orders/:id/pay'],
      ['/orders/:orderId', '/orders/7/pay'],
      ['/:kind', '/:type/:id/pay'],
    ] as const;
    for (const [mount, path] of cases) {
      const { app, locker } = newSite();
      lockRoutes(app.basePath(mount), locker, [{ path, key: 'k' }]);
      app.get('/orders/:id/pay', (c) => c.json(c.get('lock')?.keys ?? 'unlocked'));
      expect(await (await app.request('/orders/7/pay')).json(), mount).to.eql(['RedisLock:k']);
    }
  });

  it("does not take the mount's own parameter for a relative rule's", async () => {
    const { app, locker } = newSite();
    lockRoutes(app.basePath('/orders/:id'), locker, [{ path: '/:item', key: '<params.item>' }]);
    app.get('/orders/:id', (c) => c.json(c.get('lock')?.keys ?? 'unlocked'));
    expect(await (await app.request('/orders/7')).json()).to.equal('unlocked');
  });

  it("does not take a wildcard's rule for the route above it", async () => {
    const { app, locker } = newSite();
    lockRoutes(app.basePath('/files'), locker, [{ path: '/files/*rest', key: '<params.rest[0]>' }]);
    app.get('/files', (c) => c.text('list'));
    expect(await (await app.request('/files')).text()).to.equal('list');
  });
});
