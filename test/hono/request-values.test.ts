import { expect } from 'chai';
import { Hono, type Context, type MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { validator } from 'hono/validator';
import { lockAction } from '../../src/adapters/hono/index.js';
import { useHono } from './support.js';

const showLock = (c: Context) => c.text(c.get('lock')?.keys.join() ?? 'unlocked');
const typed = (type: string, body: string) => ({ body, headers: { 'content-type': type } });
const json = (body: string) => typed('application/json', body);

function multipart() {
  const body = new FormData();
  body.set('id', '1');
  body.set('photo', new Blob(['bytes']));
  return { body };
}

for (const way of ['on Node', 'with no server']) {
  describe(`the body of a Hono request, ${way}`, () => {
    const newApp = useHono();
    function newSite() {
      const { app, site, locker } = newApp({}, { defaults: { namespace: '' } });
      const post = async (init: RequestInit, path = '/') => {
        const url = way === 'on Node' ? `http://127.0.0.1:${await site.port()}${path}` : path;
        const answer = await (way === 'on Node' ? fetch : app.request)(url, {
          method: 'POST',
          ...init,
        });
        return await answer.text();
      };
      return { app, locker, post, byId: lockAction(locker, { key: '<body.id>' }) };
    }

    it('gives a key from JSON and from forms', async () => {
      const { app, locker, post, byId } = newSite();
      app
        .post('/', byId, showLock)
        .post('/all', lockAction(locker, { key: '<body.id[*]>' }), showLock);
      const form = (body: string) => typed('application/x-www-form-urlencoded', body);
      const bodies = [json('{"id":1}'), typed('application/a+json; charset=utf-8', '{"id":1}')];
      for (const body of [...bodies, form('id=1'), multipart()])
        expect(await post(body)).to.equal('1');
      expect(await post(form('id=1&id=2'))).to.include('LOCK_KEY_INVALID');
      expect(await post(form('id=1&id=2'), '/all')).to.equal('1,2');
    });

    const readers: Record<string, (c: Context) => Promise<{ id: unknown }>> = {
      'c.req.json()': (c) => c.req.json(),
      'c.req.raw': (c) => c.req.raw.json() as never,
    };
    for (const [how, read] of Object.entries(readers)) {
      it(`can still be read through ${how}`, async () => {
        const { app, post, byId } = newSite();
        app.post('/', byId, byId, async (c) => c.json(await read(c)));
        expect(await post(json('{"id":1}'))).to.equal('{"id":1}');
      });
    }

    it('is shared with a validator on either side', async () => {
      const { app, post, byId } = newSite();
      const valid = (target: 'json' | 'form') => validator(target, (value) => value);
      const show = (target: string) => (c: Context) =>
        c.json([c.get('lock')!.keys[0], String(c.req.valid(target as never)['id'])]);
      for (const target of ['json', 'form'] as const) {
        app.post(`/${target}/before`, valid(target), byId, show(target));
        app.post(`/${target}/after`, byId, valid(target), show(target));
      }
      for (const side of ['before', 'after']) {
        expect(await post(json('{"id":1}'), `/json/${side}`)).to.equal('["1","1"]');
        expect(await post(multipart(), `/form/${side}`)).to.equal('["1","1"]');
      }
    });

    it('is 400 with the cause if it gives no key, unless the request is skipped', async () => {
      const { app, locker, post, byId } = newSite();
      const useUp: MiddlewareHandler = (c, next) => c.req.raw.text().then(next);
      app.post('/', byId, showLock).post('/used', useUp, byId, showLock);
      app.post('/skipped', lockAction(locker, { key: '<body.id>', skip: () => true }), showLock);
      expect(await post(json('{"id":'))).to.include('the body is not valid JSON');
      expect(await post(typed('multipart/form-data', 'x'))).to.include('not a valid form');
      expect(await post(typed('text/plain', '{"id":1}'))).to.include('Content-Type');
      expect(await post(json('{"id":1}'), '/used')).to.include('used up the Request');
      expect(await post(json('{"id":'), '/skipped')).to.equal('unlocked');
    });

    it('is bytes if it has another type, and earlier middleware has read it', async () => {
      const { app, locker, post } = newSite();
      const verify: MiddlewareHandler = (c, next) => c.req.text().then(next);
      app.post('/', verify, lockAction(locker, { key: '<body|fingerprint>' }), showLock);
      const keys = [];
      for (const text of ['a', 'b', 'a']) keys.push(await post(typed('text/csv', text)));
      expect(keys[0])
        .to.match(/^[0-9a-f]{64}$/)
        .and.equal(keys[2])
        .and.not.equal(keys[1]);
    });

    it('gives no fingerprint for a key if it is JSON of no bytes', async () => {
      const { app, locker, post } = newSite();
      app.post('/', lockAction(locker, { key: '<body|fingerprint>' }), showLock);
      expect(await post(json(''))).to.include('the body is empty');
    });

    it('is bounded by bodyLimit', async () => {
      const { app, post, byId } = newSite();
      app.post('/', bodyLimit({ maxSize: 8 }), byId, showLock);
      expect([await post(json('{"id":1}')), await post(json('{"id":10}'))]).to.eql([
        '1',
        'Payload Too Large',
      ]);
    });
  });
}

describe('a lock on Hono', () => {
  const newSite = useHono();

  it('does not wait for a body that its key does not need', async () => {
    const { app, locker } = newSite();
    app.post('/', lockAction(locker, { key: 'k' }), showLock);
    const endless = { ...json(''), body: new ReadableStream(), duplex: 'half', method: 'POST' };
    expect(await (await app.request('/', endless)).text()).to.equal('RedisLock:k');
  });

  it("forwards an error that Hono's own error handler can answer", async () => {
    const { locker } = newSite();
    const app = new Hono().get('/', lockAction(locker, { forwardErrors: true }), showLock);
    await locker.lock('default');
    const answer = await app.request('/');
    expect([answer.status, answer.headers.get('retry-after')]).to.eql([429, '1']);
    expect(await answer.json()).to.include({ code: 'LOCK_BUSY' });
  });
});
