import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import express, { type RequestHandler } from 'express';
import multer from 'multer';
import { idempotent } from '../../src/adapters/express/index.js';
import { createLocker, type Locker } from '../../src/index.js';
import { blocksUnder, runBlock } from '../recipes/page.js';
import { expectReplayOf, post, verdict } from './support.js';

const block = (heading: string, index = 0) => blocksUnder('docs/idempotency.md', heading)[index]!;
const auth: RequestHandler = (req, _res, next) => (Object.assign(req, { user: { id: 7 } }), next());

describe('the code in docs/idempotency.md', () => {
  let locker: Locker;
  let server: Server | undefined;
  let runs: number;

  beforeEach(() => {
    locker = createLocker({ store: 'memory' });
    runs = 0;
  });
  afterEach(() => (server?.close().closeAllConnections(), locker.close()));

  /** Resolves with the port of an application that has only this code. */
  async function serve(code: string, scope: Record<string, unknown>) {
    const app = express().set('env', 'test');
    await runBlock(code, { app, auth, express, idempotent, locker, ...scope });
    await once((server = createServer(app).listen(0, '127.0.0.1')), 'listening');
    return (server.address() as AddressInfo).port;
  }

  const create: RequestHandler = (_req, res) => void res.status(201).json({ id: ++runs });

  it('replays an order', async () => {
    const port = await serve(block('`idempotent`'), { createOrder: create });
    const order = { path: '/orders', body: { sku: 'a' } };
    expectReplayOf(await post(port, order), await post(port, order));
  });

  it('compares uploads by their files', async () => {
    const port = await serve(block('`idempotent`', 1), { upload: multer(), savePhoto: create });
    const statuses = [];
    for (const photo of ['cat', 'cat', 'dog']) {
      const body = new FormData();
      body.set('photo', new Blob([photo]));
      const request = { method: 'POST', headers: { 'Idempotency-Key': 'k' }, body };
      statuses.push((await fetch(`http://127.0.0.1:${port}/photos`, request)).status);
    }
    expect([statuses, runs]).to.eql([[201, 201, 422], 1]);
  });

  it('adds one comment for a double click, and one for each other form', async () => {
    const addComment: RequestHandler = (_req, res) => res.redirect(303, `/comments/${++runs}`);
    const port = await serve(block('A form'), { addComment });
    const submit = async (id: number, body: string) => {
      const headers = { 'content-type': 'application/x-www-form-urlencoded' };
      const answer = await post(port, { key: null, path: `/posts/${id}/comments`, headers, body });
      return answer.headers.location;
    };
    const clicks = await Promise.all([submit(1, 'text=hi'), submit(1, 'text=hi')]);
    expect(clicks).to.eql(['/comments/1', '/comments/1']);
    expect(await submit(1, 'text=bye')).to.equal('/comments/2');
    expect(await submit(2, 'text=hi')).to.equal('/comments/3');
  });

  it('handles a signed event until it succeeds, and never a forged one', async () => {
    const onEvent: RequestHandler = (_req, res) => void res.sendStatus(++runs === 1 ? 500 : 200);
    const port = await serve(block('A signed'), { secret: 'right', onEvent });
    const answers = [];
    for (const [attempt, secret] of ['wrong', 'right', 'right', 'right', 'wrong'].entries()) {
      const body = { id: 'evt_1', attempt };
      const signature = createHmac('sha256', secret).update(JSON.stringify(body)).digest('hex');
      const headers = { 'x-signature': signature };
      answers.push(verdict(await post(port, { key: null, path: '/webhook', headers, body })));
    }
    expect(answers).to.eql(['ran 401', 'ran 500', 'ran 200', 'replayed 200', 'ran 401']);
    expect(runs).to.equal(2);
  });
});
