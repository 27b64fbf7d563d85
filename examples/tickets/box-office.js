// One instance of a ticket shop. A seat is held in one request, and bought or given up in a later
// one, on any instance. main.js runs two of these.
import { once } from 'node:events';
import express from 'express';
import { Redis } from 'ioredis';
import { createLocker } from 'reqlock';
import { lockAction } from 'reqlock/express';

const { REDIS_URL, HOLD_MS, SALES } = process.env;
const PAYMENT_MS = 5000;

const locker = createLocker({ redis: REDIS_URL, sysCode: SALES });
// A list stands for the table of sales. It has no unique index, so only the holds protect a seat.
const database = new Redis(REDIS_URL);
const soldSeats = () => database.lrange(SALES, 0, -1);

const app = express().use(express.json());

app.post('/holds', async (req, res) => {
  const { seats } = req.body;
  // If one of the seats is held, this holds none, and its LOCK_BUSY is answered with 409.
  const options = { expireTime: Number(HOLD_MS), status: 409 };
  const token = await locker.hold(
    seats.map((seat) => `seat:${seat}`),
    options,
  );
  // Only now can nobody else buy these seats, so only now is it safe to look at the sales.
  const sold = await soldSeats();
  if (!seats.some((seat) => sold.includes(seat))) return res.status(201).json({ token });
  await (await locker.resume(token))?.unlock();
  res.status(410).json({ message: 'That seat is sold.' });
});

// A hold keeps other customers out. This lock keeps its own customer's double click out.
const oneAtATime = lockAction(locker, { key: 'checkout:<body.token|sha256>' });

app.post('/purchases', oneAtATime, async (req, res) => {
  const hold = await locker.resume(req.body.token);
  if (!hold) return res.status(410).json({ message: 'Your hold has ended.' });
  // The hold must not end between the payment and the sale.
  await hold.extend(PAYMENT_MS);
  const seats = hold.keys.map((key) => key.split(':').at(-1));
  await database.rpush(SALES, ...seats);
  await hold.unlock();
  res.status(201).json({ seats });
});

app.post('/cancellations', oneAtATime, async (req, res) => {
  const hold = await locker.resume(req.body.token);
  res.status((await hold?.unlock()) ? 200 : 410).json({});
});

app.use((error, _req, res, next) => {
  if (!error.expose) return next(error);
  res.status(error.status).json({ message: error.message });
});

const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');
process.send(`http://127.0.0.1:${server.address().port}`);

// Its parent ends it by closing the channel between them, as an orchestrator would send SIGTERM.
await once(process, 'disconnect');
const stopIdle = setInterval(() => server.closeIdleConnections(), 10);
await once(server.close(), 'close');
clearInterval(stopIdle);
// This neither waits for the holds nor frees them.
await locker.close();
await database.quit();
