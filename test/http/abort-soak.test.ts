import { Readable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import fc from 'fast-check';
import { until } from '../support/wait.js';
import type { Call, Handler } from './support/frameworks.js';
import { onEachFramework, rawRequest } from './support/site.js';

const KEYS = ['a', 'b', 'c', 'd'];
const CLIENTS = 12;
const endings: Record<string, Handler> = {
  body: ({ reply }) => reply(),
  stream: ({ stream }) => void stream(Readable.from(['a', 'b'])),
  chunks: ({ raw }) => void (raw().write('a'), raw().end('b')),
  rejection: () => Promise.reject(new Error('from the handler')),
};
const script = fc.record({
  route: fc.constantFrom('plain', 'wrapped', 'waiting', 'nested'),
  key: fc.constantFrom(...KEYS),
  ending: fc.constantFrom(...Object.keys(endings)),
  workMs: fc.nat(3),
  leaves: fc.constantFrom('never', 'never', 'never', 'on arrival', 'soon', 'in the handler'),
});

onEachFramework('clients that leave at random', (newSite, { handle }) => {
  it('never make handlers overlap, and leave no lock', async () => {
    const site = newSite();
    const scripts = fc.sample(script, { seed: 7, numRuns: 240, unbiased: true });
    const clients: { leave(): void }[] = [];
    const working = new Set<string>();
    const tally = { ran: 0, outlivedClient: 0, overlaps: 0, unlocked: 0 };
    const scriptOf = ({ query }: Call) => scripts[Number(query.n)]!;

    const arrive = handle((call) => {
      const { leave } = clients[Number(call.query.n)]!;
      if (scriptOf(call).leaves === 'on arrival') leave();
      if (scriptOf(call).leaves === 'soon') setTimeout(leave, 1);
      return call.next();
    });
    const work: Handler = async (call) => {
      const { key, workMs, ending, leaves } = scriptOf(call);
      tally.ran++;
      if (working.has(key)) tally.overlaps++;
      working.add(key);
      if (leaves === 'in the handler') clients[Number(call.query.n)]!.leave();
      await pause(workMs);
      if (call.req.socket.destroyed) tally.outlivedClient++;
      if (!(await site.isHeld(key))) tally.unlocked++;
      working.delete(key);
      return endings[ending]!(call);
    };
    const key = '<query.key>';
    const waiting = { key, timeOut: 60_000 };
    site.app.use(arrive);
    site.app.route('post', '/plain', site.lock({ key }), handle(work));
    site.app.route('post', '/wrapped', site.lock(waiting, work));
    site.app.route('post', '/waiting', site.lock(waiting), handle(work));
    const outer = site.lock({ key: 'outer:<query.key>', timeOut: 60_000 });
    site.app.route('post', '/nested', outer, site.lock(waiting), handle(work));

    const queue = scripts.entries();
    const runClient = async () => {
      for (const [n, { route, key }] of queue) {
        const client = await site.open(
          rawRequest(`/${route}?n=${n}&key=${key}`, 'POST', 'Connection: close'),
        );
        clients[n] = client;
        await client.closed;
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, runClient));

    await site.untilWaiting(0);
    await until(() => site.events.released.length === site.events.acquired.length);
    await site.expectAllReleased(site.events.acquired.length);
    for (const key of KEYS) expect(await site.isHeld(key)).to.be.false;
    expect(tally).to.include({ overlaps: 0, unlocked: 0 });
    expect(tally.ran).to.be.above(100);
    expect(tally.outlivedClient).to.be.above(5);
  });
});
