import type { FastifyInstance, FastifyPluginCallback, FastifyReply, FastifyRequest } from 'fastify';
import { configError } from '../../errors.js';
import type { RouteTable } from '../../http/routes/route-table.js';
import { RoutePaths } from './route-path.js';
import { serveAsHook, type Done, type Fallback } from './serve.js';

type Table = RouteTable<FastifyRequest, Fallback>;

/** Marks the hook of a `lockAction`. */
export const IS_LOCK_ACTION = Symbol.for('reqlock.lockAction');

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
    done();
  };
  // These are Fastify's marks for a plugin that shares the scope in which it is registered.
  return Object.assign(plugin, {
    [Symbol.for('skip-override')]: true,
    [Symbol.for('fastify.display-name')]: 'reqlock',
  });
}

function addHooks(app: FastifyInstance, table: Table): void {
  const paths = new RoutePaths(app.prefix);
  const hasOwnHook = Symbol('reqlock');

  function lockRoutes(request: FastifyRequest, reply: FastifyReply, done: Done): void {
    const path = paths.of(request, request.routeOptions.url);
    const route = path && table.findRouted(request.method, path);
    if (!route) return done();
    const ownParams = request.params;
    request.params = { ...(ownParams as object), ...route.params };
    serveAsHook(route.guard, request, reply, (error) => {
      request.params = ownParams;
      done(error);
    });
  }

  // A route's own hooks may authenticate the user, so the rule comes after them. It comes before
  // the route's own locks, so that keys are taken in the same order on every framework.
  app.addHook('onRoute', (route) => {
    const hooks = [route.preHandler ?? []].flat();
    const firstLock = hooks.findIndex((hook) => IS_LOCK_ACTION in Object(hook));
    route.preHandler = hooks.toSpliced(firstLock === -1 ? hooks.length : firstLock, 0, lockRoutes);
    route.config = { ...route.config, [hasOwnHook]: true };
  });
  // onRoute misses the routes that were declared earlier, or outside this scope. A hook on the root
  // reaches every route, whenever it is added.
  rootOf(app).addHook('preHandler', (request, reply, done) => {
    if (hasOwnHook in request.routeOptions.config) done();
    else lockRoutes(request, reply, done);
  });
}

/** The instance of an encapsulated plugin inherits from its parent's. */
function rootOf(app: FastifyInstance): FastifyInstance {
  const parent = Object.getPrototypeOf(app) as FastifyInstance;
  return 'addHook' in parent ? rootOf(parent) : app;
}
