// HTTP load on bare sockets. A general client costs as much as the server, whose cores it shares.
import { once } from 'node:events';
import { connect } from 'node:net';

let orders = 0;

/** Each is about a new order, so that none is refused. */
function nextRequest() {
  const body = `{"queryCondition":{"id":${orders++}}}`;
  const headers = `host: shop\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
  return `POST /orders HTTP/1.1\r\n${headers}\r\n\r\n${body}`;
}

/** Sends each request once the last is answered, and resolves with their number. */
function keepBusy(socket, deadline) {
  return new Promise((resolve, reject) => {
    let count = 0;
    socket.on('error', reject).on('data', (response) => {
      if (!/^HTTP\/1.1 200 [^]*\}$/.test(response)) return reject(new Error(response));
      count++;
      if (performance.now() < deadline) socket.write(nextRequest());
      else resolve(count);
    });
    socket.write(nextRequest());
  });
}

/** Resolves with the responses per second. */
export async function load(port, connections, ms) {
  const open = async () => {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true }).setEncoding('latin1');
    // A first answer shows that the server has accepted it.
    socket.write(nextRequest());
    await once(socket, 'data');
    return socket;
  };
  const sockets = await Promise.all(Array.from({ length: connections }, open));
  const start = performance.now();
  const counts = await Promise.all(sockets.map((socket) => keepBusy(socket, start + ms)));
  const seconds = (performance.now() - start) / 1000;
  for (const socket of sockets) socket.destroy();
  return counts.reduce((a, b) => a + b) / seconds;
}
