/* global Bun, Deno */
import { fetchApp } from './fetch-app.js';
import { honoApp } from './hono-app.js';

const address = { hostname: '127.0.0.1', port: Number(process.env.PORT) };
const onListen = () => console.log('Ready');

function fetch(request, ...rest) {
  const app = new URL(request.url).pathname.startsWith('/hono/') ? honoApp.fetch : fetchApp;
  return app(request, ...rest);
}

if ('Bun' in globalThis) onListen(Bun.serve({ ...address, fetch, development: false }));
else if ('Deno' in globalThis) Deno.serve({ ...address, onListen }, fetch);
else (await import('@hono/node-server')).serve({ ...address, fetch }, onListen);
