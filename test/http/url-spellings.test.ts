import { expect } from 'chai';
import { allNeed } from './support/capabilities.js';
import type { App, Routes } from './support/frameworks.js';
import { onEachFramework } from './support/site.js';
import { checkSpellings, spellingsOf, type Visit } from './support/spellings.js';

const ROUTES = [
  '/orders/:id',
  '/orders/:id/pay',
  '/files/:id.json',
  '/range/:from-:id',
  '/root/',
  '/',
];
const PREFIXES = ['', '/api', '/sub', '/own'];
const PATHS = PREFIXES.flatMap((prefix) => ROUTES.map((route) => prefix + route));

const rules = (prefix: string) =>
  ROUTES.map((route) => ({
    method: ['GET', 'POST'],
    path: prefix + route,
    key: route.includes(':id') ? 'id=<params.id>' : 'id=none',
  }));

onEachFramework('any spelling of a URL that reaches a listed handler', (newSite, { handle }) => {
  allNeed('the path syntax of Express');

  it("has taken its lock, on the handler's own value", async () => {
    const site = newSite({ defaults: { namespace: '' } });
    const visits: Visit[] = [];
    const handler = handle(({ lock, params, reply }) => {
      visits.push({ locked: lock?.keys[0], expected: `id=${params.id ?? 'none'}` });
      reply();
    });
    const addRoutes = (routes: Routes) => {
      for (const route of ROUTES) {
        for (const method of ['get', 'post'] as const) routes.route(method, route, handler);
      }
    };
    site.app.use(site.table(['', '/api', '/sub'].flatMap(rules)));
    addRoutes(site.app);
    site.app.router('/api', addRoutes);
    site.app.mount('/sub', addRoutes);
    site.app.mount('/own', (app: App) => {
      app.use(site.table(rules('')));
      addRoutes(app);
    });
    const reached = await checkSpellings(await site.port(), spellingsOf(PATHS, 8), visits, 400);
    expect(reached.length).to.be.above(150);
  });
});
