import { request, type Agent, type IncomingHttpHeaders } from 'node:http';
import { expect } from 'chai';
import type { Redis } from 'ioredis';
import type { LockerOptions } from '../../src/index.js';
import { scopedKey } from '../../src/keys/names.js';
import type { Handler } from '../http/support/frameworks.js';
import { onEachFramework, rawRequest, type Site, type Suite } from '../http/support/site.js';
import { describeWithRedis, RedisServer } from '../support/redis-server.js';
import { until } from '../support/wait.js';

/** A request with the key 'k' and no body, for `site.open`. */
export const RAW_POST = rawRequest('/', 'POST', 'Idempotency-Key: k', 'Content-Length: 0');
const NOT_REPLAYED = ['date', 'set-cookie', 'connection', 'keep-alive', 'idempotent-replayed'];
const FRAMING = ['content-length', 'transfer-encoding'];

export interface Attempt {
  /** Null sends no Idempotency-Key. The default is 'k'. */
  key?: string | string[] | null;
  method?: string;
  path?: string;
  headers?: Record<string, string>;
  /** Text and bytes go as they are, and anything else as JSON. */
  body?: unknown;
  agent?: Agent;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  /** As they came over the wire: nothing is decompressed. */
  bytes: Buffer;
  text: string;
  replayed: boolean;
}

/** Resolves in the very turn in which the last byte arrives. */
export async function post(to: Site | number, attempt: Attempt = {}) {
  const { key = 'k', method = 'POST', path = '/', body, agent = false } = attempt;
  const isJson = body !== undefined && typeof body !== 'string' && !Buffer.isBuffer(body);
  const headers = {
    ...(key !== null && { 'Idempotency-Key': key }),
    ...(isJson && { 'content-type': 'application/json' }),
    ...attempt.headers,
  };
  const port = typeof to === 'number' ? to : await to.port();
  return new Promise<Answer>((resolve, reject) => {
    request({ host: '127.0.0.1', port, method, path, headers, agent }, (res) => {
      const chunks: Buffer[] = [];
      res.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
      res.on('end', () => {
        const { statusCode, headers } = res;
        const bytes = Buffer.concat(chunks);
        const replayed = headers['idempotent-replayed'] === 'true';
        resolve({ status: statusCode!, headers, bytes, text: bytes.toString(), replayed });
      });
    })
      .on('error', reject)
      .end(isJson ? JSON.stringify(body) : body);
  });
}

/** 'ran 201', 'replayed 201', or a refusal such as '409 LOCK_BUSY'. */
export function verdict({ status, text, replayed }: Answer) {
  if (replayed) return `replayed ${status}`;
  const code = /"code":"((?:LOCK|IDEMPOTENCY)_\w+)"/.exec(text)?.[1];
  return code ? `${status} ${code}` : `ran ${status}`;
}

/** Sends the attempts one after another. */
export async function verdicts(site: Site, ...attempts: Attempt[]) {
  const all = [];
  for (const attempt of attempts) all.push(verdict(await post(site, attempt)));
  return all;
}

export function expectReplayOf(first: Answer, retry: Answer) {
  const lasting = ({ status, headers, bytes }: Answer) => ({
    status,
    body: bytes.toString('latin1'),
    headers: Object.fromEntries(
      Object.entries(headers).filter(([name]) => ![...NOT_REPLAYED, ...FRAMING].includes(name)),
    ),
  });
  expect(lasting(retry)).to.eql(lasting(first));
  expect([first.replayed, retry.replayed]).to.eql([false, true]);
}

/** `idempotent`, in the scope 'shop' and with no wait, unless told otherwise. */
export function idempotent(site: Site, options: object = {}, handler?: Handler) {
  const { adapter, bare } = site.framework;
  return adapter.idempotent(
    site.locker,
    { scope: 'shop', timeOut: 0, ...options },
    handler && bare(handler),
  );
}

/** A handler whose every run gives another body. Its status is 201, or that of `?status=`. */
export function createOrder(site: Site): Handler {
  return (call) => call.reply({ id: site.ran.push(call) }, Number(call.query.status ?? 201));
}

/** Serves `createOrder`, or `handler`, at '/' behind a JSON parser and `idempotent`. */
export function serveOrders(site: Site, options: object = {}, handler = createOrder(site)) {
  const { json, handle } = site.framework;
  site.serve(json(), idempotent(site, options), handle(handler));
  return site;
}

export function inspectKey(site: Site, key = 'k', scope = 'shop') {
  return site.locker.inspect(scopedKey(scope, key), { namespace: 'Idempotency' });
}

export function untilRecorded(site: Site) {
  return until(async () => (await inspectKey(site))?.record, 5000);
}

/** For what the guard decides by itself, which no adapter can change. */
export function onExpress(title: string, suite: Suite) {
  onEachFramework(title, suite, 'express');
}

type StoreSuite = (store: () => LockerOptions) => void;

/** Describes `suite` on the memory store and on an empty Redis. */
export function onEachStore(title: string, suite: StoreSuite) {
  describe(`${title}, in memory`, () => suite(() => ({ store: 'memory' })));
  onRedis(title, suite);
}

function onRedis(title: string, suite: StoreSuite) {
  describeWithRedis(`${title}, on Redis`, () => {
    let server: RedisServer;
    let redis: Redis;
    before(async () => (redis = (server = await RedisServer.start()).client()));
    beforeEach(() => redis.flushall());
    after(() => server.stop());
    suite(() => ({ redis }));
  });
}

/** Every framework in memory, and Express and Koa on Redis too: no adapter knows the store. */
export function onEachStoreAndFramework(title: string, suite: Suite) {
  onEachFramework(`${title}, in memory`, suite);
  onRedis(title, (store) => {
    const withRedis: Suite = (newSite, framework) =>
      suite((options) => newSite({ ...store(), ...options }), framework);
    for (const family of ['express', 'koa']) onEachFramework('over HTTP', withRedis, family);
  });
}

/** The warnings of reqlock that `work` causes. They are kept off the terminal. */
export async function warningsOf(work: () => unknown) {
  const warnings: string[] = [];
  const { emitWarning } = process;
  process.emitWarning = (warning: string | Error) => void warnings.push(String(warning));
  try {
    await work();
  } finally {
    process.emitWarning = emitWarning;
  }
  return warnings;
}
