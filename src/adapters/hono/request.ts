// What the adapter reads from Hono's request.
import type { Context, HonoRequest } from 'hono';
import { keyError } from '../../errors.js';
import { segmentsOf, type RoutedPath } from '../../http/routes/routed-path.js';
import type { WebCall } from '../../http/web/web-exchange.js';
import { isForm, isJson } from '../../keys/body.js';
import type { Sources } from '../../keys/placeholder.js';

type Fields = Record<string, string | string[]>;
type Readable = Pick<HonoRequest, 'text' | 'formData' | 'arrayBuffer'>;

/** A function, so that a malformed body is an error only where a key needs it. */
const bodies = new WeakMap<Context, () => unknown>();

export const sources: Sources<[Context]> = {
  params: ([c]) => c.req.param(),
  query: ([c]) => toFields(Object.entries(c.req.queries())),
  body: ([c]) => bodies.get(c)?.(),
  headers: ([c]) => c.req.header(),
  user: ([c]): unknown => c.get('user'),
  state: ([c]) => c.var,
};

/** Makes the source `body` ready. The handler can still read the body, from `c.req.raw` too. */
export async function readBody(c: Context): Promise<void> {
  const { req } = c;
  const headers = { 'content-type': req.header('content-type') ?? '' };
  if (bodies.has(c) || req.method === 'GET' || req.method === 'HEAD') return;
  const parse = isJson(headers) ? parseJson : isForm(headers) ? parseForm : undefined;
  // Another type may be an upload of any size, unless earlier middleware has read it already.
  if (!parse && !req.bodyCache.text && !req.bodyCache.arrayBuffer) return;
  // Hono keeps a copy of a body that was read through `c.req`.
  const body = req.raw.bodyUsed ? req : new Response(await req.raw.clone().blob(), { headers });
  const isLost = req.raw.bodyUsed && Object.keys(req.bodyCache).length === 0;
  try {
    const value = await (parse ?? readBytes)(body);
    bodies.set(c, () => value);
  } catch {
    bodies.set(c, () => {
      if (isLost) throw keyError('earlier middleware has used up c.req.raw. Let it read c.req');
      throw keyError(`the body is not ${parse === parseJson ? 'valid JSON' : 'a valid form'}`);
    });
  }
}

/** No bytes give {}, as in the parsers of Express and Koa. */
async function parseJson(body: Readable): Promise<unknown> {
  const text = await body.text();
  return text === '' ? {} : JSON.parse(text);
}

async function readBytes(body: Readable): Promise<Buffer | undefined> {
  const bytes = await body.arrayBuffer();
  return bytes.byteLength === 0 ? undefined : Buffer.from(bytes);
}

/** Leaves files out, as the parsers of other frameworks do. */
async function parseForm(body: Readable): Promise<Fields> {
  const lists = new Map<string, string[]>();
  for (const [name, value] of await body.formData()) {
    if (typeof value !== 'string') continue;
    if (!lists.has(name)) lists.set(name, []);
    lists.get(name)!.push(value);
  }
  return toFields([...lists]);
}

/** A repeated name gives a list, which is no key: a handler might read either of its values. */
function toFields(lists: [string, string[]][]): Fields {
  return Object.fromEntries(lists.map(([name, all]) => [name, all.length === 1 ? all[0]! : all]));
}

/** The bindings of @hono/node-server. It has no response for a WebSocket's handshake. */
export function nodeOf(c: Context): WebCall['node'] {
  const { incoming, outgoing } = (c.env ?? {}) as Partial<NonNullable<WebCall['node']>>;
  // A handler may pass its bindings on to another request, as in `app.request(path, init, c.env)`.
  const isOwn = incoming?.method === c.req.method && isSamePath(incoming.url!, c.req.url);
  return isOwn && outgoing ? { incoming, outgoing } : undefined;
}

/** The server may have normalised the path that was sent, and `app.mount` drops its prefix. */
function isSamePath(sent: string, url: string): boolean {
  if (url.endsWith(sent)) return true;
  const { pathname } = new URL(sent.startsWith('/') ? `http://host${sent}` : sent);
  return pathname.endsWith(new URL(url).pathname);
}

export function routedPath({ req }: Context): RoutedPath {
  const path = req.path.replaceAll(/(?:%[\da-f]{2})+|%/gi, escapeIfMalformed);
  return { path, mount: patternSegments(req.routePath), hasEmptyWildcard: hasEmptyWildcard(req) };
}

/** A function that takes `next` may be a handler too, unless a route without a wildcard follows. */
function hasEmptyWildcard(req: Context['req']): boolean {
  const depth = segmentsOf(req.path).length;
  const routes = req.matchedRoutes.slice(req.routeIndex + 1);
  const lastExact = routes.findLastIndex(({ path }) => !path.endsWith('*'));
  return routes.some(
    ({ path, handler }, index) =>
      (handler.length < 2 || index > lastExact) &&
      path.endsWith('/*') &&
      patternSegments(path).length === depth,
  );
}

/** Without a final `*`, and without the regular expressions of parameters. */
function patternSegments(pattern: string): string[] {
  return segmentsOf(pattern.replaceAll(/\{.*?\}(?=[/?]|$)|\/\*$/g, ''));
}

/** Hono leaves such an escape in a parameter as text, and still decodes the others. */
function escapeIfMalformed(escapes: string): string {
  try {
    decodeURIComponent(escapes);
    return escapes;
  } catch {
    return escapes.replaceAll('%', '%25');
  }
}

/** Lets `c.req.param` give a rule's parameters too. Returns a function that undoes it. */
export function addParams({ req }: Context, added: Fields): () => void {
  const params: Fields = { ...req.param(), ...added };
  const value = (name?: string): unknown => (name ? params[name] : params);
  Object.defineProperty(req, 'param', { configurable: true, value });
  return () => void Reflect.deleteProperty(req, 'param');
}
