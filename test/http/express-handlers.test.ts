import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect } from 'chai';
import compression from 'compression';
import timeout from 'connect-timeout';
import type { Express, NextFunction, Request, Response } from 'express';
import express5 from 'express';
import express4 from 'express4';
import { idempotent, lockAction, lockRoutes } from '../../src/adapters/express/index.js';
import { post, verdicts } from '../idempotency/support.js';
import { gate, until } from '../support/wait.js';
import { useExpress } from './support/express-site.js';
import { rawRequest } from './support/site.js';

const PAGE = fileURLToPath(new URL('../../.mocharc.json', import.meta.url));

const showLock = (_req: Request, res: Response) =>
  void res.json(res.locals.lock?.keys ?? 'unlocked');

const takesNext = (req: Request, res: Response, _next: NextFunction) => showLock(req, res);

for (const [name, express] of Object.entries({ 'Express 4': express4, 'Express 5': express5 })) {
  const make = express as typeof express5;
  const EVERY_PATH = express === express4 ? '*' : '/*rest';

  describe(`the handlers after a lock, on ${name}`, () => {
    const newSite = useExpress(make);
    const places: Record<string, (app: Express, handler: never) => unknown> = {
      'a route': (app, handler) => app.post('/a/b', handler),
      'app.use': (app, handler) => app.use('/a', handler),
      'a Router': (app, handler) => app.use('/a', make.Router().post('/b', handler)),
      'a sub-application': (app, handler) => app.use('/a', make().post('/b', handler)),
      'app.use of a sub-application': (app, handler) => app.use('/a', make().use(handler)),
      'a Router that middleware calls': (app, handler) => {
        const hidden = make.Router().post('/a/b', handler);
        app.use((req, res, next) => hidden(req, res, next));
      },
    };

    for (const [place, mount] of Object.entries(places)) {
      it(`stay locked after a timeout's 503, in ${place}`, async () => {
        const { app, site, locker } = newSite();
        const work = gate();
        app.use(timeout('20ms'), lockAction(locker, { key: 'k' }));
        mount(app, (() => work.opened) as never);
        expect((await site.send('/a/b')).status).to.equal(503);
        expect(await site.isHeld()).to.be.true;
        work.open();
        await site.expectAllReleased();
      });
    }

    for (const form of ['middleware', 'wrapper']) {
      for (const status of [503, 500]) {
        it(`stay locked in a callback after a timeout's ${status}, under the ${form}`, async () => {
          const { app, site, locker } = newSite();
          const entered = gate<Response>();
          const handler = (_req: Request, res: Response) => entered.open(res);
          const key = { key: 'k' };
          app.use(timeout('20ms'));
          if (form === 'wrapper') app.post('/', lockAction(locker, key, handler));
          else app.post('/', lockAction(locker, key), handler);
          if (status === 500) app.use((_error, _req, res, _next) => void res.sendStatus(500));
          expect([(await site.send()).status, await site.isHeld()]).to.eql([status, true]);
          const res = await entered.opened;
          expect(() => res.json({})).to.throw('Cannot set headers');
          await site.expectAllReleased();
        });
      }
    }

    const nodesTimeout = (_req: Request, res: Response, next: NextFunction) => {
      res.setTimeout(20, () => next(new Error('Too slow')));
      next();
    };
    for (const [title, limit, wrap] of [
      [
        'that an async function has left behind',
        timeout('20ms'),
        (f) => async (req, res) => f(req, res),
      ],
      ['after res.setTimeout has answered', nodesTimeout, (f) => f],
    ]) {
      it(`stay locked in a callback ${title}`, async () => {
        const { app, site, locker } = newSite();
        const entered = gate<Response>();
        const handler = wrap((_req: Request, res: Response) => entered.open(res));
        app.post('/', limit, lockAction(locker, { key: 'k' }), handler);
        expect((await site.send()).status).to.be.oneOf([500, 503]);
        expect(await site.isHeld()).to.be.true;
        (await entered.opened).end();
        await site.expectAllReleased();
      });
    }

    it('are done with their own 503 when their promise settles', async () => {
      const { app, site, locker } = newSite();
      const unavailable = async (_req: Request, res: Response) => void res.sendStatus(503);
      app.post('/', compression({ threshold: 0 }), lockAction(locker, { key: 'k' }), unavailable);
      expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
    });

    it('are done when they give up their work at the timeout', async () => {
      const { app, site, locker } = newSite();
      const givesUp = async (req: Request) => void (await once(req, 'timeout'));
      app.post('/', timeout('20ms'), lockAction(locker, { key: 'k' }), givesUp);
      expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
    });

    const sendsPage = (_req: Request, res: Response) =>
      res.status(503).sendFile(PAGE, { dotfiles: 'allow' });
    for (const [form, functions] of Object.entries({
      'a plain handler': [sendsPage],
      'an async handler': [async (req, res) => sendsPage(req, res)],
      middleware: [(req, res, _next) => sendsPage(req, res), showLock],
    })) {
      it(`are done with the file that ${form} sends as its own 503`, async () => {
        const { app, site, locker } = newSite();
        app.post('/', lockAction(locker, { key: 'k' }), ...functions);
        expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
      });
    }

    it("free an idempotency key after a validator's 400, before a wider route", async () => {
      const { app, site, locker } = newSite();
      const validate = (_req: Request, res: Response, _next: unknown) => void res.sendStatus(400);
      app.use(idempotent(locker, { scope: 'shop' })).use('/api/orders', validate);
      app.post(express === express4 ? '/api/*' : '/api/*rest', showLock);
      const attempt = { path: '/api/orders' };
      expect(await verdicts(site, attempt, attempt)).to.eql(['ran 400', 'ran 400']);
    });

    it("answer through their sub-application's own res.json", async () => {
      const { app, site, locker } = newSite();
      const orders = make().post('/', (_req, res) => void res.json(7));
      for (const [version, each] of Object.entries({ v1: app, v2: orders })) {
        each.response.json = function (body) {
          return make.response.json.call(this, { [version]: body });
        };
      }
      app.use(idempotent(locker, { scope: 'shop' }), orders);
      expect((await post(site)).text).to.equal('{"v2":7}');
    });

    it("stay locked until another library's promise settles", async () => {
      const { app, site, locker } = newSite();
      const work = gate();
      class OtherPromise {
        static race() {}
        then = work.opened.then.bind(work.opened);
      }
      app.post(
        '/',
        lockAction(locker, { key: 'k' }),
        (_req, res) => (res.end(), new OtherPromise()),
      );
      expect([(await site.send()).status, await site.isHeld()]).to.eql([200, true]);
      work.open();
      await site.expectAllReleased();
    });

    it('are done with the 503 of a later lock in a Router that they call', async () => {
      const { app, site, locker } = newSite();
      const inner = lockAction(locker, { key: 'busy', status: 503 });
      const hidden = make.Router().post('/', inner, showLock);
      app.use(lockAction(locker, { key: 'k' }), (req, res, next) => hidden(req, res, next));
      app.post('/', showLock);
      await locker.lock('busy');
      expect([(await site.send()).status, await site.isHeld()]).to.eql([503, false]);
    });

    it("free an idempotency key after a validator's 400, in a Router's sub-application", async () => {
      const { app, site, locker } = newSite();
      const validate = (_req: Request, res: Response, _next: unknown) => void res.sendStatus(400);
      const orders = make().post('/', validate, showLock);
      app.use(idempotent(locker, { scope: 'shop' }), make.Router().use(orders));
      expect(await verdicts(site, {}, {})).to.eql(['ran 400', 'ran 400']);
    });

    it('are done with a 503 that they pass to next from a callback', async () => {
      const { app, site, locker } = newSite();
      app.post(
        '/',
        lockAction(locker),
        (_req, _res, next) => void setImmediate(next, { status: 503 }),
      );
      expect((await site.send()).status).to.equal(503);
      await site.expectAllReleased();
    });

    it('free their key at once when they pass on an error in mid-response', async () => {
      const { app, site, locker } = newSite();
      app.post('/', lockAction(locker), (_req, res, next) => {
        res.write('first');
        setImmediate(next, new Error('failed'));
      });
      await site.open();
      await site.expectAllReleased();
    });

    it('stay locked in mid-response when a timeout that came before passes on an error', async () => {
      const { app, site, locker } = newSite();
      const timer = gate<NextFunction>();
      app.use(lockAction(locker, { key: 'k' }));
      app.use((_req, _res, next) => (timer.open(next), next()));
      app.use((_req, res) => void res.write('first'));
      const client = await site.open();
      (await timer.opened)(new Error('timed out'));
      await client.closed;
      expect(await site.isHeld()).to.be.true;
    });

    it('free their key after they have destroyed a request that was read', async () => {
      const { app, site, locker } = newSite({ watchdogTimeout: 30 });
      const destroyed = gate();
      app.post(
        '/',
        make.json(),
        lockAction(locker),
        (req) => void setImmediate(() => destroyed.open(void req.destroy())),
      );
      const client = await site.open(
        rawRequest('/', 'POST', 'Content-Type: application/json', 'Content-Length: 2'),
        '{}',
      );
      await destroyed.opened;
      client.leave();
      await site.expectAllReleased();
    });

    it('still run a step that follows a refusal later', async () => {
      const { app, site, locker } = newSite();
      const [passOn, audit] = [gate<NextFunction>(), gate()];
      app.post(
        '/',
        lockAction(locker),
        (_req, res, next) => (res.sendStatus(402), passOn.open(next)),
        () => audit.open(),
      );
      await site.send();
      await site.expectAllReleased();
      (await passOn.opened)();
      await audit.opened;
    });

    const handlersWithNext: Record<string, (app: Express, once: never, handler: never) => unknown> =
      {
        'before one for all methods': (app, once, handler) =>
          app.route('/o').post(once, handler).all(showLock),
        'in app.use, before a page for 404': (app, once, handler) =>
          app.use('/o', once, handler).all(EVERY_PATH, showLock),
        'in app.use, before another route': (app, once, handler) =>
          app.use('/o', once, handler).use(make.Router().get('/health', showLock)),
      };
    for (const [place, mount] of Object.entries(handlersWithNext)) {
      it(`keep their 422 under idempotent, though they take next, ${place}`, async () => {
        const { app, site, locker } = newSite();
        mount(
          app,
          idempotent(locker, { scope: 'shop' }) as never,
          ((_req, res, _next) => res.sendStatus(422)) as never,
        );
        expect(await verdicts(site, { path: '/o' }, { path: '/o' })).to.eql([
          'ran 422',
          'replayed 422',
        ]);
      });
    }

    it("stay locked in middleware's callback after a timeout, and start no handler", async () => {
      const { app, site, locker } = newSite();
      const waiting = gate<NextFunction>();
      let runs = 0;
      const slowCallback = (_req: Request, _res: Response, next: NextFunction) =>
        waiting.open(next);
      app.post(
        '/',
        timeout('20ms'),
        lockAction(locker, { key: 'k' }),
        slowCallback,
        () => void runs++,
      );
      expect((await site.send()).status).to.equal(503);
      expect(await site.isHeld()).to.be.true;
      (await waiting.opened)();
      await site.expectAllReleased();
      await new Promise((resolve) => setImmediate(resolve));
      expect(runs).to.equal(0);
    });

    it('go on after an answer that fails, under the lock', async () => {
      const { app, site, locker } = newSite();
      const [logged, work] = [gate(), gate()];
      const answer = (_req: Request, res: Response, next: NextFunction) =>
        void setImmediate(() => (res.sendStatus(404), next()));
      app.post('/', lockAction(locker, { key: 'k' }), answer, () => (logged.open(), work.opened));
      expect((await site.send()).status).to.equal(404);
      await logged.opened;
      expect(await site.isHeld()).to.be.true;
      work.open();
      await site.expectAllReleased();
    });

    it('pass a rejection to the error handler, once', async () => {
      const { app, site, locker } = newSite();
      const errors: string[] = [];
      const fail = () => Promise.reject(new Error('failed'));
      const caught = (_req: Request, _res: Response, next: NextFunction) => {
        const result = fail();
        if (name === 'Express 4') result.catch(next);
        return result;
      };
      app.use(lockAction(locker, { key: 'k' }));
      app.post('/', fail).post('/caught', caught);
      app.use((error: Error, _req: Request, res: Response, _next: NextFunction) => {
        errors.push(error.message);
        res.sendStatus(418);
      });
      for (const path of ['/', '/caught']) expect((await site.send(path)).status).to.equal(418);
      expect(errors).to.eql(['failed', 'failed']);
    });

    it('keep their arity, name and properties', async () => {
      const { app, site, locker } = newSite();
      const handler = Object.assign(showLock.bind(null), { docs: 'pay' });
      const route = app.route('/').post(lockAction(locker), handler);
      await site.send();
      const { handle } = route.stack[1]!;
      expect([handle.length, handle.name, handle['docs']]).to.eql([2, handler.name, 'pay']);
    });

    it('stay locked in a callback whose client has left, however long it takes', async () => {
      const { app, site, locker } = newSite({ watchdogTimeout: 30 });
      const [entered, other] = [gate<Response>(), gate<Response>()];
      app.post('/', lockAction(locker, { key: 'k' }), (_req, res) => entered.open(res));
      app.post('/gone', lockAction(locker, { key: 'gone' }), async (_req, res) => other.open(res));
      const clients = [
        await site.open(),
        await site.open('POST /gone HTTP/1.1\r\nHost: a\r\n\r\n'),
      ];
      const responses = await Promise.all([entered.opened, other.opened]);
      clients[0]!.leave();
      await once(responses[0], 'close');
      clients[1]!.leave();
      // The second handler has settled without an answer, so its key shows that the period is over.
      await until(() => site.events.released.length === 1);
      expect([await site.isHeld(), await site.isHeld('gone')]).to.eql([true, false]);
      responses[0].end();
      await site.expectAllReleased(2);
    });

    it('stay locked while they write to later compression, though their client has left', async () => {
      const { app, site, locker } = newSite({ watchdogTimeout: 30 });
      const responses: Response[] = [];
      app.post('/:id', lockAction(locker, { key: '<params.id>' }), compression(), (_req, res) => {
        res.type('text').write('first');
        responses.push(res);
      });
      const leaveAt = async (path: string) => {
        const client = await site.open(rawRequest(path, 'POST', 'Accept-Encoding: gzip'));
        await until(() => client.received);
        client.leave();
        await once(responses.at(-1)!, 'close');
      };
      const job = setInterval(() => responses[0]?.write('more'), 1).unref();
      await leaveAt('/writes');
      await leaveAt('/silent');
      await site.untilFree('silent');
      const isHeld = await site.isHeld('writes');
      clearInterval(job);
      expect(isHeld).to.be.true;
    });
  });

  describe(`a route table after its routes, on ${name}`, () => {
    const newSite = useExpress(make);
    const rules = [{ method: 'POST', path: '/a/:id', key: '<params.id>' }];
    const places: Record<string, (app: Express) => unknown> = {
      'a route': (app) => app.post('/a/:other', showLock),
      'app.use': (app) => app.use('/a', showLock),
      'app.use, taking next': (app) => app.use('/a', takesNext),
      'a route for all methods, taking next': (app) => app.all('/a/:id', takesNext),
      'a route, before its last function': (app) => app.post('/a/:id', takesNext, () => {}),
      'a Router': (app) => app.use('/a', make.Router().post('/:id', showLock)),
      'a sub-application': (app) => app.use('/a', make().post('/:id', showLock)),
    };

    for (const [place, mount] of Object.entries(places)) {
      it(`locks a handler in ${place}, from the first request on`, async () => {
        const { app, site, locker } = newSite();
        mount(app);
        app.use(lockRoutes(locker, rules));
        expect((await site.send('/a/7')).body).to.eql(['RedisLock:7']);
        await site.expectAllReleased();
        await locker.lock('7');
        expect((await site.send('/a/7')).status).to.equal(429);
      });

      // A Router cannot mount an application in the way that the app does.
      if (place === 'a sub-application') continue;
      it(`locks a handler in ${place}, when both are in a Router that is mounted twice`, async () => {
        const { app, site, locker } = newSite();
        const router = make.Router();
        mount(router as never);
        router.use(lockRoutes(locker, rules));
        app.use('/v1', router).use('/v2', make.Router().use('/:shop', router));
        expect((await site.send('/v2/north/a/7')).body).to.eql(['RedisLock:7']);
        await site.expectAllReleased();
        await locker.lock('7');
        expect((await site.send('/v1/a/7')).status).to.equal(429);
      });
    }

    for (const [page, mount] of Object.entries({
      'a wildcard route': (app: Express) => app.all(EVERY_PATH, showLock),
      'a function on a path': (app: Express) => app.use('/a', showLock),
    })) {
      it(`locks a route that takes next, though ${page} follows the table`, async () => {
        const { app, site, locker } = newSite();
        mount(app.post('/a/:id', takesNext).use(lockRoutes(locker, rules)));
        expect((await site.send('/a/7')).body).to.eql(['RedisLock:7']);
      });
    }

    it('stays relative to its mount, and leaves the handler its own parameters', async () => {
      const { app, site, locker } = newSite();
      app.post('/api/a/:other', (req, res) => void res.json([req.params, res.locals.lock?.keys]));
      app.post('/a/:id', showLock);
      app.use('/api', lockRoutes(locker, rules));
      expect((await site.send('/api/a/7')).body).to.eql([{ other: '7' }, ['RedisLock:7']]);
      expect((await site.send('/a/7')).body).to.equal('unlocked');
    });

    const signIn = (req, _res, next) => (Object.assign(req, { user: { id: 'ann' } }), next());
    const authentications: Record<string, (app: Express) => unknown> = {
      'a route for all methods': (app) => app.all('/a/:id', signIn),
      'a route of its own': (app) => app.post('/a/:id', signIn),
      'mounted on a path': (app) => app.use('/a', signIn),
      'in a Router': (app) => app.use(make.Router().use(signIn)),
      'wrapped, with rest parameters': (app) => app.use((...args) => signIn(...args)),
      // OpenTelemetry's wrappers are like this.
      'wrapped, with two parameters': (app) =>
        app.use((req, res, ...rest) => signIn(req, res, ...rest)),
    };
    for (const [how, mount] of Object.entries(authentications)) {
      it(`is not mistaken for one that comes after authentication that is ${how}`, async () => {
        const { app, site, locker } = newSite();
        mount(app);
        app.use(lockRoutes(locker, [{ path: '/a/:id', key: '<user.id>' }]));
        app.post('/a/:id', showLock);
        expect((await site.send('/a/7')).body).to.eql(['RedisLock:ann']);
        await site.expectAllReleased(1);
      });

      it(`waits for authentication that is ${how}, after a rewrite of the URL`, async () => {
        const { app, site, locker } = newSite();
        app.use((req, _res, next) => ((req.url = '/a/7'), next()));
        mount(app);
        app.use(lockRoutes(locker, [{ path: '/a/:id', key: '<user.id>' }]));
        app.post('/a/:id', showLock);
        expect((await site.send('/old')).body).to.eql(['RedisLock:ann']);
        await site.expectAllReleased(1);
      });

      it(`waits for authentication that is ${how}, in a Router that has no handler`, async () => {
        const { app, site, locker } = newSite();
        const guards = make.Router();
        mount(guards as never);
        guards.use(lockRoutes(locker, [{ path: '/a/:id', key: '<user.id>' }]));
        app.use('/api', guards).post('/api/a/:id', showLock);
        expect((await site.send('/api/a/7')).body).to.eql(['RedisLock:ann']);
        await site.expectAllReleased(1);
      });
    }

    const rewrite = (req, _res, next) => ((req.url = '/b'), next());
    const handlersThatMayBePages: Record<string, (app: Express) => unknown> = {
      'a wildcard route': (app) => app.all(EVERY_PATH, showLock),
      'a function on a path': (app) => app.use('/a', showLock),
      'a function at the root': (app) => app.use(showLock),
      'a route after a rewrite': (app) => app.use(rewrite).post('/b', showLock),
    };
    const provides = (req, res, next) => {
      req.body = req.user = res.locals.user = { id: 'ann' };
      next();
    };
    for (const [handler, mount] of Object.entries(handlersThatMayBePages)) {
      for (const key of ['<user.id>', '<body.id>', '<state.user.id>']) {
        it(`waits for the middleware that provides ${key}, if the handler is ${handler}`, async () => {
          for (const method of ['post', 'use'] as const) {
            const { app, site, locker } = newSite();
            const router = make.Router();
            router[method]('/a/:id', provides);
            mount(router.use(lockRoutes(locker, [{ path: '/a/:id', key }])) as never);
            app.use(router);
            expect((await site.send('/a/7')).body, method).to.eql(['RedisLock:ann']);
          }
        });
      }
    }

    it('follows a method that is overridden after it', async () => {
      const { app, site, locker } = newSite();
      app.use(lockRoutes(locker, [{ method: 'DELETE', path: '/a', key: 'k' }]));
      app.use((req, _res, next) => ((req.method = 'DELETE'), next()));
      app.delete('/a', showLock);
      expect((await site.send('/a')).body).to.eql(['RedisLock:k']);
    });
  });
}
