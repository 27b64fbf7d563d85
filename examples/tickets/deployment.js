// The processes of the example: a Redis, and instances of the box office behind a load balancer.
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Resolves with the URL of a redis-server that ends with this process. */
export async function startRedis() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');

  const flags = ['--port', port, '--bind', '127.0.0.1', '--save', ''];
  const server = spawn('redis-server', flags, { stdio: ['ignore', 'pipe', 'inherit'] });
  process.on('exit', () => server.kill()).on('SIGTERM', () => process.exit(143));
  await new Promise((resolve, reject) => {
    server.stdout.on('data', (text) => /Ready to accept/.test(text) && resolve());
    server.on('error', () => reject(new Error('Install redis-server, or set REDIS_URL.')));
    server.on('exit', () => reject(new Error('redis-server did not start.')));
  });
  server.unref();
  server.stdout.unref();
  return `redis://127.0.0.1:${port}`;
}

export class Deployment {
  #instances = [];
  #turn = 0;
  #env;

  constructor(env) {
    this.#env = { ...process.env, ...env };
  }

  async start(name) {
    const child = fork(new URL('box-office.js', import.meta.url), { env: this.#env });
    const exited = once(child, 'exit');
    const failed = exited.then(() => Promise.reject(new Error(`${name} did not start.`)));
    const [url] = await Promise.race([once(child, 'message'), failed]);
    this.#instances.push({ name, url, stop: () => (child.disconnect(), exited) });
  }

  has(name) {
    return this.#instances.some((instance) => instance.name === name);
  }

  /** Takes the oldest instance out of the load balancer, and resolves once it has exited. */
  async stopOldest() {
    await this.#instances.shift().stop();
  }

  async stopAll() {
    await Promise.all(this.#instances.splice(0).map(({ stop }) => stop()));
  }

  /** Sends a request to the next instance in turn. */
  async post(path, body) {
    const instance = this.#instances[this.#turn++ % this.#instances.length];
    const headers = { 'content-type': 'application/json' };
    try {
      const request = { method: 'POST', headers, body: JSON.stringify(body) };
      const response = await fetch(instance.url + path, request);
      return { status: response.status, instance: instance.name, ...(await response.json()) };
    } catch (error) {
      // An instance that is stopping closes the connections on which it has not read a request.
      if (this.#instances.includes(instance)) throw error;
      return this.post(path, body);
    }
  }
}
