import { expect } from 'chai';
import type { LockError } from '../../src/index.js';
import { until } from '../support/wait.js';
import { needs } from './support/capabilities.js';
import type { Call } from './support/frameworks.js';
import { onEachFramework } from './support/site.js';

const failure = new Error('from the application');

onEachFramework('fallback', (newSite, { fallback, handle }) => {
  /** A site whose key is taken. */
  async function busySite(whenBusy: (call: Call, error: LockError) => unknown, options = {}) {
    const site = newSite();
    await site.locker.lock('k');
    return { site, options: { ...options, fallback: fallback(whenBusy) } };
  }

  it('answers instead of the handler, and is given the busy error', async () => {
    const { site, options } = await busySite(
      ({ reply }, { code, message, status }) => reply({ code, message, status }, 202),
      { errorMsg: () => 'Later' },
    );
    site.serve(site.lock(options), site.ok);
    const { status, body, headers } = await site.send();
    expect([status, headers['retry-after'], site.ran]).to.eql([202, undefined, []]);
    expect(body).to.eql({ code: 'LOCK_BUSY', message: 'Later', status: 429 });
  });

  it('is not for a free key or an unusable one', async () => {
    const { site, options } = await busySite(({ reply }) => reply({}, 202), { key: '<query.id>' });
    site.serve(site.lock(options), site.ok);
    expect((await site.send('/?id=free')).status).to.equal(200);
    expect((await site.send()).status).to.equal(400);
  });

  it('runs the handler unlocked by calling next(), in both forms', async () => {
    needs('next() in a fallback');
    const { site, options } = await busySite(({ next }) => next());
    site.serve(site.lock(options), site.ok);
    const wrapped = site.lock(options, ({ lock, reply }) => reply({ lock }, 201));
    site.app.route('post', '/wrapped', wrapped);
    const [plain, inWrapper] = [await site.send(), await site.send('/wrapped')];
    expect([plain.status, plain.body, inWrapper.status, inWrapper.body]).to.eql([200, {}, 201, {}]);
  });

  const failing = {
    throws: () => {
      throw failure;
    },
    rejects: () => Promise.reject(failure),
    'takes the response over and throws': ({ raw }: Call) => {
      raw().setHeader('Content-Type', 'text/csv');
      throw failure;
    },
  };
  for (const [how, whenBusy] of Object.entries(failing)) {
    it(`gives way to the plain 429 when it ${how}`, async () => {
      const { site, options } = await busySite(whenBusy);
      site.serve(site.lock(options), site.ok);
      const { status, body, headers } = await site.send();
      expect([status, body.code, headers['retry-after']]).to.eql([429, 'LOCK_BUSY', '1']);
      expect(site.events.fallbackError).to.have.length(1);
      expect(site.events.fallbackError[0]).to.deep.include({
        error: failure,
        keys: ['RedisLock:k'],
      });
      expect([site.ran, site.app.errors]).to.eql([[], []]);
    });
  }

  it('has its failure as the cause of a forwarded 429', async () => {
    needs('refusals that are no exception');
    const { site, options } = await busySite(failing.rejects, { forwardErrors: true });
    site.serve(site.lock(options), site.ok);
    expect((await site.send()).status).to.equal(429);
    expect(site.app.errors[0]).to.include({ code: 'LOCK_BUSY', cause: failure });
  });

  it('keeps its answer when it fails afterwards', async () => {
    const { site, options } = await busySite(({ raw }) => {
      raw().writeHead(202).end('queued');
      throw failure;
    });
    site.serve(site.lock(options), site.ok);
    const { status, text } = await site.send();
    expect([status, text, site.app.errors]).to.eql([202, 'queued', []]);
    expect(site.events.fallbackError).to.have.length(1);
  });

  it("keeps the handler's answer when it fails after next()", async () => {
    needs('next() in a fallback');
    const { site, options } = await busySite(async ({ next }) => {
      await next();
      throw failure;
    });
    site.serve(site.lock(options), site.ok);
    expect((await site.send()).status).to.equal(200);
    await until(() => site.events.fallbackError.length === 1);
  });

  it('leaves an error from behind its next() as it is, in both forms', async () => {
    needs('next() in a fallback');
    const { site, options } = await busySite(({ next }) => next());
    site.serve(site.lock(options), handle(failing.rejects));
    site.app.route('post', '/wrapped', site.lock(options, failing.throws));
    for (const path of ['/', '/wrapped']) expect((await site.send(path)).status).to.equal(500);
    expect([site.app.errors, site.events.fallbackError]).to.eql([[failure, failure], []]);
  });
});
