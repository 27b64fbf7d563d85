import type { Framework } from '../http/support/framework.js';

/** Each process loads only its own, which keeps a restart short. */
export const FRAMEWORKS = {
  express: async () => (await import('../http/support/express.js')).expressFrameworks.at(-1)!,
  koa: async () => (await import('../http/support/koa.js')).koaFrameworks.at(-1)!,
  fastify: async () => (await import('../http/support/fastify.js')).fastifyFramework,
  hono: async () => (await import('../http/support/hono.js')).honoFramework,
} satisfies Record<string, () => Promise<Framework>>;
