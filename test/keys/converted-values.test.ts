import { expect } from 'chai';
import { keysOf } from './support.js';

describe('a parameter that a schema has converted', () => {
  const keys = (at: unknown, key = 'slot:<params.at>') => keysOf(key, { params: { at } });

  it('gives one text for a Date in every time zone', () => {
    const { TZ } = process.env;
    try {
      for (const zone of ['UTC', 'Asia/Shanghai', 'America/St_Johns']) {
        process.env.TZ = zone;
        const date = new Date('2030-01-02T00:30:00.005+08:00');
        expect(keys(date)).to.eql(['slot:2030-01-01T16:30:00.005Z']);
        expect(keys([date], '<params.at[*]|lower>')).to.eql(['2030-01-01t16:30:00.005z']);
      }
    } finally {
      if (TZ === undefined) delete process.env.TZ;
      else process.env.TZ = TZ;
    }
  });

  it('gives the text of a number, a BigInt or a boolean', () => {
    expect([7, 7n, false].flatMap((at) => keys(at))).to.eql(['slot:7', 'slot:7', 'slot:false']);
  });

  it('is refused if it is an object, or not a date', () => {
    expect(() => keys({ id: 1 })).to.throw('<params.at> is an object, where one value is expected');
    expect(() => keys(new Date('soon'))).to.throw('<params.at> is not a valid date');
  });
});
