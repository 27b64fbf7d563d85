// Starts the Express shop, sends it duplicate requests, and leaves it running.
import { url } from './express-shop.js';

const order = (id) => ({ method: 'POST', path: '/orders', body: { queryCondition: { id } } });
const payment = { method: 'POST', path: '/orders/42/pay' };
const report = { method: 'GET', path: '/report?day=monday' };

const SCENES = {
  'Three clicks on order 42, and one on order 43': [order(42), order(42), order(42), order(43)],
  'Two payments of one order: the second waits for its turn': [payment, payment],
  'Two requests for one report: the fallback answers the second': [report, report],
  'An order without an id': [order(undefined)],
};
const VERDICTS = { 200: 'ran', 202: 'fallback' };

async function send({ method, path, body }) {
  const startedAt = performance.now();
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  const verdict = (VERDICTS[response.status] ?? 'refused').padEnd(8);
  const took = `${Math.round(performance.now() - startedAt)} ms`.padStart(7);
  return `  ${response.status} ${verdict} ${took}  ${await response.text()}`;
}

const played = Object.entries(SCENES).map(async ([title, requests]) => {
  const heading = `${title} (${requests[0].method} ${requests[0].path})`;
  return ['', heading, ...(await Promise.all(requests.map(send)))].join('\n');
});
console.log((await Promise.all(played)).join('\n'));

const json = `-H 'content-type: application/json'`;
console.log(`
Try it. Run one of these twice within five seconds, from two terminals:

  curl -i '${url}/orders?ms=5000' ${json} -d '{"queryCondition":{"id":42}}'
  curl -i '${url}/report?day=monday&ms=5000'
  curl -i '${url}/coupons/WELCOME' -X POST

The routes are in examples/express-shop.js. Ctrl-C stops the shop.`);
