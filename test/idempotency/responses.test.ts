import { Readable } from 'node:stream';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from 'chai';
import type { Handler } from '../http/support/frameworks.js';
import { onEachFramework } from '../http/support/site.js';
import { gate, until } from '../support/wait.js';
import { expectReplayOf, idempotent, onEachStoreAndFramework, post } from './support.js';
import { RAW_POST, serveOrders, untilRecorded, verdicts } from './support.js';

const EVERY_BYTE = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const TEXT = '\ufeff订单\r\n\0 "1" 😀\n';

/** For each kind of response: its handler, its status and its bytes. */
const RESPONSES: Record<string, [Handler, number, string | Buffer]> = {
  json: [({ reply }) => reply({ text: TEXT }, 201), 201, JSON.stringify({ text: TEXT })],
  text: [({ raw }) => void raw().setHeader('Content-Type', 'text/plain').end(TEXT), 200, TEXT],
  binary: [({ raw }) => void raw().end(EVERY_BYTE), 200, EVERY_BYTE],
  latin1: [({ raw }) => void raw().end('é', 'latin1'), 200, Buffer.of(0xe9)],
  empty: [({ raw }) => void raw().end(), 200, ''],
  'no-content': [({ raw }) => void raw().writeHead(204).end(), 204, ''],
  redirect: [({ raw }) => void raw().writeHead(303, { Location: '/orders/1' }).end(), 303, ''],
  stream: [
    ({ stream }) => void stream(Readable.from([Buffer.from(TEXT), EVERY_BYTE])),
    200,
    Buffer.concat([Buffer.from(TEXT), EVERY_BYTE]),
  ],
  'length-before-end': [
    ({ raw }) => {
      const res = raw().setHeader('Content-Length', 2);
      res.write('ab', () => res.end());
    },
    200,
    'ab',
  ],
  'reused-buffer': [
    ({ raw }) => {
      const [res, buffer] = [raw(), Buffer.from('a')];
      res.write(buffer, () => res.end(buffer.fill('b')));
    },
    200,
    'ab',
  ],
  'header-list': [
    ({ raw }) => void raw().writeHead(200, 'OK', ['Link', '<a>', 'constructor', 'c']).end('ok'),
    200,
    'ok',
  ],
};

onEachStoreAndFramework('a replay', (newSite, { family }) => {
  it('has the status, the headers and the bytes of every kind of response', async () => {
    const site = serveOrders(newSite(), {}, (call) => RESPONSES[String(call.query.kind)]![0](call));
    for (const [kind, [, status, body]] of Object.entries(RESPONSES)) {
      const attempt = { key: kind, path: `/?kind=${kind}` };
      const [first, retry] = [await post(site, attempt), await post(site, attempt)];
      expect([first.status, first.bytes], kind).to.eql([status, Buffer.from(body)]);
      expectReplayOf(first, retry);
      // Hono's server names no length for a response without a body.
      const hasNoLength = status === 204 || (family === 'hono' && body === '');
      const length = hasNoLength ? undefined : String(first.bytes.length);
      expect(retry.headers['content-length'], kind).to.equal(length);
    }
  });
});

