// The HTTP side of one application process. http-clients.ts sends its requests.
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Call } from '../http/support/framework.js';
import { FRAMEWORKS } from './frameworks.js';
import { digestOf, now, type Run } from './history.js';
import type { Holder } from './holder.js';
import { pathOf, ROUTES, type Errand } from './http-workload.js';
import { SCOPE } from './once-workload.js';
import { leaseOf, optionsOf } from './workload.js';

const errandOf = (headers: Call['req']['headers']) =>
  JSON.parse(headers['x-errand'] as string) as Errand;

export class HttpServer {
  readonly runs: Run[] = [];
  port = 0;

  constructor(
    readonly holder: Holder,
    /** Imitates the usual mistake of an adapter. */
    readonly releasesAtClose: boolean,
  ) {}

  async listen(name: keyof typeof FRAMEWORKS) {
    const { adapter, bare, createApp } = await FRAMEWORKS[name]();
    const { locker } = this.holder;
    const app = createApp();
    const key = ({ headers }: Call['req']) => errandOf(headers).order.keys;
    for (const route of ROUTES) {
      const { timeOut, expireTime } = optionsOf(route);
      const guard =
        route.use === 'once'
          ? adapter.idempotent(locker, {
              scope: SCOPE,
              namespace: '',
              fingerprint: key,
              timeOut,
              expireTime,
            })
          : adapter.lockAction(locker, { key, ...optionsOf(route) });
      app.route(
        'post',
        pathOf(route),
        guard,
        bare((call) => this.#handle(call)),
      );
    }
    const server = createServer(await app.listener()).listen(0, '127.0.0.1');
    // After a pause of the process, a timeout would close a connection that is in use.
    server.keepAliveTimeout = 0;
    await once(server, 'listening');
    this.port = (server.address() as AddressInfo).port;
  }

  async #handle({ req, res, lock, reply }: Call) {
    const { holder } = this;
    const { order, askedAt, answersFirst } = errandOf(req.headers);
    if (this.releasesAtClose) res.once('close', () => void lock.unlock());
    if (order.use !== 'once') {
      if (answersFirst) reply();
      await holder.work(lock, order, askedAt, 'http');
      if (!answersFirst) reply();
    } else {
      const body = {
        id: `${holder.client}:${randomUUID()}`,
        text: randomBytes(200).toString('latin1'),
      };
      const [key, digest] = [lock.keys[0]!, digestOf([201, body.id, body])];
      // It counts from its start, however it ends.
      this.runs.push({
        key,
        id: body.id,
        digest,
        askedAt,
        from: now(),
        leaseMs: leaseOf(order),
        ending: 'final',
        endedAt: now(),
      });
      await holder.workOnce(lock, order, askedAt, 'http');
      res.setHeader('location', body.id);
      reply(body, 201);
    }
    if (!answersFirst && req.socket.destroyed) holder.tally.add('http handler outlived its client');
  }
}
