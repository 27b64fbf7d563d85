import { bodyParser } from '@koa/bodyparser';
import { expect } from 'chai';
import express5 from 'express';
import express4 from 'express4';
import Koa from 'koa';
import multer from 'multer';
import supertest from 'supertest';
import * as onExpress from '../../src/adapters/express/index.js';
import * as onKoa from '../../src/adapters/koa/index.js';
import { createLocker } from '../../src/index.js';

const newLocker = () => createLocker({ store: 'memory', defaults: { namespace: '' } });

function expressApp(express: typeof express5, key: string) {
  const parsers = [express.json(), express.urlencoded({ extended: true }), express.text()];
  return express()
    .use(...parsers, express.raw(), multer().none())
    .use(
      onExpress.lockAction(newLocker(), { key }),
      (_req, res) => void res.json(res.locals.lock.keys),
    );
}

const apps = {
  'Express 4': (key: string) => expressApp(express4, key),
  'Express 5': (key: string) => expressApp(express5, key),
  Koa: (key: string) =>
    new Koa()
      .use(bodyParser({ enableTypes: ['json', 'form', 'text'] }))
      .use(onKoa.lockAction(newLocker(), { key }, (ctx) => void (ctx.body = ctx.state.lock.keys)))
      .callback(),
};

for (const [name, appFor] of Object.entries(apps)) {
  describe(`keys from the body parsers of ${name}`, () => {
    const post = (key: string, path = '/') => supertest(appFor(key)).post(path);

    it('take a single value in a query or a form as a list of one, but not in JSON', async () => {
      expect((await post('<query.ids[*]>', '/?ids=12')).body).to.eql(['12']);
      expect((await post('<query.ids[*]>', '/?ids=1&ids=2')).body).to.eql(['1', '2']);
      expect((await post('<body.ids[*]>').type('form').send('ids=12')).body).to.eql(['12']);
      const { body } = await post('<body.ids[*]>').send({ ids: '12' });
      expect(body.errorMsg).to.include('needs an array');
    });

    it('give the same form one fingerprint, and an unread body none', async () => {
      const send = (type: string, body: string) => post('<body|fingerprint>').type(type).send(body);
      const first = await send('form', 'a=1&b=2').expect(200);
      expect((await send('form', 'b=2&a=1')).body).to.eql(first.body);
      expect((await send('json', '{ "b": "2", "a": "1" }')).body).to.eql(first.body);
      expect((await send('form', 'a=1&b=3').expect(200)).body).not.to.eql(first.body);
      await send('json', '{}').expect(200);
      expect((await send('text/csv', 'ab').expect(400)).body.errorMsg).to.include('body parser');
    });

    it('say when the body is text', async () => {
      const { body } = await post('<body.id>').type('text').send('{"id":1}').expect(400);
      expect(body.errorMsg).to.include('the body is plain text');
    });

    if (name === 'Koa') return;

    it('say when the body is a Buffer, and read a multipart form as a form', async () => {
      const raw = await post('<body.id>').type('bin').send(Buffer.from('{"id":1}')).expect(400);
      expect(raw.body.errorMsg).to.include('the body is a raw Buffer');
      expect((await post('<body.ids[*]>').field('ids', '12')).body).to.eql(['12']);
    });
  });
}
