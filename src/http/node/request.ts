// What Node's request really says, over HTTP/1 and HTTP/2.
import type { IncomingMessage } from 'node:http';
import type { Http2ServerRequest } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Exchange } from '../exchange.js';

const POLL_MS = 5;

/** `req.destroyed` does not tell this: it is true after any parsed body. */
export function hasClientLeft(req: IncomingMessage): boolean {
  const { socket } = req;
  // The socket of an HTTP/2 request stands for its stream, which for HEAD is never writable.
  return socket.destroyed || (req.httpVersionMajor < 2 ? socket.writable === false : req.aborted);
}

/** Whether the application has destroyed the socket. A client ends it, or makes a system call fail. */
export function wasClosedByServer({ socket, httpVersionMajor }: IncomingMessage): boolean {
  if (httpVersionMajor > 1 || !socket.destroyed) return false;
  return !socket.readableEnded && !('syscall' in Object(socket.errored));
}

/** Node sets this only if it has given the socket to the server's 'upgrade' listener. */
export function isUpgraded(req: IncomingMessage & { upgrade?: boolean }): boolean {
  return req.upgrade === true;
}

export function bodyProgress(req: IncomingMessage, isSent: boolean): Exchange['requestBody'] {
  if (!hasBody(req)) return 'none';
  if (req.readableEnded) return 'read';
  // After the response, Node keeps a complete body readable, and drains one that has no listener.
  if (isSent && !req.destroyed) {
    if (req.complete) return 'read';
    if (req.listenerCount('data') + req.listenerCount('readable') === 0) return 'unread';
  }
  // On Node 24, a request that has been cut off no longer starts to flow for a new reader.
  const hasReader = req.readableFlowing !== null || req.listenerCount('data') > 0;
  return hasReader || req.readableDidRead ? 'reading' : 'unread';
}

/**
 * Waits until it is known whether a body without a length is empty. It polls, because any listener
 * would start the stream, and a parser or a handler that comes later could then miss its end.
 */
export async function untilBodyShows(req: IncomingMessage): Promise<void> {
  while (hasBody(req) && !req.headers['content-length'] && !hasBytes(req) && !hasClientLeft(req)) {
    await sleep(POLL_MS);
  }
}

function hasBody(req: IncomingMessage): boolean {
  const { 'content-length': length, 'transfer-encoding': chunked } = req.headers;
  if (length !== undefined && !chunked) return Number(length) > 0;
  const stream = streamOf(req);
  if (stream ? stream.endAfterHeaders : !chunked) return false;
  const hasArrived = req.readableEnded || (stream ? !!stream.state.remoteClose : req.complete);
  return !hasArrived || hasBytes(req);
}

function hasBytes(req: IncomingMessage): boolean {
  return req.readableDidRead || req.readableLength > 0 || !!streamOf(req)?.readableLength;
}

function streamOf(req: IncomingMessage): Http2ServerRequest['stream'] | undefined {
  return req.httpVersionMajor < 2 ? undefined : (req as unknown as Http2ServerRequest).stream;
}
