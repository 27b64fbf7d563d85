import express from 'express';
import request from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import type { Locker } from '../../src/index.js';

/** In an outage, a route runs unlocked if it has asked for that, and answers 503 if not. */
export async function expectToProceed(locker: Locker) {
  const app = express();
  for (const onUnavailable of ['proceed', 'reject'] as const) {
    const guard = lockAction(locker, { key: 'order', onUnavailable });
    app.post(`/${onUnavailable}`, guard, (_req, res) => void res.send('ran'));
  }
  await request(app).post('/proceed').expect(200, 'ran');
  await request(app).post('/reject').expect(503);
}
