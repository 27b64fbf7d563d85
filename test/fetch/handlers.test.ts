import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { idempotencyOf, idempotent, lockAction, lockOf } from '../../src/adapters/fetch/index.js';
import { createLocker, type LockError, type Locker } from '../../src/index.js';
import { gate, rejection } from '../support/wait.js';

const scope = 'shop';
const showLock = async (request: Request, _context?: object) =>
  Response.json(lockOf(request)?.keys ?? 'unlocked');

function request(body?: unknown, headers: Record<string, string> = {}) {
  const all = { 'idempotency-key': 'k', 'content-type': 'application/json', ...headers };
  return new Request('http://shop.example/orders?tab=new', {
    method: 'POST',
    body: JSON.stringify(body),
    headers: all,
  });
}

describe('a fetch handler', () => {
  let locker: Locker;
  beforeEach(() => (locker = createLocker({ store: 'memory' })));
  afterEach(() => locker.close({ drainMs: 0, force: true }));

  it('has params from its second argument, awaited, or else from its request', async () => {
    const handler = lockAction(locker, { key: '<params.id>' }, showLock);
    const answers = [
      await handler(request(), { params: Promise.resolve({ id: 1 }) }),
      await handler(request(), { params: { id: 2 } }),
      await handler(Object.assign(request(), { params: { id: 3 } }), {}),
    ];
    expect(await Promise.all(answers.map((answer) => answer.json()))).to.eql(
      [1, 2, 3].map((id) => [`RedisLock:${id}`]),
    );
    expect((await handler(request())).status).to.equal(400);
  });

  it('has a key from its query, headers and body, and can still read the body', async () => {
    const key = '<query.tab>:<headers.x-shop>:<body.id>';
    const handler = lockAction(locker, { key }, async (sent) =>
      Response.json([lockOf(sent)!.keys, await sent.json()]),
    );
    const answer = await handler(request({ id: 7 }, { 'x-shop': 'a' }));
    expect(await answer.json()).to.eql([['RedisLock:new:a:7'], { id: 7 }]);
    expect(await locker.inspect('new:a:7')).to.be.null;
  });

  it('gives its arguments to key, skip and fallback', async () => {
    type Context = { id: string };
    const handler = lockAction(
      locker,
      {
        key: (_request, { id }) => id,
        skip: (_request, { id }) => id === 'skip',
        fallback: (_request, { id }, error) => Response.json([id, error.code], { status: 202 }),
      },
      (sent: Request, _context: Context) => showLock(sent),
    );
    await locker.lock('busy');
    const answers = ['free', 'skip', 'busy'].map(async (id) =>
      (await handler(request(), { id })).json(),
    );
    expect(await Promise.all(answers)).to.eql([
      ['RedisLock:free'],
      'unlocked',
      ['busy', 'LOCK_BUSY'],
    ]);
  });

  it('names two parameters, and gives the error to a fallback after both', async () => {
    const fallback = (_request: Request, _context: unknown, error: LockError) =>
      new Response(error.code);
    const handler = lockAction(locker, { key: 'k', fallback }, (sent: Request) => showLock(sent));
    await locker.lock('k');
    expect(handler.length).to.equal(2);
    for (const rest of [[], [{}], [{}, {}]] as [][])
      expect(await (await handler(request(), ...rest)).text()).to.equal('LOCK_BUSY');
  });

  it('keeps its clone of the request alive, without which some releases of Node cancel the body', async () => {
    const sent = request({ id: 7 });
    const realClone = sent.clone.bind(sent);
    let clone!: WeakRef<Request>;
    const watchedClone = () => (clone = new WeakRef(realClone())).deref();
    Object.defineProperty(sent, 'clone', { value: watchedClone });
    const handler = idempotent(locker, { scope }, async () => {
      await nextTurn();
      gc!();
      return Response.json([!!clone.deref(), await sent.json()]);
    });
    expect(await (await handler(sent)).json()).to.eql([true, { id: 7 }]);
  });

  it('passes on and replays a stream of ArrayBuffers and strings, as Bun allows', async () => {
    const chunks = () => ReadableStream.from([Uint8Array.of(97).buffer, 'b']);
    const handler = idempotent(locker, { scope }, () => new Response(chunks() as never));
    const text = async () => (await handler(request())).text();
    expect([await text(), await text()]).to.eql(['ab', 'ab']);
  });

  it('does not store the header in which Next.js repeats its cookies', async () => {
    const headers = { 'x-middleware-set-cookie': 'session=secret' };
    const handler = idempotent(locker, { scope }, () => Response.json({}, { headers }));
    const answers = [await handler(request()), await handler(request())];
    const seen = answers.map((answer) => answer.headers.get('x-middleware-set-cookie'));
    expect(seen).to.eql(['session=secret', null]);
  });

  it('is refused with 429 while another runs, or throws under forwardErrors', async () => {
    const [entered, work] = [gate(), gate<Response>()];
    const handler = lockAction(locker, { key: 'k' }, () => (entered.open(), work.opened));
    const first = handler(request());
    await entered.opened;
    const refused = await handler(request());
    expect([refused.status, refused.headers.get('retry-after')]).to.eql([429, '1']);
    const forwarding = lockAction(locker, { key: 'k', forwardErrors: true }, showLock);
    expect((await rejection(forwarding(request()))).code).to.equal('LOCK_BUSY');
    work.open(new Response('done'));
    expect(await (await first).text()).to.equal('done');
  });

  it('passes what it throws through, and its retry learns that the outcome is unknown', async () => {
    const thrown = { digest: 'from the handler' };
    const handler = idempotent(
      locker,
      { scope },
      lockAction(locker, { key: 'k' }, () => Promise.reject(thrown)),
    );
    expect(await rejection(handler(request()))).to.equal(thrown);
    expect(await locker.inspect('k')).to.be.null;
    const retry = await handler(request());
    expect([retry.status, (await retry.json()).code]).to.eql([500, 'IDEMPOTENCY_OUTCOME_UNKNOWN']);
  });

  it('has a Response that it throws replayed', async () => {
    const redirect = new Response(null, { status: 303, headers: { location: '/orders/7' } });
    const handler = idempotent(locker, { scope }, () => Promise.reject(redirect));
    expect(await rejection(handler(request()))).to.equal(redirect);
    const retry = await handler(request());
    expect([retry.status, retry.headers.get('location')]).to.eql([303, '/orders/7']);
  });

  for (const outer of ['idempotent', 'lockAction']) {
    it(`nests with ${outer} outside, and a refusal uses up no key`, async () => {
      let runs = 0;
      const create = async (sent: Request) =>
        Response.json([++runs, !!lockOf(sent), idempotencyOf(sent)!.retention], { status: 201 });
      const locked = (inner: typeof create) => lockAction(locker, { key: 'k' }, inner);
      const once = (inner: typeof create) => idempotent(locker, { scope, retention: 9000 }, inner);
      const handler = outer === 'idempotent' ? once(locked(create)) : locked(once(create));
      const lock = await locker.lock('k');
      expect((await handler(request())).status).to.equal(429);
      await lock.unlock();
      for (const replayed of [null, 'true']) {
        const answer = await handler(request());
        expect([answer.status, answer.headers.get('idempotent-replayed')]).to.eql([201, replayed]);
        expect(await answer.json()).to.eql([1, true, 9000]);
      }
    });
  }

  it('is needed as the third argument, and must get a Request', async () => {
    expect(() => lockAction(locker, {}, undefined as never)).to.throw(
      'The third argument of lockAction',
    );
    expect(() => idempotent(locker, { scope }, undefined as never)).to.throw(
      'The third argument of idempotent',
    );
    const misplaced = lockAction(locker, {}, showLock)({ url: '/' } as never);
    expect((await rejection(misplaced)).message).to.include('from reqlock/fetch');
  });
});
