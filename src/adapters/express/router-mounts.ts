// A Router tells its middleware nothing, and never calls one that comes after the handler. So this
// file looks for such middleware in each server's application, just before its first request.
import { subscribe } from 'node:diagnostics_channel';
import type { Server } from 'node:http';
import type { Application } from 'express';
import { stackOf, type Layer, type Place } from './router.js';

type OnFound = (place: Place, app: Application) => void;

const ON_FOUND = Symbol('reqlock.onFound');
/** Servers and routers. Two servers can share an application, and a router can be mounted twice. */
const searched = new WeakSet<object>();
let isSubscribed = false;

/** Calls `onFound` for each place of `middleware` in a Router. */
export function findInRouters(middleware: object, onFound: OnFound): void {
  Object.assign(middleware, { [ON_FOUND]: onFound });
  if (!isSubscribed) subscribe('http.server.request.start', searchServer);
  isSubscribed = true;
}

function searchServer(message: unknown): void {
  const { server } = message as { server: Server };
  if (searched.has(server)) return;
  searched.add(server);
  for (const listener of server.listeners('request')) {
    const app = listener as Application;
    if ('mountpath' in listener) searchRouter(stackOf(app), app);
  }
}

function searchRouter(stack: Layer[], app: Application): void {
  if (searched.has(stack)) return;
  searched.add(stack);
  // A copy, because `onFound` may add layers.
  for (const layer of [...stack]) {
    const { handle } = layer;
    if (handle.stack) searchRouter(handle.stack, app);
    else if (ON_FOUND in handle) (handle[ON_FOUND] as OnFound)({ layer, stack }, app);
  }
}
