import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { expect } from 'chai';
import compression from 'compression';
import cors from 'cors';
import type { Request, Response } from 'express';
import session from 'express-session';
import { onEachFramework, rawRequest, type Suite } from '../http/support/site.js';
import { gate, until } from '../support/wait.js';
import { behindCompression, behindCors } from './middleware.js';
import { expectReplayOf, idempotent, post, untilRecorded, verdicts } from './support.js';

const FILE = fileURLToPath(import.meta.url);

/** For each of Express's ways to answer: the handler, the status, and a part of the body. */
const RESPONSES: Record<string, [(res: Response) => unknown, number, string]> = {
  text: [(res) => res.send('<p>é</p>'), 200, '<p>é</p>'],
  buffer: [(res) => res.send(Buffer.of(0x61, 0xff)), 200, 'a\ufffd'],
  redirect: [(res) => res.redirect(303, '/orders/1'), 303, '/orders/1'],
  empty: [(res) => res.sendStatus(204), 204, ''],
  file: [(res) => res.sendFile(FILE, { dotfiles: 'allow' }), 200, readFileSync(FILE, 'utf8')],
  download: [(res) => res.download(FILE, 'résumé.ts', { dotfiles: 'allow' }), 200, 'RESPONSES'],
  thrown: [(res) => res.json(JSON.parse('')), 500, 'SyntaxError'],
};

const suite: Suite = (newSite, { major }) => {
  it("replays each of Express's ways to answer", async () => {
    const site = newSite();
    site.serve(idempotent(site), (req: Request, res: Response) =>
      RESPONSES[String(req.query.kind)]![0](res),
    );
    for (const [key, [, status, part]] of Object.entries(RESPONSES)) {
      const attempt = { key, path: `/?kind=${key}` };
      const first = await post(site, attempt);
      expect(first.status, key).to.equal(status);
      expect(first.text, key).to.include(part);
      expectReplayOf(first, await post(site, attempt));
    }
  });

  it('replays the headers that Express sets beneath a wrapper of its method', async () => {
    const site = newSite();
    const wrap = (_req: Request, res: Response, next: () => void) => {
      for (const name of ['redirect', 'sendFile', 'download']) res[name] = res[name].bind(res);
      next();
    };
    site.serve(wrap, idempotent(site), (req: Request, res: Response) =>
      RESPONSES[String(req.query.kind)]![0](res),
    );
    for (const key of ['redirect', 'file', 'download']) {
      const attempt = { key, path: `/?kind=${key}` };
      expectReplayOf(await post(site, attempt), await post(site, attempt));
    }
  });

  behindCompression(newSite, () => compression());
  behindCors(newSite, () => cors({ origin: true, exposedHeaders: 'Idempotent-Replayed' }));

  // The close is put off for a second, so one version is enough.
  if (major === 5)
    it('keeps a compressed response whose client left between two writes', async () => {
      const site = newSite();
      const entered = gate<Response>();
      site.serve(idempotent(site), compression(), (_req: Request, res: Response) => {
        res.type('text').write('first, ');
        entered.open(res);
      });
      const client = await site.open(
        rawRequest('/', 'POST', 'Idempotency-Key: k', 'Accept-Encoding: gzip'),
      );
      const res = await entered.opened;
      await until(() => client.received);
      client.leave();
      await once(res, 'close');
      res.end('second');
      await untilRecorded(site);
      const retry = await post(site, { headers: { 'accept-encoding': 'gzip' } });
      expect(retry.status).to.equal(200);
      expect(gunzipSync(retry.bytes).toString()).to.equal('first, second');
    });

  it("leaves the first caller's session cookie out of the replay", async () => {
    const site = newSite();
    const sessions = session({ secret: 'test', resave: false, saveUninitialized: false });
    site.serve(sessions, idempotent(site), (req: Request, res: Response) => {
      Object.assign(req.session, { cart: 1 });
      res.json({ id: 1 });
    });
    const [first, retry] = [await post(site), await post(site)];
    expectReplayOf(first, retry);
    expect(first.headers['set-cookie']).to.have.length(1);
    expect(retry.headers).not.to.have.property('set-cookie');
  });

  it('puts no hook on the response of another route', async () => {
    const site = newSite();
    site.app.route('post', '/orders', idempotent(site), site.ok);
    site.serve(site.ok);
    await verdicts(site, { path: '/orders' }, {});
    expect(site.ran.map(({ res }) => Object.hasOwn(res, 'write'))).to.eql([true, false]);
  });
};

onEachFramework("idempotent among Express's own parts", suite, 'express');
