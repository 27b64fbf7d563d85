import { once } from 'node:events';
import { Agent } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { createLocker } from '../../src/index.js';
import { post } from '../chaos/post.js';
import { gate } from '../support/wait.js';
import { AXES, PLAIN_CELL, type Cell } from './axes.js';
import { isPossible } from './gaps.js';
import { servePlainApp } from './plain-app.js';
import { PATH } from './stacks/stack.js';
import { Work } from './work.js';

const { value, text } = new Work({ ...PLAIN_CELL, body: 'large' });

describe('a process whose event loop is busy', () => {
  const closers: (() => unknown)[] = [];
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
  });

  /** Resolves with the retry, once the first client has left its handler. */
  async function leaveHandler(stack: Cell['stack'], mayAnswer: Promise<void>) {
    const locker = createLocker({ store: 'memory' });
    closers.push(() => locker.close({ drainMs: 0, force: true }));
    const entered = gate();
    const { server, port } = await servePlainApp(
      stack,
      {
        locker,
        guards: [{ name: 'idempotent', options: { scope: 'shop', timeOut: 15_000 } }],
        handle: async (out) => (entered.open(), await mayAnswer, out.json(value)),
        onClose: (close) => closers.push(close),
      },
      'compression',
    );
    function send(encoding: string, signal?: AbortSignal) {
      const headers = {
        'content-type': 'application/json',
        'idempotency-key': 'k',
        'accept-encoding': encoding,
      };
      return post({ port, path: PATH, agent: new Agent(), headers, body: '{}', signal });
    }
    const client = new AbortController();
    const connected = once(server, 'connection');
    send('gzip', client.signal).catch(() => {});
    const [[socket]] = await Promise.all([connected, entered.opened]);
    client.abort();
    await once(socket, 'close');
    return () => send('identity');
  }

  // The stacks share one test, because they can share its stalls.
  it('finishes compressing the response of a client that left, for the retry', async () => {
    const stacks = AXES.stack.filter((stack) => isPossible({ stack, after: 'compression' }));
    const mayAnswer = gate();
    const retries = await Promise.all(stacks.map((stack) => leaveHandler(stack, mayAnswer.opened)));
    mayAnswer.open();
    for (let turn = 0; turn < 6; turn++) {
      await nextTurn();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
    }
    const answers = await Promise.all(retries.map((retry) => retry()));
    expect(answers.map(({ status, body }, i) => [stacks[i], status, body === text])).to.eql(
      stacks.map((stack) => [stack, 201, true]),
    );
  });
});