onEachFramework('the headers and the capture of a replay', (newSite, { handle }) => {
  it("has the handler's headers, earlier middleware's anew, and no cookie or old date", async () => {
    const site = newSite();
    let requests = 0;
    const earlier = handle(({ res, next }) => {
      res.setHeader('X-Request-Id', ++requests).setHeader('X-Removed', 'yes');
      res.setHeader('Link', [`<earlier-${requests}>`]);
      return next();
    });
    const handler = handle(({ res, reply }) => {
      res.setHeader('Set-Cookie', 'session=secret').setHeader('Location', '/orders/1');
      res.setHeader('Date', new Date(0).toUTCString()).appendHeader('Link', '<own>');
      res.removeHeader('X-Removed');
      reply({}, 201);
    });
    site.serve(earlier, idempotent(site), handler);
    expect((await post(site)).headers['set-cookie']).to.eql(['session=secret']);
    const { headers } = await post(site);
    expect(headers).to.include({
      'idempotent-replayed': 'true',
      'x-request-id': '2',
      location: '/orders/1',
      link: '<earlier-2>, <own>',
    });
    expect(headers).not.to.have.any.keys('set-cookie', 'x-removed');
    expect(headers.date).not.to.include('1970');
  });

  it("has only the handler's Link, if that took the place of an earlier one", async () => {
    const site = newSite();
    const earlier = handle(({ res, next }) => (res.setHeader('Link', '<earlier>'), next()));
    const handler = handle(({ res, reply }) => (res.setHeader('Link', '<own>'), reply({})));
    site.serve(earlier, idempotent(site), handler);
    expectReplayOf(await post(site), await post(site));
  });

  it('leaves the first response as it is without idempotent', async () => {
    const site = newSite();
    const handler = handle((call) => RESPONSES[String(call.query.kind)]![0](call));
    site.app.route('post', '/with', idempotent(site), handler);
    site.app.route('post', '/without', handler);
    for (const key of Object.keys(RESPONSES)) {
      const answerOf = async (path: string) => {
        const answer = await post(site, { key, path: `${path}?kind=${key}` });
        return { ...answer, headers: { ...answer.headers, date: '' } };
      };
      expect(await answerOf('/with'), key).to.eql(await answerOf('/without'));
    }
  });

  it('holds no chunk back', async () => {
    const { open, opened } = gate();
    const site = serveOrders(newSite(), {}, async ({ raw }) => {
      const res = raw();
      res.write('first');
      await opened;
      res.end('last');
    });
    const client = await site.open(RAW_POST);
    await until(() => client.received.includes('first'));
    open();
    await until(() => client.received.includes('last'));
    expect((await post(site)).text).to.equal('firstlast');
  });

  it('keeps 256 KiB by default, and no more', async () => {
    const site = serveOrders(newSite(), {}, ({ raw, query }) => {
      raw().end(Buffer.alloc(Number(query.size), EVERY_BYTE));
    });
    const fits = { key: 'fits', path: '/?size=262144' };
    expectReplayOf(await post(site, fits), await post(site, fits));
    expect((await post(site, { path: '/?size=262145' })).bytes).to.have.length(262_145);
    expect(await untilRecorded(site)).to.eql({ status: 200, size: null });
  });

  it('does not replay a body that ended before its Content-Length', async () => {
    const site = serveOrders(newSite(), {}, ({ raw }) => {
      raw().writeHead(200, { 'Content-Length': 10 }).end('half');
    });
    await site.open(RAW_POST);
    await untilRecorded(site);
    expect(await verdicts(site, {})).to.eql(['410 IDEMPOTENCY_NOT_REPLAYABLE']);
  });

  describe('of a body that the handler has compressed', () => {
    const accepting = (encodings: string) => ({ headers: { 'accept-encoding': encodings } });
    const gzipSite = (body = gzipSync(TEXT)) =>
      serveOrders(newSite(), {}, ({ raw }) => {
        raw().setHeader('Content-Encoding', 'gzip').end(body);
      });

    it('is decompressed only for a retry that does not accept it', async () => {
      const site = gzipSite();
      const first = await post(site, accepting('gzip'));
      for (const encodings of ['GZIP', 'br, gzip ; q=0.1', '*']) {
        expectReplayOf(first, await post(site, accepting(encodings)));
      }
      for (const encodings of ['', 'br', 'identity', 'gzip;q=0, *', '*;q=0.0']) {
        const { text, headers } = await post(site, accepting(encodings));
        expect([text, headers['content-encoding']], encodings).to.eql([TEXT, undefined]);
      }
    });

    it('stays compressed if the first request did not accept it either', async () => {
      const site = gzipSite();
      const first = await post(site);
      expect(gunzipSync(first.bytes).toString()).to.equal(TEXT);
      expectReplayOf(first, await post(site));
    });

    it('stays as it was if it cannot be decompressed', async () => {
      const site = gzipSite(EVERY_BYTE);
      expectReplayOf(await post(site, accepting('gzip')), await post(site));
    });
  });
});
