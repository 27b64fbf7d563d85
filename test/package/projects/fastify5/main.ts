import { createLocker } from 'reqlock';
// The test copies it from docs/fastify.md.
import { buildApp } from './app.js';

const app = await buildApp(createLocker({ redis: process.env.REDIS_URL!, sysCode: 'shop' }));
app.addHook('onRequest', async (request) => void Object.assign(request, { user: { id: 7 } }));
await app.listen({ port: Number(process.env.PORT), host: '127.0.0.1' });
