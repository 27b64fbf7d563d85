import { expect } from 'chai';
import type { FastifyInstance, FastifyPluginCallback, FastifyRequest } from 'fastify';
import { idempotent, lockAction, lockRoutes } from '../../src/adapters/fastify/index.js';
import { rejection } from '../support/wait.js';
import { useFastify } from './support.js';

type Wiring = (app: FastifyInstance, table: FastifyPluginCallback) => unknown;

const showLock = async ({ lock }: FastifyRequest) => lock?.keys.join() ?? 'unlocked';
const addRoute = (app: FastifyInstance) => void app.post('/api/orders/:id', showLock);
const post = async (app: FastifyInstance, url: string, headers = {}) =>
  (await app.inject({ method: 'POST', url, headers })).body;

describe('wiring on Fastify', () => {
  const newSite = useFastify();
  const rules = (path = '/api/orders/:id') => [{ path, key: '<params.id>' }];

  const wirings: Record<string, Wiring> = {
    'before the route': async (app, table) => addRoute(await app.register(table)),
    'without await': (app, table) => addRoute(app.register(table) as never),
    'after the route': (app, table) => (addRoute(app), app.register(table)),
    "after the route's plugin has loaded": async (app, table) => {
      await app.register(async (child) => addRoute(child));
      await app.register(table);
    },
    'in a child, with the route in its parent': (app, table) => {
      addRoute(app);
      return app.register(async (child) => void (await child.register(table)));
    },
    'in a grandchild, with the route in a later plugin': async (app, table) => {
      await app.register(async (a) => void a.register(async (b) => void b.register(table)));
      await app.register(async (child) => addRoute(child));
    },
  };
  for (const [how, wire] of Object.entries(wirings)) {
    it(`locks a listed route once when the table is registered ${how}`, async () => {
      const { app, site, locker } = newSite();
      await wire(app, lockRoutes(locker, rules()));
      expect(await post(app, '/api/orders/7')).to.equal('RedisLock:7');
      await site.expectAllReleased();
    });
  }

  for (const path of ['/orders/:id', '/api/orders/:id']) {
    it(`takes the rule ${path} in a plugin with a prefix, and stays under it`, async () => {
      const { app, locker } = newSite();
      app.post('/orders/:id', showLock);
      const api = async (child: FastifyInstance) => {
        await child.register(lockRoutes(locker, rules(path)));
        child.post('/orders/:id', showLock);
      };
      app.register(api, { prefix: '/api' });
      const answers = [await post(app, '/api/orders/7'), await post(app, '/orders/7')];
      expect(answers).to.eql(['RedisLock:7', 'unlocked']);
    });
  }

  it("applies a rule after the route's own authentication and idempotent", async () => {
    const { app, site, locker } = newSite();
    await app.register(lockRoutes(locker, [{ path: '/', key: 'user:<user.id>' }]));
    const signIn = async (request: object) => void Object.assign(request, { user: { id: 1 } });
    app.post('/', { preHandler: [signIn, idempotent(locker, { scope: '<user.id>' })] }, showLock);
    const headers = { 'idempotency-key': 'k' };
    expect(await post(app, '/', headers)).to.equal('RedisLock:user:1');
    await site.locker.lock('user:1');
    expect(await post(app, '/', headers)).to.equal('RedisLock:user:1');
  });

  it('follows rewriteUrl', async () => {
    const { app, locker } = newSite({ rewriteUrl: ({ url }) => url!.replace('/old', '/api') });
    addRoute(await app.register(lockRoutes(locker, rules())));
    expect(await post(app, '/old/orders/7')).to.equal('RedisLock:7');
  });

  it('does not start with a prefix for the table, or with a hook as a plugin', async () => {
    const { locker } = newSite();
    const mistakes = [
      [lockRoutes(locker, rules()), /takes no prefix/],
      [lockAction(locker), /give it as a preHandler hook/],
    ] as const;
    for (const [plugin, advice] of mistakes) {
      const { app } = newSite();
      app.register(plugin as never, { prefix: '/api' });
      expect((await rejection(app.ready() as never)).message).to.match(advice);
    }
  });

  it('fails the request when a hook stands for a handler, or the table for a hook', async () => {
    const { app, locker } = newSite();
    app.post('/hook', lockAction(locker) as never);
    app.post('/table', { preHandler: lockRoutes(locker, []) as never }, showLock);
    expect(await post(app, '/hook')).to.include('give it as a preHandler hook');
    expect(await post(app, '/table')).to.include('pass it to app.register()');
  });

  describe('of version 4', () => {
    const advice = 'needs Fastify 5';
    function oldSite() {
      const site = newSite();
      Object.defineProperty(site.app, 'version', { value: '4.29.1' });
      return site;
    }

    it('refuses a guarded route when it is declared, and the table when it loads', async () => {
      const { app, locker } = oldSite();
      expect(() => app.post('/a', { preHandler: lockAction(locker) }, showLock)).to.throw(advice);
      expect(() => app.post('/b', idempotent(locker, { scope: 's' }, showLock))).to.throw(advice);
      app.register(lockRoutes(locker, rules()));
      expect((await rejection(app.ready() as never)).message).to.include(advice);
    });

    it('fails the request under a hook of the application', async () => {
      const { app, locker } = oldSite();
      app.addHook('preHandler', lockAction(locker)).post('/', showLock);
      expect(await post(app, '/')).to.include(advice);
    });
  });
});
