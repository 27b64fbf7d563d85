import { expect } from 'chai';
import type { Handler } from './support/frameworks.js';
import { onEachFramework, rawRequest } from './support/site.js';

/** Each returns what the handler could observe. */
const scenarios: Record<string, Handler> = {
  'a body': ({ reply, res }) => [reply({ a: 1 }), res.headersSent, res.writableEnded],
  'a body, then next()': ({ reply, next }) => void (reply(), next()),
  'a body, then a throw': ({ reply }) => {
    reply();
    throw Object.assign(new Error('late'), { stack: 'late' });
  },
  chunks: ({ raw, res }) => [
    raw().write('a'),
    res.headersSent,
    res.end('b') === res,
    res.writableEnded,
  ],
  'writeHead first': ({ raw, res }) => [
    raw().writeHead(201, 'Made', { A: 'b' }) === res,
    res.end('x').headersSent,
  ],
  'a declared length': ({ raw, res }) => [
    raw().setHeader('Content-Length', 2).write('6162', 'hex'),
    res.end().finished,
  ],
  callbacks: ({ raw }) =>
    new Promise((done) => raw().write('a', () => raw().end(() => done('ended')))),
  'end twice': ({ raw }) => raw().end('a').end().writableEnded,
  'an end that throws': ({ raw }) => {
    try {
      raw().end(123);
    } catch (error) {
      return [String(error), raw().end('recovered').headersSent];
    }
  },
  'an end that is wrapped and restored': ({ raw, res }) => {
    const { end } = raw();
    res.end = ((text: string) => ((res.end = end), res.end(text.toUpperCase()))) as never;
    return res.end('quiet').writableEnded;
  },
};

onEachFramework('a locked response', (newSite, { handle }) => {
  for (const [name, scenario] of Object.entries(scenarios)) {
    it(`is byte for byte the unlocked one: ${name}`, async () => {
      const outcomes = [];
      for (const locked of [false, true]) {
        const site = newSite();
        const observed: unknown[] = [];
        const observe = handle(async (call) => {
          call.res.sendDate = false;
          observed.push(await scenario(call));
        });
        // Hono treats a route without middleware differently.
        site.serve(locked ? site.lock() : handle(({ next }) => next()), observe);
        const client = await site.open(rawRequest('/', 'POST', 'Connection: close'));
        await client.closed;
        await site.expectAllReleased(Number(locked));
        expect(client.received).to.match(/^HTTP\/1.1 \d+/);
        outcomes.push([client.received, observed, site.app.errors.map(String)]);
      }
      expect(outcomes[1]).to.eql(outcomes[0]);
    });
  }
});
