import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';

const running = new Set<ChildProcess>();
// A frozen instance would not notice that its parent has gone.
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

export interface InstanceSettings {
  databaseUrl: string;
  redisUrl: string;
  withoutCommitOnce?: boolean;
  idleTimeoutMs?: number;
  expireTime?: number;
}

export type Instance = Awaited<ReturnType<typeof startInstance>>;

export async function startInstance(settings: InstanceSettings) {
  const file = new URL('instance.js', import.meta.url);
  const child = fork(file, [JSON.stringify(settings)], { execArgv: [] });
  running.add(child);
  const exited = once(child, 'exit').then(() => running.delete(child));
  const failed = exited.then(() => Promise.reject(new Error('The instance did not start.')));
  const [port] = await Promise.race([once(child, 'message'), failed]);
  return {
    /** The status is 0 if the connection broke. */
    async post(key: string, headers = {}) {
      try {
        const init = { method: 'POST', headers: { 'idempotency-key': key, ...headers } };
        const response = await fetch(`http://127.0.0.1:${port}/`, init);
        return { status: response.status, body: await response.text() };
      } catch {
        return { status: 0, body: '' };
      }
    },
    thaw: () => child.kill('SIGCONT'),
    kill: () => (child.kill('SIGKILL'), exited),
  };
}

/** Retries as a client would, and resolves with the row in the 201. */
export async function retryUntilCreated(pick: () => Instance, key: string) {
  const deadline = performance.now() + 60_000;
  for (;;) {
    const { status, body } = await pick().post(key);
    if (status === 201) return JSON.parse(body);
    const mayRetry = status === 0 || status === 409 || status >= 500;
    if (!mayRetry || performance.now() > deadline) throw new Error(`${key}: ${status} ${body}`);
    await pause(20);
  }
}
