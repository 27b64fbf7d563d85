// One JSON route on each framework: unlocked, under reqlock's middleware, or guarded by a peer.
import { EventEmitter, once } from 'node:events';
import { bodyParser } from '@koa/bodyparser';
import Router from '@koa/router';
import express from 'express';
import Koa from 'koa';

const key = 'order:<body.queryCondition.id>';

/** The end of a route that answers with the result of `work`. */
async function expressRoute({ middleware, take, release }, work) {
  const handler = async (req, res) => res.json(await work(req.body));
  if (middleware) return [await middleware('express', key), handler];
  if (!take) return [handler];
  // Like reqlock, a peer releases before it answers, or the client's next request could get a 429.
  const guarded = async (req, res) => {
    const handle = await take(`order:${req.body.queryCondition.id}`);
    if (!handle) return res.sendStatus(429);
    let result;
    try {
      result = await work(req.body);
    } finally {
      await release(handle);
    }
    res.json(result);
  };
  return [guarded];
}

async function koaGuards({ middleware, take, release }) {
  if (middleware) return [await middleware('koa', key)];
  if (!take) return [];
  const guard = async (ctx, next) => {
    const handle = await take(`order:${ctx.request.body.queryCondition.id}`);
    if (!handle) return (ctx.status = 429);
    try {
      await next();
    } finally {
      await release(handle);
    }
  };
  return [guard];
}

/** How often the handler of /orders has run. */
export let ordersHandled = 0;

const slowOrder = new EventEmitter();
export const slowOrderRuns = once(slowOrder, 'running');
export const finishSlowOrder = () => slowOrder.emit('finished');

/** Keeps the first request in its handler until `finishSlowOrder`. */
async function handleSlowOrder() {
  const isFirst = slowOrder.emit('running');
  if (isFirst) await once(slowOrder, 'finished');
  return {};
}

function handleOrder({ queryCondition }, padding) {
  ordersHandled++;
  return { id: queryCondition.id, padding };
}

/** `padding` brings the response to the size that a row asks for. */
export const apps = {
  async express(library, padding) {
    const route = async (work) => [express.json(), ...(await expressRoute(library, work))];
    return express()
      .post('/orders', await route((body) => handleOrder(body, padding)))
      .post('/slow-orders', await route(handleSlowOrder));
  },
  async koa(library, padding) {
    const before = [bodyParser(), ...(await koaGuards(library))];
    const router = new Router()
      .post('/orders', ...before, (ctx) => void (ctx.body = handleOrder(ctx.request.body, padding)))
      .post('/slow-orders', ...before, async (ctx) => (ctx.body = await handleSlowOrder()));
    return new Koa().use(router.routes());
  },
};
