import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { PLAIN_CELL, type Cell } from './axes.js';
import { STACKS } from './stacks/index.js';
import type { Plan } from './stacks/stack.js';
import { Work } from './work.js';

/** Serves one guarded route as middleware where the stack has that. `after` is its only neighbour. */
export async function servePlainApp(
  stack: Cell['stack'],
  parts: Pick<Plan, 'locker' | 'guards' | 'handle' | 'onClose'>,
  after: Cell['after'] = 'nothing',
) {
  const mount = /^(nest|fetch)/.test(stack) ? 'wrapper' : 'middleware';
  const cell: Cell = { ...PLAIN_CELL, stack, mount, after };
  // Only a session asks whether the key is held.
  const listener = await STACKS[stack]({
    ...parts,
    cell,
    work: new Work(cell),
    isHeld: async () => true,
  });
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  parts.onClose(() => server.close().closeAllConnections());
  return { server, port: (server.address() as AddressInfo).port };
}
