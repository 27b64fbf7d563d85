import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const queuedOn = new WeakMap<Socket, Set<() => void>>();

/** `req.destroyed` says nothing: it is true after any parsed body. */
export function hasClientLeft({ socket }: IncomingMessage): boolean {
  return socket.destroyed || socket.writable === false;
}

/** Calls `listener` when the response closes, perhaps twice. Returns a function that stops it. */
export function onClose(
  req: IncomingMessage,
  res: ServerResponse,
  listener: () => void,
): () => void {
  res.on('close', listener);
  // A pipelined response that is still queued has no socket yet, and would hear nothing.
  const queued = res.socket ? undefined : listenersOf(req.socket).add(listener);
  return () => {
    res.off('close', listener);
    queued?.delete(listener);
  };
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
