import { expect } from 'chai';
import { needs } from './support/capabilities.js';
import { onEachFramework } from './support/site.js';

const JSON_TYPE = { 'Content-Type': 'application/json' };

onEachFramework('key values', (newSite, { handle, json, family }) => {
  it('come from params, query, body, headers, user and state', async () => {
    const site = newSite();
    const signIn = handle(({ setUser, state, next }) => {
      setUser(Object.create({ id: 'u' }));
      state.tenant = 's';
      return next();
    });
    const key = '<params.p>:<query.q>:<body.b>:<headers.X-H>:<user.id>:<state.tenant>';
    site.app.route('post', '/:p', json(), signIn, site.lock({ key }), site.ok);
    const { body } = await site.send('/p?q=q', { body: { b: 'b' }, headers: { 'x-h': 'h' } });
    expect(body.keys).to.eql(['RedisLock:p:q:b:h:u:s']);
  });

  it('are what the JSON says, or 400', async () => {
    const site = newSite({ defaults: { namespace: '' } });
    site.serve(json(), site.lock({ key: '<body.id>' }), site.ok);
    const send = (id: string) => site.send('/', { body: `{"id":${id}}`, headers: JSON_TYPE });
    const keys = {
      '1': '1',
      '1.0': '1',
      '"1"': '1',
      '-0': '0',
      false: 'false',
      '"{x}:1"': '{x}:1',
    };
    for (const [id, key] of Object.entries(keys)) expect((await send(id)).body.keys).to.eql([key]);
    for (const id of ['null', '""', '{}', '[1]', '9007199254740993', '1e999', '"\\ud800"']) {
      expect((await send(id)).body.code, id).to.equal('LOCK_KEY_INVALID');
    }
  });

  it('are 400 for a query parameter that is empty, repeated or nested', async () => {
    const site = newSite();
    site.serve(site.lock({ key: '<query.id>' }), site.ok);
    for (const query of ['id', 'id=', 'id=1&id=2', 'id[a]=1']) {
      expect((await site.send(`/?${query}`)).status, query).to.equal(400);
    }
  });

  it('are 400 with a hint when no parser has read the body', async () => {
    needs('a body parser to mount');
    const site = newSite();
    const lock = site.lock({ key: '<body.id>' });
    site.serve(lock, json(), site.ok);
    site.app.route('post', '/parsed', json(), lock, site.ok);
    const tooEarly = await site.send('/', { body: { id: 1 } });
    const headers = { 'Content-Type': 'text/csv' };
    const otherType = await site.send('/parsed', { body: 'id\n1', headers });
    for (const { status, body } of [tooEarly, otherType]) {
      expect(status).to.equal(400);
      expect(body.errorMsg).to.include('body parser');
    }
  });

  it("are read from a DELETE's body only where the parser reads it", async () => {
    needs('a parser that can skip DELETE');
    const site = newSite();
    site.serve(json(), site.lock({ key: '<body.id>' }), site.ok);
    const { status } = await site.send('/', { method: 'delete', body: { id: 1 } });
    expect(status).to.equal(family === 'koa' ? 400 : 200);
  });

  it("never come from the response's body", async () => {
    const site = newSite();
    const prepare = (ctx: object, ...rest: (() => unknown)[]) => {
      Object.assign(family === 'koa' ? ctx : rest[0]!, { body: { id: 1 } });
      return rest.at(-1)!();
    };
    site.serve(prepare, site.lock({ key: '<body.id>' }), site.ok);
    expect((await site.send()).status).to.equal(400);
  });
});
