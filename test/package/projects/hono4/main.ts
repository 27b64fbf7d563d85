import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { createLocker } from 'reqlock';
// The test copies it from docs/hono.md.
import { buildApp } from './app.js';

const locker = createLocker({ redis: process.env.REDIS_URL!, sysCode: 'shop' });
const app = new Hono<{ Variables: { user: { id: number } } }>()
  .use((c, next) => (c.set('user', { id: 7 }), next()))
  .route('/', buildApp(locker));
serve({ fetch: app.fetch, port: Number(process.env.PORT), hostname: '127.0.0.1' });
