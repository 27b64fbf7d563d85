import { expect } from 'chai';
import { scopedKey } from '../../src/keys/names.js';
import { needs } from '../http/support/capabilities.js';
import { onEachFramework, paused, type Site } from '../http/support/site.js';
import { aborted, gate, until } from '../support/wait.js';
import { createOrder, idempotent, inspectKey, onExpress, post, serveOrders } from './support.js';
import { untilRecorded, verdict, verdicts, warningsOf } from './support.js';

const [RAN, REPLAYED, BUSY] = ['ran 201', 'replayed 201', '409 LOCK_BUSY'];

/** Serves orders, and holds the first in its handler until `finish`. */
async function whileRunning(site: Site, options: object) {
  const { handler, entered, resume } = paused(createOrder(site));
  const first = post(serveOrders(site, options, handler));
  const call = await entered;
  return { site, call, finish: () => (resume(), first) };
}

onExpress('the options of the record and of the wait', (newSite) => {
  it('retention: the key runs again after it', async () => {
    const site = serveOrders(newSite(), { retention: 0.5 });
    await post(site);
    await until(async () => !(await inspectKey(site)));
    expect(await verdicts(site, {})).to.eql([RAN]);
  });

  it('remember: decides for every status', async () => {
    const site = serveOrders(newSite(), { remember: (status: number) => status < 500 });
    const [broken, limited] = [{ path: '/?status=500' }, { path: '/?status=429' }];
    expect(await verdicts(site, broken, broken, limited, limited)).to.eql([
      ...['ran 500', 'ran 500'],
      ...['ran 429', 'replayed 429'],
    ]);
  });

  it('remember: one that throws keeps the response, and warns', async () => {
    const site = serveOrders(newSite(), { remember: () => JSON.parse('') });
    const warnings = await warningsOf(async () => {
      expect(await verdicts(site, {}, {})).to.eql([RAN, REPLAYED]);
    });
    expect(warnings.join()).to.include('has a remember function that threw');
  });

  it('timeOut, timeUnit and maxWaiters: a duplicate gets 409 when it cannot wait on', async () => {
    const brief = await whileRunning(newSite(), { timeOut: 0.01, timeUnit: 'seconds' });
    expect(await verdicts(brief.site, {})).to.eql([BUSY]);
    expect(brief.site.events.busy[0]!.waitedMs).to.be.at.least(10);
    await brief.finish();

    const { site, finish } = await whileRunning(newSite(), { timeOut: 15_000, maxWaiters: 1 });
    const waiter = post(site);
    await site.untilWaiting(1);
    expect(await verdicts(site, {})).to.eql([BUSY]);
    await finish();
    expect(verdict(await waiter)).to.equal(REPLAYED);
  });

  it('namespace and name: say where the key is, and what the events call it', async () => {
    const site = serveOrders(newSite({ sysCode: 'shop' }), { namespace: 'Pay', name: 'payment' });
    await post(site);
    const { keys, name } = site.events.acquired[0]!;
    expect([keys, name]).to.eql([[`shop:Pay:${scopedKey('shop', 'k')}`], 'payment']);
  });

  it('errorMsg: is the message of the 409', async () => {
    const { site, finish } = await whileRunning(newSite(), { errorMsg: async () => 'Soon.' });
    expect(JSON.parse((await post(site)).text)).to.eql({ code: 'LOCK_BUSY', errorMsg: 'Soon.' });
    await finish();
  });

  it("takes the locker's errorMsg, but not the defaults that were chosen for locks", async () => {
    const forLocks = { expireTime: 600_000, timeOut: 600_000, status: 423, permits: 3 };
    const defaults = { ...forLocks, namespace: 'Locks', key: 'fixed', errorMsg: 'Soon.' };
    const { site, finish } = await whileRunning(newSite({ defaults }), {});
    const busy = await post(site);
    expect([busy.status, JSON.parse(busy.text).errorMsg]).to.eql([409, 'Soon.']);
    expect((await inspectKey(site))!.remainingMs).to.be.within(29 * 60_000, 30 * 60_000);
    await finish();
  });
});

