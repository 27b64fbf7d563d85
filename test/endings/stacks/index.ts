import express5 from 'express';
import express4 from 'express4';
import Koa3 from 'koa';
import Koa2 from 'koa2';
import type { Cell } from '../axes.js';
import { expressStack } from './express.js';
import { fastifyStack } from './fastify.js';
import { fetchStack } from './fetch.js';
import { honoStack } from './hono.js';
import { koaStack } from './koa.js';
import { nestStack } from './nest.js';
import type { Stack } from './stack.js';

export const STACKS: Record<Cell['stack'], Stack> = {
  express4: expressStack(express4),
  express5: expressStack(express5),
  koa2: koaStack(Koa2),
  koa3: koaStack(Koa3),
  fastify: fastifyStack,
  hono: honoStack,
  fetch: fetchStack,
  'nest-express': nestStack('Express'),
  'nest-fastify': nestStack('Fastify'),
};
