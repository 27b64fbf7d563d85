import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import Negotiator from 'negotiator';
import type { Replay } from '../http/admission.js';

type Decoder = (
  body: Buffer,
  limit: { maxOutputLength: number },
  done: (error: Error | null, plain: Buffer) => void,
) => void;

/** A small record can expand to gigabytes, and many retries can ask for it at once. */
const LIMIT = { maxOutputLength: 8 * 1024 * 1024 };
const DECODERS = new Map<string, Decoder | undefined>([
  ['gzip', zlib.gunzip],
  ['deflate', zlib.inflate],
  ['br', zlib.brotliDecompress],
  // Node has this from version 22.15.
  ['zstd', (zlib as { zstdDecompress?: Decoder }).zstdDecompress],
]);

/** These are computed from the compressed bytes, so they are wrong for the plain ones. */
const OF_ENCODED_BYTES = /^(content-encoding|etag|content-md5|(content-|repr-)?digest)$/;

/** The plain bodies that responses are still using, by the hash of their compressed form. */
const plainBodies = new Map<string, WeakRef<Buffer>>();
let lastDecoding: Promise<unknown> = Promise.resolve();

/**
 * Decompresses a stored response if the retry does not accept its encoding. Undefined if the retry
 * rules that encoding out, and the plain body is too large.
 */
export async function inAcceptedEncoding(
  replay: Replay,
  acceptEncoding?: string,
): Promise<Replay | undefined> {
  const encoding = encodingOf(replay.headers);
  if (!DECODERS.get(encoding) || accepts(acceptEncoding, encoding)) return replay;
  let body: Buffer;
  try {
    body = await decodeInTurn(replay.body, encoding);
  } catch (error) {
    const isTooLarge = (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE';
    // HTTP lets a request without Accept-Encoding have any encoding. A body that is not what its
    // header says goes out as it did at first.
    return isTooLarge && acceptEncoding !== undefined ? undefined : replay;
  }
  const headers = Object.entries(replay.headers).map(
    ([name, value]) => [name, OF_ENCODED_BYTES.test(name) ? null : value] as const,
  );
  return { ...replay, headers: Object.fromEntries(headers), body };
}

/** One body is decoded at a time, and the retries of one record share one copy of it. */
function decodeInTurn(compressed: Buffer, encoding: string): Promise<Buffer> {
  const id = createHash('sha256').update(encoding).update(compressed).digest('base64');
  const decoding = lastDecoding.then(async () => {
    for (const [each, body] of plainBodies) if (!body.deref()) plainBodies.delete(each);
    const known = plainBodies.get(id)?.deref();
    if (known) return known;
    const body = await promisify(DECODERS.get(encoding)!)(compressed, LIMIT);
    plainBodies.set(id, new WeakRef(body));
    return body;
  });
  // The chain must neither fail nor keep the last body in memory.
  lastDecoding = Promise.allSettled([decoding]).then(() => {});
  return decoding;
}

/** Whether a response is encoded although its request did not ask for that. */
export function hasFixedEncoding(headers: Replay['headers'], acceptEncoding?: string): boolean {
  const encoding = encodingOf(headers);
  return DECODERS.has(encoding) && !accepts(acceptEncoding, encoding);
}

function encodingOf(headers: Replay['headers']): string {
  return String(headers['content-encoding']).toLowerCase();
}

function accepts(acceptEncoding: string | undefined, encoding: string): boolean {
  const request = { headers: { 'accept-encoding': acceptEncoding ?? '' } };
  return new Negotiator(request).encodings([encoding]).length > 0;
}
