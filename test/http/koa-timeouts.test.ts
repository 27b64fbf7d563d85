import { expect } from 'chai';
import type { Context, Next } from 'koa';
import { gate, until } from '../support/wait.js';
import { onEachFramework, type Suite } from './support/site.js';

const timeoutAt = (moment: Promise<unknown>) => (ctx: Context, next: Next) =>
  Promise.race([next(), moment.then(() => (ctx.status = 503))]);

const suite: Suite = (newSite) => {
  it('keeps the key of each request that was routed before the first lock', async () => {
    const site = newSite();
    const [signedIn, work] = [gate(), gate()];
    let arrived = 0;
    const signIn = (_ctx: Context, next: Next) => (arrived++, signedIn.opened.then(next));
    const lock = site.lock({ key: '<query.id>' });
    site.serve(signIn, lock, timeoutAt(signedIn.opened), () => work.opened);
    const answers = Promise.all([site.send('/?id=a'), site.send('/?id=b')]);
    await until(() => arrived === 2);
    signedIn.open();
    await answers;
    expect([await site.isHeld('a'), await site.isHeld('b')]).to.eql([true, true]);
  });

  it('keeps the key in an application that is mounted after the lock', async () => {
    const site = newSite();
    const work = gate();
    site.app.use(site.lock({ key: '<query.id>' }));
    site.app.mount('/api', (api) => {
      api.use(timeoutAt(Promise.resolve()));
      api.route('post', '/', () => work.opened);
    });
    for (const id of ['first', 'second']) {
      expect((await site.send(`/api/?id=${id}`)).status).to.equal(503);
      expect(await site.isHeld(id), id).to.be.true;
    }
    // From the second request on, the handler itself is seen.
    work.open();
    await site.untilFree('second');
  });

  it("is not suspected behind a socket's ETIMEDOUT", async () => {
    const site = newSite();
    const error = Object.assign(new Error('connect ETIMEDOUT'), { syscall: 'connect' });
    const pass = (_ctx: Context, next: Next) => next();
    site.serve(site.lock(), pass, () => Promise.reject(error));
    expect([(await site.send()).status, await site.isHeld()]).to.eql([500, false]);
  });

  it("is not suspected behind the first 503 of a route's only function", async () => {
    const site = newSite();
    site.app.router('', (routes) => {
      routes.route('get', '/', site.ok);
      routes.route('post', '/', site.lock(), (ctx: Context) => void (ctx.status = 503));
    });
    expect((await site.send()).status).to.equal(503);
    expect(await site.isHeld()).to.be.false;
  });
};

onEachFramework('a timeout between a lock and its handler', suite, 'koa');
