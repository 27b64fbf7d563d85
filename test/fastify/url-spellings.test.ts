import { expect } from 'chai';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { lockRoutes } from '../../src/adapters/fastify/index.js';
import { checkSpellings, spellingsOf, type Visit } from '../http/support/spellings.js';
import { useFastify } from './support.js';

/** Each route, and the rule that lists it where that is written differently. */
const ROUTES: [route: string, rule?: string][] = [
  ['/orders/:id'],
  ['/orders/:id/pay'],
  ['/numbers/:id'],
  ['/files/:id.json'],
  ['/range/:from-:id'],
  ['/codes/:id(^(?:[^/]|\\))+$)/use', '/codes/:id/use'],
  ['/carts/:id?', '/carts{/:id}'],

  ['/café/:id'],
  ['/thé/:id', '/th%C3%A9/:id'],
  ['/tree/*', '/tree/*rest'],
  ['/'],
];
const PATHS = ROUTES.map(([route]) => route.replace(/\(.*\)|\?/, '').replace('*', ':id'));
const LENIENT = {
  caseSensitive: false,
  ignoreTrailingSlash: true,
  ignoreDuplicateSlashes: true,
  useSemicolonDelimiter: true,
};

const rules = (prefix: string) =>
  ROUTES.map(([route, rule = route]) => ({
    method: ['GET', 'POST'],
    path: prefix + rule,
    key: ({ params }: FastifyRequest<{ Params: { id?: string; rest?: string[] } }>) =>
      `${route}=${params.id ?? params.rest?.join('/') ?? ''}`,
  }));

describe('any spelling of a URL that reaches a listed Fastify route', () => {
  const newSite = useFastify();

  for (const [name, routerOptions] of Object.entries({ default: {}, lenient: LENIENT })) {
    it(`has taken its lock on the handler's own value, under the ${name} router`, async () => {
      const { app, site, locker } = newSite({ routerOptions }, { defaults: { namespace: '' } });
      const visits: Visit[] = [];
      const addRoutes = async (scope: FastifyInstance) => {
        for (const [route] of ROUTES) {
          const id = { type: route.includes('numbers') ? 'integer' : 'string' };
          const schema = { params: { type: 'object', properties: { id } } };
          const handler = ({ lock, params }: FastifyRequest<{ Params: Record<string, string> }>) =>
            visits.push({
              locked: lock?.keys[0],
              expected: `${route}=${params.id ?? params['*'] ?? ''}`,
            });
          const options = route.includes('numbers') ? { schema } : {};
          scope.get(route, options, handler).post(route, options, handler);
        }
      };
      await app.register(addRoutes, { prefix: '/early' });
      await app.register(lockRoutes(locker, ['', '/early', '/api'].flatMap(rules)));
      await addRoutes(app);
      app.register(addRoutes, { prefix: '/api' });
      const withOwnTable = async (scope: FastifyInstance) => {
        await scope.register(lockRoutes(locker, rules('')));
        await addRoutes(scope);
      };
      app.register(withOwnTable, { prefix: '/own/:tenant' });

      const prefixes = ['', '/early', '/api', '/own/:tenant'];
      const paths = prefixes.flatMap((prefix) => PATHS.map((path) => prefix + path));
      const reached = await checkSpellings(await site.port(), spellingsOf(paths, 12), visits, 500);
      expect(reached.length).to.be.above(150);
      expect(reached.filter((path) => /\/[a-z]%[67]/.test(path))).to.not.be.empty;
    });
  }

  it('is 400 where the router lets an empty parameter through, and 7 for 007', async () => {
    const { app, locker } = newSite();
    await app.register(lockRoutes(locker, [{ path: '/orders/:id/pay', key: '<params.id>' }]));
    const schema = {
      params: { type: 'object', properties: { id: { type: ['integer', 'null'] } } },
    };
    app.post('/orders/:id/pay', { schema }, ({ lock, params }) => [lock?.keys, params]);
    const post = (url: string) => app.inject({ method: 'POST', url });
    expect((await post('/%6Frders/007/pay')).json()).to.eql([['RedisLock:7'], { id: 7 }]);
    expect((await post('/orders//pay')).json().code).to.equal('LOCK_KEY_INVALID');
  });

  it('has taken its lock where a validator drops a parameter', async () => {
    const { app, locker } = newSite();
    await app.register(lockRoutes(locker, [{ path: '/:tenant/orders/:id', key: '<params.id>' }]));
    app.setValidatorCompiler(() => ({ id }) => ({ value: { id } }));
    app.post('/:tenant/orders/:id', { schema: { params: {} } }, ({ lock }) => lock?.keys[0]);
    expect((await app.inject({ method: 'POST', url: '/a/orders/7' })).body).to.equal('RedisLock:7');
  });

  it("has taken its lock where the route has a literal ':'", async () => {
    const { app, locker } = newSite();
    await app.register(lockRoutes(locker, [{ path: '/jobs/run\\:now', key: 'run' }]));
    app.post('/jobs/run::now', ({ lock }) => lock?.keys[0]);
    expect((await app.inject({ method: 'POST', url: '/jobs/run:now' })).body).to.equal(
      'RedisLock:run',
    );
  });
});
