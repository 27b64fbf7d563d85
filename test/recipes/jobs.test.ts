import 'reflect-metadata';
import { Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { expect } from 'chai';
import sinon from 'sinon';
import ts from 'typescript';
import { ReqlockModule } from '../../src/adapters/nestjs/index.js';
import type { Locker, LockerOptions } from '../../src/index.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { waitedChannels } from '../support/stored.js';
import { aborted, gate, until } from '../support/wait.js';
import { blocksUnder, declared } from './page.js';
import { recipe, useApps } from './support.js';

describeWithRedis('the recipes for work on several instances', () => {
  const { newLocker, serveRecipe } = useApps();
  let server: RedisServer;
  const instance = (options: LockerOptions = {}) => newLocker({ redis: server.url, ...options });

  before(async () => (server = await RedisServer.start()));
  after(() => server.stop());

  it('sell a held seat once, on another instance', async () => {
    const sold: string[] = [];
    const sell = (keys: string[]) => sold.push(...keys);
    const [one, other] = await Promise.all(
      [instance(), instance()].map((locker) => serveRecipe(recipe('Holds'), locker, { sell })),
    );
    const { body } = await one!.client.post('/seats/A1/hold').expect(200);
    one!.app.set('env', 'test');
    await one!.client.post('/seats/A1/hold').expect(429);
    await other!.client.post('/checkout').send({ token: 'forged' }).expect(410);
    await other!.client.post('/checkout').send(body).expect(201);
    await one!.client.post('/checkout').send(body).expect(410);
    expect(sold).to.eql(['RedisLock:seat:A1']);
  });

  describe('for a leader', () => {
    type Lead = (work: (signal: AbortSignal) => unknown, shutdown: AbortSignal) => Promise<void>;
    let log: string[];
    beforeEach(() => (log = []));

    async function candidate(name: string, options?: LockerOptions) {
      const scope = { locker: instance(options), console: { error: () => log.push('error') } };
      const lead = await declared<Lead>(recipe('One leader'), 'lead', scope);
      const shutdown = new AbortController();
      const ended = lead(async (signal) => {
        log.push(`${name} leads`);
        await aborted(signal);
        log.push(`${name} stops`);
      }, shutdown.signal);
      return () => (shutdown.abort(), ended);
    }

    it('let one lead, and the next one only when it has stopped', async () => {
      const admin = server.client();
      const stopFirst = await candidate('a');
      await until(() => log.length === 1);
      const stopSecond = await candidate('b');
      await until(async () => (await waitedChannels(admin)).length);
      await stopFirst();
      await until(() => log.length === 3);
      // One that never led stops waiting too.
      await candidate('c').then((stop) => stop());
      await stopSecond();
      expect(log).to.eql(['a leads', 'a stops', 'b leads', 'b stops']);
    });

    it('stop a leader that has lost its lock, and let it stand again', async () => {
      const stop = await candidate('a', { watchdogTimeout: 3000 });
      await until(() => log.length === 1);
      await instance().forceUnlock('leader');
      await until(() => log.length >= 3);
      await stop();
      expect(log.slice(0, 3)).to.eql(['a leads', 'a stops', 'a leads']);
    });
  });

  it('run a Nest @Cron tick once, also if one clock is late', async () => {
    const hours: number[] = [];
    const replays: unknown[] = [];
    const { outputText } = ts.transpileModule(blocksUnder('docs/recipes.md', 'A cron', 'ts')[0]!, {
      compilerOptions: { target: ts.ScriptTarget.ES2022, experimentalDecorators: true },
    });
    const settle = (hour: number) => hours.push(hour);
    const code = outputText.replace('export { Settlement };', '');
    const Settlement = await declared<Type>(code, 'Settlement', { settle });
    const nine = Date.parse('2030-01-01T09:00:00Z');
    // The scheduler's timers are real, and it fires them only when the date has come.
    const clock = sinon.useFakeTimers({ toFake: ['Date'], now: nine - 50 });
    const apps: { close(): Promise<void> }[] = [];

    async function start() {
      const imports = [ReqlockModule.forRoot({ redis: server.url }), ScheduleModule.forRoot()];
      class App {}
      Module({ imports, providers: [Settlement] })(App);
      const app = await NestFactory.createApplicationContext(App, { logger: false });
      app.get<Locker>('ReqlockLocker').on('replayed', (event) => replays.push(event));
      apps.push(app);
    }

    try {
      await start();
      clock.setSystemTime(nine);
      await until(() => hours.length === 1);
      await apps.pop()!.close();
      // For this instance it is not yet nine, though the first one has finished.
      clock.setSystemTime(nine - 50);
      await start();
      clock.setSystemTime(nine);
      await until(() => replays.length === 1);
      expect(hours).to.eql([nine / 3_600_000]);
    } finally {
      await Promise.all(apps.map((app) => app.close()));
      clock.restore();
    }
  });

  it('fill a cache once for callers that miss together', async () => {
    type Cached = (key: string, load: () => Promise<string>) => Promise<string>;
    const redis = server.client();
    const caches = await Promise.all(
      [instance(), instance()].map((locker) =>
        declared<Cached>(recipe('Filling a cache'), 'cached', { locker, redis }),
      ),
    );
    const value = gate<string>();
    let loads = 0;
    const load = () => (loads++, value.opened);
    const callers = Array.from({ length: 20 }, (_, n) => caches[n % 2]!('prices', load));
    await until(async () => loads && (await waitedChannels(redis)).length);
    value.open('fresh');
    expect([await Promise.all(callers), loads]).to.eql([Array(20).fill('fresh'), 1]);
  });

  it('acknowledge a message only once its work has succeeded', async () => {
    type OnMessage = (message: unknown) => Promise<void>;
    const log: string[] = [];
    const first = gate<unknown>();
    let runs = 0;
    const onMessage = await declared<OnMessage>(recipe('A queue'), 'onMessage', {
      locker: instance(),
      sendInvoice: () => (++runs === 1 ? first.opened : 'sent'),
      queue: { acknowledge: () => log.push('done'), deliverLater: () => log.push('later') },
      console: { error: () => log.push('error') },
    });
    const deliver = () => onMessage({ id: 1, body: {} });
    const failing = deliver();
    await until(() => runs === 1);
    await deliver();
    first.open(Promise.reject(new Error('broken')));
    await failing;
    await deliver();
    await deliver();
    expect([log, runs]).to.eql([['later', 'error', 'later', 'done', 'done'], 2]);
  });
});
