import { text as readText } from 'node:stream/consumers';
import { expect } from 'chai';
import { needs } from '../http/support/capabilities.js';
import { onEachFramework } from '../http/support/site.js';
import { createOrder, idempotent, onExpress, post, serveOrders } from './support.js';
import { verdict, verdicts } from './support.js';

const [RAN, REPLAYED] = ['ran 201', 'replayed 201'];
const [INVALID, MISMATCH] = ['400 LOCK_KEY_INVALID', '422 IDEMPOTENCY_MISMATCH'];
const typed = (type: string, body: string) => ({ body, headers: { 'content-type': type } });

onEachFramework('the Idempotency-Key header', (newSite) => {
  it('is one key whether it is bare, quoted, padded or sent twice', async () => {
    const site = serveOrders(newSite());
    await post(site, { key: 'a"b\\c' });
    for (const key of ['"a\\"b\\\\c"', ' a"b\\c\t', ['a"b\\c', 'a"b\\c']]) {
      expect(await verdicts(site, { key }), String(key)).to.eql([REPLAYED]);
    }
    const shouted = { key: null, headers: { 'IDEMPOTENCY-KEY': 'a"b\\c' } };
    expect(await verdicts(site, shouted)).to.eql([REPLAYED]);
  });

  it('is refused if it is malformed, whether it is required or not', async () => {
    const site = serveOrders(newSite(), { required: false });
    for (const key of ['', '""', '"open', '"a\\n"', ['"a"', '"b"'], 'a\tb', 'é', 'x'.repeat(256)]) {
      const answer = await post(site, { key });
      expect(verdict(answer), String(key)).to.equal(INVALID);
      expect(answer.text).to.include('1 to 255 printable ASCII');
    }
    expect(await verdicts(site, { key: null }, { key: null })).to.eql([RAN, RAN]);
  });

  it('may be absent with the whole body, whatever the Content-Type says', async () => {
    const site = serveOrders(newSite(), { key: '<body.id>', required: false });
    const headers = { 'content-type': 'text/plain' };
    const attempts = [{ headers }, { headers, method: 'DELETE' }, { headers, body: 'id=1' }];
    expect(await verdicts(site, ...attempts)).to.eql([RAN, RAN, INVALID]);
  });

  it('is required, except by GET, HEAD and OPTIONS, which pass untouched', async () => {
    const site = serveOrders(newSite());
    for (const method of ['POST', 'PUT', 'PATCH', 'DELETE']) {
      const missing = await post(site, { method, key: null });
      expect(verdict(missing)).to.equal(INVALID);
      expect(missing.text).to.include('the Idempotency-Key header is missing');
      const attempt = { method, key: method };
      expect(await verdicts(site, attempt, attempt)).to.eql([RAN, REPLAYED]);
    }
    for (const method of ['GET', 'HEAD', 'OPTIONS']) {
      const attempts = [{ method, key: null }, { method }, { method }];
      expect(await verdicts(site, ...attempts)).to.eql([RAN, RAN, RAN]);
    }
  });
});

onEachFramework('the scope of idempotent', (newSite, { handle }) => {
  /** The user is the JSON in the header X-User. */
  function siteWith(scope: unknown) {
    const site = newSite();
    const logIn = handle(({ req, setUser, next }) => {
      setUser(JSON.parse(String(req.headers['x-user'] ?? 'null')));
      return next();
    });
    site.serve(logIn, idempotent(site, { scope }), handle(createOrder(site)));
    return site;
  }
  const as = (user: object, key = 'k') => ({ key, headers: { 'x-user': JSON.stringify(user) } });

  it("never gives one user another's response", async () => {
    const site = siteWith('<user.id>');
    const ids = [];
    for (const id of [1, 2, '1', 2]) ids.push((await post(site, as({ id }))).text);
    expect(ids).to.eql(['{"id":1}', '{"id":2}', '{"id":1}', '{"id":2}']);
    const split = [as({ id: 'a:b' }, 'c'), as({ id: 'a' }, 'b:c')];
    expect(await verdicts(site, ...split)).to.eql([RAN, RAN]);
  });

  for (const scope of ['<user.org>:<user.id>', '<user.org><user.id>']) {
    it(`keeps the parts of ${scope} apart`, async () => {
      const users = [
        { org: 'a:b', id: 'c' },
        { org: 'a', id: 'b:c' },
        { org: 'a', id: ':bc' },
      ].map((user) => as(user));
      expect(await verdicts(siteWith(scope), ...users, ...users)).to.eql([
        ...[RAN, RAN, RAN],
        ...[REPLAYED, REPLAYED, REPLAYED],
      ]);
    });
  }

  it('refuses a request without a usable scope', async () => {
    const site = siteWith('<user.id>');
    for (const attempt of [{}, as({}), as({ id: '' }), as({ id: {} })]) {
      expect(await verdicts(site, attempt)).to.eql([INVALID]);
    }
    expect(
      await verdicts(
        siteWith(() => undefined),
        {},
      ),
    ).to.eql([INVALID]);
  });

  it('can be an async function', async () => {
    const scopes = ['a', 'b', 'a'];
    const site = siteWith(async () => scopes.shift());
    expect(await verdicts(site, {}, {}, {})).to.eql([RAN, RAN, REPLAYED]);
  });
});