onEachFramework('the options of idempotent', (newSite, { adapter, handle, json }) => {
  it('key: a template or a function takes the place of the header', async () => {
    const form = serveOrders(newSite(), { key: '<body|fingerprint>' });
    const bodies = [{ a: 1, b: 2 }, { b: 2, a: 1 }, { a: 2 }].map((body) => ({ key: null, body }));
    expect(await verdicts(form, ...bodies)).to.eql([RAN, REPLAYED, RAN]);

    const keys = [7, '7', undefined];
    const computed = serveOrders(newSite(), { key: async () => keys.shift() });
    expect(await verdicts(computed, {}, {}, {})).to.eql([RAN, REPLAYED, '400 LOCK_KEY_INVALID']);
  });

  it('required: false runs a request whose own key is absent, but not one that is unusable', async () => {
    const site = serveOrders(newSite(), { key: '<body.id>', required: false });
    const bodies = [undefined, { n: 1 }, { n: 1 }, { id: 1 }, { id: 1 }, { id: [] }];
    expect(await verdicts(site, ...bodies.map((body) => ({ body })))).to.eql([
      ...[RAN, RAN, RAN],
      ...[RAN, REPLAYED, '400 LOCK_KEY_INVALID'],
    ]);
    const computed = serveOrders(newSite(), { key: () => null, required: false });
    expect(await verdicts(computed, {}, {})).to.eql([RAN, RAN]);
  });

  it('expireTime: a fixed lease ends under the handler, which is told', async () => {
    const { site, call, finish } = await whileRunning(newSite(), { expireTime: 50 });
    expect((await aborted(call.lock.signal)).code).to.equal('LOCK_LOST');
    expect(verdict(await finish())).to.equal(RAN);
    expect(await verdicts(site, {})).to.eql([REPLAYED]);
  });

  it('skip: needs no key, and stores nothing', async () => {
    const site = serveOrders(newSite(), { skip: async () => true });
    expect(await verdicts(site, { key: null }, {}, {})).to.eql([RAN, RAN, RAN]);
  });

  it("forwardErrors: gives each refusal to the application's error handling", async () => {
    needs('refusals that are no exception');
    const { site, finish } = await whileRunning(newSite(), { forwardErrors: true, maxBytes: 0 });
    const statuses = [];
    for (const attempt of [{ key: null }, {}, { path: '/?other' }]) {
      statuses.push((await post(site, attempt)).status);
    }
    await finish();
    expect([...statuses, (await post(site)).status]).to.eql([400, 409, 422, 410]);
    const errors = site.app.errors as { code: string; lockName: string }[];
    expect(errors.map(({ code, lockName }) => `${code} ${lockName}`)).to.eql([
      'LOCK_KEY_INVALID idempotent',
      'LOCK_BUSY idempotent',
      'IDEMPOTENCY_MISMATCH idempotent',
      'IDEMPOTENCY_NOT_REPLAYABLE idempotent',
    ]);
  });

  it('can be mounted for a whole app, and once more for a route', async () => {
    needs('middleware functions');
    const site = newSite();
    site.app.use(json(), idempotent(site));
    site.serve(idempotent(site), handle(createOrder(site)));
    expect(await verdicts(site, {}, {}, { key: null })).to.eql([
      ...[RAN, REPLAYED],
      '400 LOCK_KEY_INVALID',
    ]);
    await site.expectAllReleased(1);
  });

  it('replays while a wrapped handler works on, but frees a key only after it', async () => {
    const site = newSite();
    const { open, opened } = gate();
    const workOn = idempotent(site, { remember: 'success' }, async ({ raw, query }) => {
      raw().writeHead(Number(query.status)).end();
      await opened;
    });
    site.serve(workOn);
    const [kept, freed] = [{ path: '/?status=201' }, { key: 'freed', path: '/?status=429' }];
    expect(await verdicts(site, kept, kept, freed, freed)).to.eql([RAN, REPLAYED, 'ran 429', BUSY]);
    open();
    await until(async () => !(await inspectKey(site, 'freed')));
    expect(await untilRecorded(site)).to.eql({ status: 201, size: 0 });
  });

  it('refuses a mistake at set-up, and names the cure', () => {
    needs('middleware functions');
    const { locker } = newSite();
    const mistakes: [object | undefined, string][] = [
      [undefined, "needs a scope, such as '<user.id>'"],
      [{ scope: '' }, 'scope of idempotent must be'],
      [{ scope: '#user.id' }, 'does not evaluate'],
      [{ scope: '<body.ids[*]>' }, 'Drop the [*]'],
      [{ scope: 's', key: ['a', 'b'] }, 'key of idempotent must be'],
      [{ scope: 's', ttl: 5 }, 'Did you mean "retention"?'],
      [{ scope: 's', retention: 0 }, 'retention of idempotent must be'],
      [{ scope: 's', maxBytes: -1 }, 'maxBytes of idempotent must be'],
      [{ scope: 's', fingerprint: true }, 'false or a function'],
      [{ scope: 's', remember: async () => false }, 'a function that is not async'],
      [{ scope: 's', cooldown: 5 }, 'has no option "cooldown"'],
      [{ scope: 's', fallback() {} }, 'forwardErrors'],
      [{ scope: 's', minReplicas: 1 }, 'the memory store has no replicas'],
    ];
    for (const [options, message] of mistakes) {
      expect(() => adapter.idempotent(locker, options!))
        .to.throw(message)
        .with.property('code', 'LOCK_CONFIG_INVALID');
    }
    expect(() => adapter.idempotent({} as never, { scope: 's' })).to.throw('needs a locker');
  });
});
