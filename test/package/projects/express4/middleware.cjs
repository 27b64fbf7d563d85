const { EventEmitter, once } = require('node:events');
const compression = require('compression');
const timeout = require('connect-timeout');
const express = require('express');
const Redis = require('ioredis');
const multer = require('multer');
const { createLocker } = require('reqlock');
const { lockAction } = require('reqlock/express');

const locker = createLocker({ redis: new Redis(process.env.REDIS_URL), sysCode: 'shop' });
const app = express().use(compression());

app.get('/export', lockAction(locker, { key: 'export' }), (req, res) => res.json('x'.repeat(1e5)));

const photo = multer().single('photo');
const album = lockAction(locker, { key: 'album:<body.album>' });
const save = (req, res) => res.json({ size: req.file.size });
app.post('/photos', photo, album, save);
app.post('/photos/lock-first', album, photo, save);

const slowWork = new EventEmitter();
const slow = lockAction(locker, { key: 'slow' }, () => once(slowWork, 'finish'));
app.post('/slow', timeout(500), slow);
app.post('/slow/finish', (req, res) => res.json(slowWork.emit('finish')));

app.use((error, req, res, next) =>
  res.headersSent ? next(error) : res.status(error.status).json({ code: error.code }),
);
app.listen(process.env.PORT, '127.0.0.1');
