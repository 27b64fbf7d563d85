import zlib from 'node:zlib';
import { expect } from 'chai';
import { toRecord, toReplay } from '../../src/idempotency/stored-response.js';

const MiB = 1024 * 1024;
const COMPRESSORS = { gzip: zlib.gzipSync, deflate: zlib.deflateSync, br: zlib.brotliCompressSync };
const ofBytes = {
  etag: '"1"',
  'content-md5': 'a',
  digest: 'b',
  'content-digest': 'c',
  'repr-digest': 'd',
};

function recordOf(plain: Buffer, encoding: keyof typeof COMPRESSORS = 'gzip') {
  const headers = { ...ofBytes, 'content-encoding': encoding, location: '/orders/1' };
  const body = COMPRESSORS[encoding](plain);
  return { body, data: toRecord({ status: 201, headers, body }, encoding).data };
}

describe('the replay of a compressed response', () => {
  for (const encoding of ['gzip', 'deflate', 'br'] as const) {
    it(`has the ETag and digests only while it stays in ${encoding}`, async () => {
      const { data, body } = recordOf(Buffer.from('order'), encoding);
      const same = (await toReplay(data, `x, ${encoding};q=0.5`))!;
      expect([same.body, same.headers.etag, same.headers.digest]).to.eql([body, '"1"', 'b']);
      const plain = (await toReplay(data, `${encoding};q=0.000, *`))!;
      expect(plain.body.toString()).to.equal('order');
      const sent = Object.keys(plain.headers).filter((name) => plain.headers[name] !== null);
      expect(sent).to.eql(['location', 'idempotent-replayed']);
    });
  }

  it('is decompressed into one copy for all the retries of a record', async () => {
    const bodies = [Buffer.alloc(8 * MiB, 'a'), Buffer.alloc(8 * MiB, 'b')];
    const records = bodies.map((body) => recordOf(body).data);
    const retries = Array.from({ length: 20 }, (_, n) => toReplay(records[n % 2]!));
    const copies = [...new Set((await Promise.all(retries)).map((replay) => replay!.body))];
    expect(copies.map((copy, at) => copy.equals(bodies[at]!))).to.eql([true, true]);
  });

  it('keeps no copy once the responses are done with it', async () => {
    const copy = new WeakRef((await toReplay(recordOf(Buffer.alloc(MiB)).data))!.body);
    await new Promise(setImmediate);
    gc!();
    expect(copy.deref() === undefined).to.equal(true);
  });

  it('stays compressed past 8 MiB, and is refused if the retry rules that out', async () => {
    const { data, body } = recordOf(Buffer.alloc(8 * MiB + 1));
    for (const acceptEncoding of [undefined, 'gzip']) {
      const replay = (await toReplay(data, acceptEncoding))!;
      expect([replay.body, replay.headers['content-encoding']]).to.eql([body, 'gzip']);
    }
    expect(await toReplay(data, 'identity')).to.equal(undefined);
  });
});
