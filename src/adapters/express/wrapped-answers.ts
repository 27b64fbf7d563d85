// Earlier code may have wrapped a method such as `res.json`, to set a header for one request there.
import type { Response } from 'express';
import type { NodeCapture } from '../../http/node/capture.js';
import { setMethod } from '../../support/methods.js';

const OF_FILE = ['accept-ranges', 'cache-control', 'content-range', 'last-modified'];

/** The methods that answer, and the headers that Express sets in each, beside those of the body. */
const ANSWERS = Object.entries({
  json: [],
  jsonp: ['x-content-type-options'],
  send: [],
  sendStatus: [],
  sendFile: OF_FILE,
  download: [...OF_FILE, 'content-disposition'],
  redirect: ['location', 'vary'],
  render: [],
});

/** Keeps the headers that such a wrapper sets out of `capture`. */
export function watchWrappedAnswers(response: Response, capture: NodeCapture): void {
  const res = response as unknown as Record<string, (...args: unknown[]) => unknown>;
  const original = expressPrototypeOf(res);
  let isHandedOver = false;
  for (const [name, setByExpress] of ANSWERS) {
    if (res[name] === original[name]) continue;
    const own = Object.hasOwn(res, name) ? res[name] : undefined;
    setMethod(res, name, (...args) => {
      if (!isHandedOver) capture.handOver(undefined, setByExpress);
      isHandedOver = true;
      // A sub-application gives the response another prototype.
      return (own ?? (Object.getPrototypeOf(res) as typeof res)[name]!).apply(res, args);
    });
  }
}

/** `app.response`, where an application overrides these methods, lies above it. */
function expressPrototypeOf(object: object): Record<string, unknown> {
  const next = Object.getPrototypeOf(object) as object;
  return 'json' in next ? expressPrototypeOf(next) : (object as Record<string, unknown>);
}