onEachFramework('the fingerprint of a request', (newSite, { handle, json }) => {
  it('has the method, the path, the query and the body, in any order of keys', async () => {
    const site = newSite();
    site.app.route('all', '/:id', json(), idempotent(site), handle(createOrder(site)));
    const first = { path: '/1?a=x%20y&b=2', body: { n: 1, list: [{ x: 1, y: 2 }, 3] } };
    await post(site, first);
    const reordered = typed('application/json', '{ "list": [{"y": 2, "x": 1.0}, 3], "n": 1 }');
    expect(await verdicts(site, { ...reordered, path: '/1?b=2&a=x+y' })).to.eql([REPLAYED]);
    for (const change of [
      { method: 'PUT' },
      { path: '/2?a=x%20y&b=2' },
      { path: '/1?a=x%20y' },
      { body: { ...first.body, n: '1' } },
      { body: { n: 1, list: [3, { x: 1, y: 2 }] } },
      { body: undefined },
    ]) {
      expect(await verdicts(site, { ...first, ...change }), JSON.stringify(change)).to.eql([
        MISMATCH,
      ]);
    }
  });

  it('tells two mounts of one router apart', async () => {
    needs('mounted applications');
    const site = newSite();
    const [guard, handler] = [idempotent(site), handle(createOrder(site))];
    for (const prefix of ['/a', '/b']) {
      site.app.mount(prefix, (app) => app.route('post', '/orders', guard, handler));
    }
    const attempts = [{ path: '/a/orders' }, { path: '/b/orders' }];
    expect(await verdicts(site, ...attempts)).to.eql([RAN, MISMATCH]);
  });

  it('takes an empty object for a body', async () => {
    const site = serveOrders(newSite());
    const spaced = typed('application/json; charset=utf-8', '{ }');
    expect(await verdicts(site, { body: {} }, spaced)).to.eql([RAN, REPLAYED]);
  });

  it('takes JSON of no bytes, though no Content-Length says so', async () => {
    needs('empty JSON');
    const site = serveOrders(newSite());
    const headers = { 'content-type': 'application/json', 'transfer-encoding': 'chunked' };
    expect(await verdicts(site, { headers }, { headers })).to.eql([RAN, REPLAYED]);
  });

  it('names the cure for a body that nothing has parsed', async () => {
    needs('unparsed bodies');
    needs('a body that it does not read itself');
    const site = newSite();
    const readRaw = handle(({ req, next }) => readText(req).then(() => next()));
    site.app.route('post', '/skipped', json(), idempotent(site), site.ok);
    site.app.route('post', '/read', json(), readRaw, idempotent(site), site.ok);
    for (const path of ['/skipped', '/read']) {
      const answer = await post(site, { path, ...typed('application/x-order', 'sku a') });
      expect(verdict(answer), path).to.equal(INVALID);
      expect(answer.text).to.match(/Mount a parser .* or give idempotent a fingerprint function/);
    }
    const upload = typed('multipart/form-data; boundary=b', '--b--\r\n');
    expect((await post(site, { path: '/skipped', ...upload })).text).to.match(
      /multipart.*a fingerprint function/,
    );
  });

  it('is what a function returns, or nothing', async () => {
    needs('unparsed bodies');
    const results = [{ a: 1, b: 2 }, { b: 2, a: 1 }, { a: 2 }, undefined];
    const own = serveOrders(newSite(), { fingerprint: async () => results.shift() });
    const unparsed = typed('application/x-order', 'sku a');
    expect(await verdicts(own, {}, unparsed, {}, {})).to.eql([RAN, REPLAYED, MISMATCH, INVALID]);
    const none = serveOrders(newSite(), { fingerprint: false });
    expect(await verdicts(none, { body: { a: 1 } }, unparsed)).to.eql([RAN, REPLAYED]);
  });
});

onExpress('the limits of a key and of a fingerprint', (newSite) => {
  it('takes any printable ASCII up to 255 characters, and compares it exactly', async () => {
    const site = serveOrders(newSite());
    const longest = 'x'.repeat(255);
    for (const key of ['a', 'A', 'a, b', '{a}:*', '-', 'YQ==', longest]) {
      expect(await verdicts(site, { key }, { key: `"${key}"` }), key).to.eql([RAN, REPLAYED]);
    }
  });

  it('takes a deep body, and refuses one that is past the limit', async () => {
    const site = serveOrders(newSite());
    const nested = (depth: number) =>
      typed('application/json', '['.repeat(depth) + ']'.repeat(depth));
    expect(await verdicts(site, nested(9000), nested(9000))).to.eql([RAN, REPLAYED]);
    const tooDeep = await post(site, nested(40_000));
    expect(verdict(tooDeep)).to.equal(INVALID);
    expect(tooDeep.text).to.include('nested more than 10000 levels');
  });

  it('refuses a value that is too large to hash', async () => {
    const site = serveOrders(newSite(), { fingerprint: () => Buffer.alloc(2 ** 26 + 1) });
    expect((await post(site)).text).to.include('is larger than 64 MiB');
  });
});
