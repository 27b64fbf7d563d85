import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import express from 'express';
import supertest from 'supertest';
import { lockAction } from '../../src/adapters/express/index.js';
import { createLocker, LockAction } from '../../src/index.js';
import { compile } from './support.js';

const reqDto = { queryCondition: { id: 42 }, email: 'Ann@Example.com' };
const user = { id: 7 };
const variables: Record<string, unknown> = { reqDto, user, orderId: 42 };

const page = readFileSync('docs/java.md', 'utf8');
const section = page.split('\n## ').find((each) => each.startsWith('From an expression'))!;
const rows = [...section.matchAll(/^\| `.*/gm)].map(([row]) =>
  [...row.matchAll(/`([^`]+)`/g)].map(([, cell]) => cell!.replace('\\|', '|')),
);

function watchedLocker() {
  const taken: string[] = [];
  const locker = createLocker({ store: 'memory', sysCode: 'shop' });
  locker.on('acquired', ({ keys }) => taken.push(...keys));
  return { locker, taken };
}

describe('the Java expressions in docs/java.md', () => {
  it("include the one in the page's first example, with its template", () => {
    const [, value] = /@LockAction\(value = "(.+?)"/.exec(page)!;
    const [, , forRequest] = rows.find(([expression]) => expression === value)!;
    expect(page).to.include(`key: '${forRequest}'`);
  });

  for (const [expression, redisKey, forRequest, forMethod] of rows as string[][]) {
    it(`${expression} is met by the middleware and the decorator at ${redisKey}`, async () => {
      const { locker, taken } = watchedLocker();
      const app = express()
        .use(express.json(), (req, _res, next) => (Object.assign(req, { user }), next()))
        .post('/:orderId', lockAction(locker, { key: forRequest }), (_req, res) => void res.end());
      await supertest(app).post('/42').send(reqDto).expect(200);

      class Orders {
        @LockAction(locker, { key: forMethod })
        async update(argument: unknown) {
          return argument;
        }
      }
      await new Orders().update(variables[/#(\w+)/.exec(expression)?.[1] ?? '']);

      expect(taken).to.eql([redisKey, redisKey]);
      expect(() => compile(expression)).to.throw('does not evaluate');
    });
  }
});
