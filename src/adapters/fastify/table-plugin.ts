import type { FastifyInstance, FastifyPluginCallback, FastifyReply, FastifyRequest } from 'fastify';
import fastifyPlugin from 'fastify-plugin';
import { configError } from '../../errors.js';
import type { RouteTable } from '../../http/routes/route-table.js';
import { serveAsHook, type Done, type Fallback } from './binding.js';
import { versionError } from './internals.js';
import { RoutePaths, withObjects } from './route-path.js';

type Table = RouteTable<FastifyRequest, Fallback>;
type Hook = (request: FastifyRequest, reply: FastifyReply, done: Done) => void;

/** In a route's `config`: the hooks of the tables that were there when the route was added. */
const TABLES = Symbol.for('reqlock.tables');

const NOT_REGISTERED =
  'This plugin is from reqlock/fastify. On Fastify, pass it to app.register(). ' +
  "Otherwise, import lockRoutes from your framework's entry.";
const PREFIX_IGNORED =
  'lockRoutes takes no prefix. Write it in the rules, or register them inside a plugin that has it.';

export function tablePlugin(table: Table): FastifyPluginCallback {
  const plugin: FastifyPluginCallback = (app, options: { prefix?: string }, done) => {
    if (typeof app.addHook !== 'function') throw configError(NOT_REGISTERED);
    if (options.prefix) return done(configError(PREFIX_IGNORED));
    addHooks(app, table);
    done(versionError(app));
  };
  return fastifyPlugin(plugin, { name: 'reqlock' });
}

/** A route's own lock calls this first, so that keys are taken in one order on every framework. */
export function applyTables(request: FastifyRequest, reply: FastifyReply, done: Done): void {
  const step = ([hook, ...rest]: Hook[]): void =>
    hook ? hook(request, reply, (error) => (error ? done(error) : step(rest))) : done();
  step(tablesIn(request.routeOptions.config));
}

function addHooks(app: FastifyInstance, table: Table): void {
  const paths = new RoutePaths(app.prefix);
  const applied = new WeakSet<FastifyRequest>();

  const lockRoutes: Hook = (request, reply, done) => {
    const path = !applied.has(request) && paths.of(request, request.routeOptions.url);
    const match = path && table.findRouted(request.method, path);
    if (!match) return done();
    applied.add(request);
    const ownParams = request.params as Record<string, unknown>;
    request.params = { ...ownParams, ...withObjects(match.params, ownParams ?? {}) };
    serveAsHook(match.guard, request, reply, (error) => {
      request.params = ownParams;
      done(error);
    });
  };

  // A route's own hooks may authenticate the user, so the rule comes after them.
  app.addHook('onRoute', (route) => {
    route.preHandler = [route.preHandler ?? [], lockRoutes].flat();
    route.config = { ...route.config, [TABLES]: [...tablesIn(route.config), lockRoutes] };
  });
  // onRoute misses the routes that were declared earlier, or outside this scope. A hook on the root
  // reaches every route, whenever it is added.
  rootOf(app).addHook('preHandler', (request, reply, done) => {
    if (tablesIn(request.routeOptions.config).includes(lockRoutes)) done();
    else lockRoutes(request, reply, done);
  });
}

function tablesIn(config: object | undefined): Hook[] {
  return (config as { [TABLES]?: Hook[] } | undefined)?.[TABLES] ?? [];
}

/** The instance of an encapsulated plugin inherits from its parent's. */
function rootOf(app: FastifyInstance): FastifyInstance {
  const parent = Object.getPrototypeOf(app) as FastifyInstance;
  return 'addHook' in parent ? rootOf(parent) : app;
}
