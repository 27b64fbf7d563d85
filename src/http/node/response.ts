// What Node's response really says, over HTTP/1 and HTTP/2.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const queuedOn = new WeakMap<Socket, Set<() => void>>();

export type Method = (this: ServerResponse, ...args: unknown[]) => unknown;
export type Methods = Record<'writeHead' | 'flushHeaders' | 'write' | 'end' | 'destroy', Method>;

/** Not `writableEnded`, which over HTTP/2 is also true for HEAD and once the client has left. */
export function hasEnded(res: ServerResponse): boolean {
  return res.finished;
}

export function hasNoBody(method: string | undefined, status: number): boolean {
  return method === 'HEAD' || status === 204 || status === 304;
}

/**
 * Whether this call of `destroy` is Node's own. When a connection closes, Node 24 destroys the
 * pipelined responses that are still queued, although their handlers may be at work.
 */
export function isDroppedFromQueue(res: ServerResponse, error: unknown): boolean {
  const { code } = (error ?? {}) as NodeJS.ErrnoException;
  return code === 'ECONNRESET' && !res.socket && !res.destroyed && res.req.socket.destroyed;
}

/** Reads headers in any of the three forms that `writeHead` takes. Names come in lower case. */
export function headerEntries(headers: unknown): [name: string, value: unknown][] {
  if (typeof headers !== 'object' || headers === null) return [];
  const list: unknown[] = Array.isArray(headers) ? headers : Object.entries(headers);
  const flat = Array.isArray(list[0]) ? list.flat() : list;
  const entries: [string, unknown][] = [];
  for (let i = 0; i < flat.length; i += 2)
    entries.push([String(flat[i]).toLowerCase(), flat[i + 1]]);
  return entries;
}

export function findLength(headers: unknown): unknown {
  return headerEntries(headers).find(([name]) => name === 'content-length')?.[1];
}

/**
 * Calls `listener` when the response closes, perhaps twice. If that takes listening to the socket,
 * which outlives the response, returns a function that stops it.
 */
export function onClose(
  req: IncomingMessage,
  res: ServerResponse,
  listener: () => void,
): (() => void) | undefined {
  res.on('close', listener);
  if (res.socket) return undefined;
  // A pipelined response that is still queued has no socket yet, and would hear nothing.
  const queued = listenersOf(req.socket).add(listener);
  return () => queued.delete(listener);
}

/** One listener for all of a socket's requests, or a deep pipeline would look like a leak. */
function listenersOf(socket: Socket): Set<() => void> {
  const known = queuedOn.get(socket);
  if (known) return known;
  const listeners = new Set<() => void>();
  queuedOn.set(socket, listeners);
  socket.once('close', () => listeners.forEach((listener) => listener()));
  return listeners;
}
