import { isErrored } from 'node:stream';
import { streamOf } from '../../http/web/request.js';
import type { WebExchange } from '../../http/web/web-exchange.js';
import { setMethod } from '../../support/methods.js';

const READERS = ['arrayBuffer', 'blob', 'bytes', 'formData', 'json', 'text'] as const;

/** Tells `exchange` how to know that the handler has failed to read the upload. A Request does not say. */
export function watchUpload(request: Request, exchange: WebExchange): void {
  let hasFailed = false;
  for (const name of READERS) {
    const read = (request as unknown as Record<string, (() => Promise<unknown>) | undefined>)[name];
    const value = (): Promise<unknown> =>
      read!.call(request).catch((error: unknown) => {
        hasFailed ||= !(error instanceof SyntaxError);
        throw error;
      });
    if (read) Object.defineProperty(request, name, { configurable: true, writable: true, value });
  }
  setMethod(
    exchange,
    'hasReadFailed',
    () => hasFailed || (request.bodyUsed && isErrored(streamOf(request) as never)),
  );
}
