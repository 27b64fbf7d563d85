import { HttpException, UseInterceptors } from '@nestjs/common';
import { expect } from 'chai';
import { finalize, mergeMap, raceWith, retry, Subject } from 'rxjs';
import { LockAction } from '../../src/adapters/nestjs/index.js';
import { gate } from '../support/wait.js';
import { abandon, interceptor, nestOf, onEachPlatform, serve, slow } from './support.js';

const lock = (options = {}) => LockAction({ key: 'k', ...options });

/** A timeout interceptor whose time is up when the test says so. */
function timeout() {
  const timer = new Subject<never>();
  const expired = timer.pipe(mergeMap(() => Promise.reject(new HttpException('Late', 408))));
  return { interceptor: interceptor(raceWith(expired)), expire: () => timer.next(0 as never) };
}

onEachPlatform('the lock of a route among interceptors', (newSite) => {
  describe('under a timeout interceptor', () => {
    for (const side of ['above', 'below', 'for the whole application']) {
      it(`${side}, waits for the handler that works on`, async () => {
        const site = newSite();
        const [work, timer] = [slow(), timeout()];
        const use = UseInterceptors(timer.interceptor);
        const decorators = { above: [use, lock()], below: [lock(), use] }[side];
        if (!decorators)
          nestOf(site).configure = (app) => app.useGlobalInterceptors(timer.interceptor);
        serve(site, decorators ?? [lock()], [], work.handler);
        const answer = site.send();
        await work.entered;
        timer.expire();
        expect([(await answer).status, (await site.send()).status]).to.eql([408, 429]);
        work.resume();
        await site.expectAllReleased();
        expect(site.app.errors).to.eql([]);
      });
    }

    it('is no longer waited for once the time is up', async () => {
      const site = newSite();
      const [work, timer] = [slow(), timeout()];
      serve(
        site,
        [UseInterceptors(timer.interceptor), lock({ timeOut: 60_000 })],
        [],
        work.handler,
      );
      const held = await site.locker.lock('k');
      const answer = site.send();
      await site.untilWaiting(1);
      timer.expire();
      expect((await answer).status).to.equal(408);
      await site.untilWaiting(0);
      await held.unlock();
      expect([await site.isHeld(), work.runs, site.app.errors]).to.eql([false, 0, []]);
    });
  });

  describe('under a retry interceptor', () => {
    it('is taken for each attempt, and only the success earns a cooldown', async () => {
      const site = newSite();
      const heldIn: boolean[] = [];
      const flaky = async () => {
        if (heldIn.push(await site.isHeld()) < 3) throw new Error('Try again');
      };
      const locks = [lock({ cooldown: 60_000 }), lock({ key: 'second' })];
      serve(site, [UseInterceptors(interceptor(retry(2))), ...locks], [], flaky);
      expect([(await site.send()).status, heldIn]).to.eql([200, [true, true, true]]);
      await site.expectAllReleased(6);
      expect(await site.locker.inspect('k')).to.include({ kind: 'cooldown' });
    });

    it('keeps the retry from overlapping an attempt that timed out', async () => {
      const site = newSite();
      const [work, timer] = [slow(), timeout()];
      const retrying = UseInterceptors(interceptor(retry(1)), timer.interceptor);
      serve(site, [retrying, lock({ timeOut: 60_000 })], [], work.handler);
      const answer = site.send();
      await work.entered;
      timer.expire();
      await site.untilWaiting(1);
      expect(work.runs).to.equal(1);
      work.resume();
      expect([(await answer).status, work.runs]).to.eql([200, 2]);
      await site.expectAllReleased(2);
    });

    it('does not run an attempt that timed out while it waited', async () => {
      const site = newSite();
      const [work, timer] = [slow(), timeout()];
      const retrying = UseInterceptors(interceptor(retry(1)), timer.interceptor);
      serve(site, [retrying, lock({ timeOut: 60_000 })], [], work.handler);
      const held = await site.locker.lock('k');
      const answer = site.send();
      await site.untilWaiting(1);
      timer.expire();
      await site.untilWaiting(2);
      work.resume();
      await held.unlock();
      expect([(await answer).status, work.runs]).to.eql([200, 1]);
      await site.expectAllReleased(3);
    });
  });

  it('lets interceptors finish, and no filter answer, when a waiter is dropped', async () => {
    const site = newSite();
    const [finished, caught] = [gate(), [] as unknown[]];
    nestOf(site).configure = (app) =>
      app.useGlobalFilters({ catch: (error) => caught.push(error) });
    const logging = UseInterceptors(interceptor(finalize(finished.open)));
    serve(site, [logging, lock({ timeOut: 60_000 })], [], () => ({}));
    await site.locker.lock('k');
    await abandon(site, site.untilWaiting(1));
    await finished.opened;
    await site.untilWaiting(0);
    expect([await site.isHeld(), caught]).to.eql([true, []]);
  });
});
