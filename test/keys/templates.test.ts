import { createHash } from 'node:crypto';
import { expect } from 'chai';
import { compile, keysOf, type Input } from './support.js';

const items = [
  { sku: 'a', size: 1, parts: ['x', 'y'] },
  { sku: 'b', size: 2, parts: ['z'] },
];

const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
const sentAs = (type: string, length = 9) => ({
  'content-type': type,
  'content-length': String(length),
});

class User {
  #id = 7;
  get id() {
    return this.#id;
  }
}

const cases: [template: string | string[], input: Input, keys: string[]][] = [
  ['fixed', {}, ['fixed']],
  ['chat:#general', {}, ['chat:#general']],
  ['order:<body.query.id>:pay', { body: { query: { id: 42 } } }, ['order:42:pay']],
  ['<params.a><query.b>', { params: { a: 1 }, query: { b: 2 } }, ['12']],
  ['{<params.id>}:x', { params: { id: 1 } }, ['{1}:x']],
  ['< body.id | int >', { body: { id: '007' } }, ['7']],
  ['<body>', { body: 'plain text' }, ['plain text']],
  ['<body[0]>', { body: ['first'] }, ['first']],
  ['<body.items[1].sku>', { body: { items } }, ['b']],
  ['<body.items.1.sku>', { body: { items } }, ['b']],
  ["<body['odd.name']>", { body: { 'odd.name': 1 } }, ['1']],
  ['<body["it\'s"]>', { body: { "it's": 1 } }, ['1']],
  ['<body.订单.$oid>', { body: { 订单: { $oid: '一' } } }, ['一']],
  ['<headers.X-Tenant-Id>', { headers: { 'x-tenant-id': 'T' } }, ['T']],
  ['<user.id>:<state.me.id>', { user: new User(), state: { me: new User() } }, ['7:7']],
  ['<query.id>', { query: Object.assign(Object.create(null), { id: 1 }) }, ['1']],
  ['<body.items[-1:].sku>', { body: { items } }, ['b']],
  ['<body[id,orderId]>', { body: { orderId: 5 } }, ['5']],

  ['<body.a>,<body.b>,<body.c>', { body: { a: 0, b: false, c: -1.5 } }, ['0,false,-1.5']],
  ['<user.id>', { user: { id: 2n ** 64n } }, ['18446744073709551616']],
  ['<body.id>', { body: { id: ' <body.x> $& *\n😀' } }, [' <body.x> $& *\n😀']],
  ['<body.id>', { body: { id: 'é'.repeat(512) } }, ['é'.repeat(512)]],

  ['<body.ids[*]|int>', { body: { ids: ['042', 42, '-0', '-007', '000'] } }, ['42', '0', '-7']],
  ['<body.id|int>', { body: { id: `00${'9'.repeat(30)}` } }, ['9'.repeat(30)]],
  ['<body.mail|lower>', { body: { mail: 'Ä@Example.COM' } }, ['ä@example.com']],
  [
    '<headers.authorization|lower|sha256>',
    { headers: { authorization: 'ABC' } },
    ['ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad'],
  ],

  ['<body|fingerprint>', { body: { b: [2], a: 1 } }, [sha256('{"a":1,"b":[2]}')]],
  ['<body|fingerprint>', { body: Buffer.from('raw') }, [sha256('raw')]],
  ['<body|fingerprint>', { body: {}, headers: sentAs('application/json', 2) }, [sha256('{}')]],
  ['<query|fingerprint>', { query: { a: '1' } }, [sha256('{"a":"1"}')]],
  ['<body.a[*]|fingerprint>', { body: { a: [[1], null] } }, [sha256('[1]'), sha256('null')]],
  ['<headers.cookie|lower|fingerprint>', { headers: { cookie: 'A' } }, [sha256('"a"')]],

  ['<query.ids[*]>', { query: { ids: '12' } }, ['12']],
  ['<query.ids[0]>:<query.ids[-1:]>', { query: { ids: '12' } }, ['12:12']],
  ['<query.a[*].ids[*]>', { query: { a: [{ ids: '1' }, { ids: ['2', '3'] }] } }, ['1', '2', '3']],
  ...['Application/X-WWW-Form-Urlencoded; charset=utf-8', 'multipart/form-data;boundary=x'].map(
    (type): [string, Input, string[]] => [
      '<body.ids[*]>',
      { body: { ids: '12' }, headers: sentAs(type) },
      ['12'],
    ],
  ),

  [['a:<body.from>', 'a:<body.to>'], { body: { from: 1, to: 2 } }, ['a:1', 'a:2']],
  [['a:<body.from>', 'a:<body.to>'], { body: { from: 1, to: '1' } }, ['a:1']],
  [['cart', '<body.items[*].sku>'], { body: { items } }, ['cart', 'a', 'b']],
  ['<body.items[*].parts[*]>', { body: { items } }, ['x', 'y', 'z']],
  ['<body.byId.*.sku>', { body: { byId: { 1: items[0], 2: items[1] } } }, ['a', 'b']],
  [
    '<params.shop>:<body.items[*].sku>:<body.items[*].size>',
    { params: { shop: 's' }, body: { items } },
    ['s:a:1', 's:b:2'],
  ],
];

describe('key templates', () => {
  for (const [template, input, keys] of cases) {
    it(`${template} gives ${JSON.stringify(keys).slice(0, 40)}`, () => {
      expect(keysOf(template, input)).to.eql(keys);
    });
  }

  it('allow 100 distinct keys, in a list of 10,000 items', () => {
    const ids = Array.from({ length: 10_000 }, (_, index) => index % 100);
    expect(keysOf('<body.ids[*]>', { body: { ids } })).to.have.length(100);
  });

  it('limit the key, not a value that is hashed', () => {
    expect(keysOf('<body.text|sha256>', { body: { text: 'x'.repeat(5000) } })[0]).to.have.length(
      64,
    );
  });

  it("let a ':' in a value collide, which |sha256 cures", () => {
    const inputs = [{ body: { a: 'x:y', b: 'z' } }, { body: { a: 'x', b: 'y:z' } }];
    const distinct = (template: string) =>
      new Set(inputs.flatMap((each) => keysOf(template, each)));
    expect(distinct('<body.a>:<body.b>').size).to.equal(1);
    expect(distinct('<body.a|sha256>:<body.b>').size).to.equal(2);
  });

  it("do not apply to a function's result, which may be several keys", async () => {
    expect(await compile(() => ['<body.id>', 0, '0']).keysFor([{}])).to.eql(['<body.id>', '0']);
  });
});
