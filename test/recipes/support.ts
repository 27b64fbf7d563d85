import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import express from 'express';
import request from 'supertest';
import { lockAction, lockRoutes } from '../../src/adapters/express/index.js';
import { createLocker, type Locker, type LockerOptions } from '../../src/index.js';
import { blocksUnder, runBlock } from './page.js';

export const recipe = (heading: string, index = 0) =>
  blocksUnder('docs/recipes.md', heading)[index]!;

/** Gives the enclosing suite lockers and servers that end with each test. */
export function useApps() {
  const lockers: Locker[] = [];
  const servers: Server[] = [];
  afterEach(async () => {
    for (const server of servers.splice(0)) server.close().closeAllConnections();
    await Promise.all(lockers.splice(0).map((locker) => locker.close({ drainMs: 0 })));
  });

  function newLocker(options: LockerOptions = {}) {
    const locker = createLocker(options.redis ? options : { store: 'memory', ...options });
    lockers.push(locker.on('lost', () => {}).on('unavailable', () => {}));
    return locker;
  }

  async function serve(listener: RequestListener) {
    const server = createServer(listener).listen(0, '127.0.0.1');
    servers.push(server);
    await once(server, 'listening');
    return request(server);
  }

  /** An Express application with nothing but the recipe and a JSON parser. */
  async function serveRecipe(code: string, locker: Locker, scope = {}, app = express()) {
    await runBlock(code, {
      app: app.use(express.json()),
      locker,
      lockAction,
      lockRoutes,
      ...scope,
    });
    return { app, client: await serve(app) };
  }

  return { newLocker, serve, serveRecipe };
}
