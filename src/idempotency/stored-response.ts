// A response as the `data` of a record. This is a stored format: see docs/redis.md.
import { isUtf8 } from 'node:buffer';
import type { Replay } from '../http/admission.js';
import { noHeaders } from '../http/capture.js';
import type { HeaderChanges } from '../http/exchange.js';
import type { WorkRecord } from '../stores/store.js';
import { hasFixedEncoding, inAcceptedEncoding } from './content-encoding.js';

/** One line of JSON. The body follows after a line feed, unless it was not kept. */
interface Head {
  readonly status: number;
  readonly headers?: HeaderChanges;
  readonly body?: 'utf8' | 'base64';
  /** The first request got the Content-Encoding without accepting it, so every retry gets it too. */
  readonly fixedEncoding?: true | undefined;
}

/** A cookie may be a session of its own, and the others describe one transmission only. */
const NOT_STORED = new Set([
  ...['set-cookie', 'date', 'connection', 'keep-alive'],
  ...['content-length', 'transfer-encoding', 'trailer', 'upgrade'],
]);

type Stored = Omit<WorkRecord, 'retentionMs'>;

/** `acceptEncoding` is the header of the request that got this response. */
export function toRecord({ status, headers, body }: Replay, acceptEncoding?: string): Stored {
  const kept = noHeaders();
  for (const name in headers) if (!NOT_STORED.has(name)) kept[name] = headers[name]!;
  const head: Head = {
    status,
    headers: kept,
    body: isUtf8(body) ? 'utf8' : 'base64',
    fixedEncoding: hasFixedEncoding(headers, acceptEncoding) || undefined,
  };
  const data = `${JSON.stringify(head)}\n${body.toString(head.body)}`;
  return { status, size: body.length, data, marker: toMarker(status).data };
}

/** A record that only says that the work is done. */
export function toMarker(status: number): Stored {
  const marker = JSON.stringify({ status });
  return { status, size: -1, data: marker, marker };
}

/** Undefined for a marker, or a body that the retry cannot take. `acceptEncoding` is its header. */
export async function toReplay(data: string, acceptEncoding?: string): Promise<Replay | undefined> {
  const end = data.indexOf('\n');
  if (end === -1) return undefined;
  const head = JSON.parse(data.slice(0, end)) as Head;
  const headers = { ...head.headers, 'idempotent-replayed': 'true' };
  const body = Buffer.from(data.slice(end + 1), head.body);
  const replay = { status: head.status, headers, body };
  return head.fixedEncoding ? replay : await inAcceptedEncoding(replay, acceptEncoding);
}
