import { expect } from 'chai';
import { isLockError } from '../../src/index.js';
import { allNeed } from './support/capabilities.js';
import { frameworks } from './support/frameworks.js';
import { onEachFramework, type Site } from './support/site.js';

const ENTRIES = ['express', 'koa', 'fastify', 'hono'];

const mistakes: [mistake: (site: Site) => unknown, advice: RegExp][] = [
  [({ framework }) => framework.adapter.lockAction({ key: 'k' } as never), /needs a locker/],
  [({ framework }) => framework.adapter.lockRoutes([] as never, []), /needs a locker/],
  [({ framework, locker, ok }) => framework.adapter.lockAction(locker, ok), /object of options/],
  [({ framework, locker }) => framework.adapter.lockAction(locker, {}, [] as never), /third/],
  [(site) => site.lock({ timeout: 5 }), /Did you mean "timeOut"/],
  [(site) => site.lock({ value: 'k' }), /"value" is "key"/],
  [(site) => site.lock({ fallbackMethod: 'x' }), /"fallbackMethod" is "fallback"/],
  [(site) => site.lock({ fallback: 'whenBusy' }), /fallback .* must be a function/],
  [(site) => site.lock({ signal: AbortSignal.abort() }), /for lock, tryLock and withLock/],
  [(site) => site.lock({ status: 200 }), /status .* 400 to 599/],
  [(site) => site.lock({ expireTime: 0 }), /expireTime .* above 0/],
  [(site) => site.lock({ abortGrace: -1 }), /abortGrace/],
  [(site) => site.lock({ onUnavailable: 'ignore' }), /"reject" or "proceed"/],
  [(site) => site.lock({ key: '' }), /key .* non-empty/],
  [(site) => site.lock({ key: '<args[0]>' }), /params, query, body, headers, user, state/],
  [(site) => site.lock({ key: ['a', 'b'], fencing: true }), /fencing takes one key/],
  [(site) => site.lock({ key: '<body.ids[*]>', fencing: true }), /fencing takes one key/],
  [(site) => site.lock({ mode: 'read', cooldown: 5 }), /cooldown keeps everyone out/],
  [(site) => site.lock({ mode: 'read', permits: 2 }), /two kinds/],
  [(site) => site.table({ path: '/a' } as never), /array of rules/],
  [(site) => site.table([null as never]), /rule 1 .* object of options/],
  [(site) => site.table([{ path: '/a' }, { key: 'k' }]), /path of rule 2/],
  [(site) => site.table([{ path: 'a' }]), /starts with "\/"/],
  [(site) => site.table([{ path: /a/ }]), /starts with "\/"/],
  [(site) => site.table([{ path: '/a', method: 'ALL' }]), /leave it out for all/],
  [(site) => site.table([{ path: '/a', method: [] }]), /method of rule 1/],
  [(site) => site.table([{ path: '/a', methods: 'POST' }]), /Did you mean "method"/],
  [(site) => site.table([{ path: '/a/*' }]), /\/\*rest/],
  [(site) => site.table([{ path: '/a/:id?' }]), /\{\/:id\}/],
  [(site) => site.table([{ path: '/a/:id(\\d+)' }]), /no regular expression/],
  [(site) => site.table([{ path: '/a/:id', key: '<params.ID>' }]), /no such parameter/],
  [(site) => site.table([{ path: '/a' }], { key: '<params.id>' }), /no such parameter/],
  [(site) => site.table([], { timeout: 5 }), /shared options .* "timeOut"/],
];

onEachFramework('set-up mistakes', (newSite, { family }) => {
  allNeed('middleware functions');

  it('throw at once, and name the fix', () => {
    const site = newSite();
    for (const [mistake, advice] of mistakes) {
      expect(() => mistake(site), String(mistake))
        .to.throw(advice)
        .with.property('code', 'LOCK_CONFIG_INVALID');
    }
  });

  for (const entry of ENTRIES.filter((each) => each !== family)) {
    it(`fail the request clearly when the middleware is from reqlock/${entry}`, async () => {
      const site = newSite();
      const other = frameworks.find((each) => each.family === entry)!;
      site.serve(other.adapter.lockAction(site.locker), site.ok);
      // Hono's table mounts itself, so it cannot be given to another framework.
      const second =
        entry === 'hono'
          ? other.adapter.idempotent(site.locker, { scope: 'shop' })
          : other.adapter.lockRoutes(site.locker, []);
      site.app.route('post', '/table', second, site.ok);
      for (const path of ['/', '/table']) expect((await site.send(path)).status).to.equal(500);
      expect(site.app.errors).to.have.length(2);
      for (const error of site.app.errors) {
        expect(isLockError(error) && error.message).to.include(`from reqlock/${other.family}`);
      }
    });
  }
});
