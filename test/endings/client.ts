import { request as http1 } from 'node:http';
import { connect as http2 } from 'node:http2';
import type { Readable, Writable } from 'node:stream';
import type { Cell } from './axes.js';
import { PATH } from './stacks/stack.js';
import { moment, UPLOAD } from './work.js';

export interface Attempt {
  /** 1 for the request whose ending the cell describes. Neighbours copy it into their headers. */
  number: number;
  key: string;
  encoding?: 'gzip' | 'identity';
}

/** A response as it came over the wire: nothing is decompressed. */
export interface Answer {
  attempt: number;
  /** Undefined if no head came. */
  status?: number;
  headers: Record<string, string>;
  bytes: Buffer;
  isComplete: boolean;
}

const TYPES = { json: 'application/json', streamed: 'application/octet-stream' };

/** One request on a connection of its own. */
export class Client {
  readonly headCame = moment();
  /** The response is complete, or its connection has closed. */
  readonly done = moment();
  readonly #chunks: Buffer[] = [];
  readonly #answer: Omit<Answer, 'bytes'>;
  readonly #reads: boolean;
  /** Hangs up. Over HTTP/2, it cancels the stream and keeps the connection. */
  leave!: () => void;
  close!: () => void;

  constructor(port: number, cell: Cell, { number, key, encoding = 'gzip' }: Attempt) {
    const upload = cell.upload === 'none' ? '' : UPLOAD;
    const headers = {
      'x-attempt': number,
      'idempotency-key': key,
      'accept-encoding': encoding,
      ...(cell.upload !== 'none' && {
        'content-type': TYPES[cell.upload],
        'content-length': upload.length,
      }),
    };
    this.#answer = { attempt: number, headers: {}, isComplete: false };
    // A client that leaves at the first bytes makes no room for more.
    this.#reads = number !== 1 || cell.client !== 'leaves-response';
    const body =
      cell.protocol === 'http1'
        ? this.#overHttp1(port, headers)
        : this.#overHttp2(port, headers, !upload);
    // Servers cut some responses off on purpose, and 'close' follows.
    body.on('error', () => {});
    if (number === 1 && cell.client === 'leaves-upload') body.write(upload.slice(0, 100));
    else if (!body.writableEnded) body.end(upload);
  }

  get answer(): Answer {
    return { ...this.#answer, bytes: Buffer.concat(this.#chunks) };
  }

  #overHttp1(port: number, headers: object): Writable {
    const target = { host: '127.0.0.1', port, method: 'POST', path: PATH, agent: false };
    const req = http1({ ...target, headers: { ...headers, connection: 'keep-alive' } }, (res) => {
      this.#receive(res.statusCode!, res.headers, res, () => res.complete);
    });
    this.leave = this.close = () => void req.destroy();
    return req.on('close', () => this.headCame.hasCome || this.done.mark());
  }

  #overHttp2(port: number, headers: object, endStream: boolean): Writable {
    const session = http2(`http://127.0.0.1:${port}`).on('error', () => {});
    const stream = session.request({ ':method': 'POST', ':path': PATH, ...headers }, { endStream });
    stream.on('response', ({ ':status': status, ...rest }) => {
      this.#receive(status!, rest, stream, () => !stream.rstCode);
    });
    this.leave = () => void stream.destroy(new Error('The client has left.'));
    this.close = () => session.destroy();
    return stream.on('close', () => this.done.mark());
  }

  #receive(status: number, headers: object, body: Readable, isComplete: () => boolean) {
    const lines = Object.entries(headers).map(([name, value]) => [name, String(value)]);
    Object.assign(this.#answer, { status, headers: Object.fromEntries(lines) });
    body.on('error', () => {}).on('close', () => this.done.mark());
    body.on('end', () => ((this.#answer.isComplete = isComplete()), this.done.mark()));
    if (this.#reads) body.on('data', (chunk) => this.#chunks.push(chunk));
    this.headCame.mark();
  }
}
