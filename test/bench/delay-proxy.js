// Holds back everything on its way to Redis for one millisecond.
import { connect, createServer } from 'node:net';

const server = createServer({ noDelay: true }, (client) => {
  const redis = connect({ host: '127.0.0.1', port: Number(process.argv[2]), noDelay: true });
  client.on('data', (chunk) => setTimeout(() => redis.write(chunk), 1));
  redis.pipe(client);
  client.on('error', () => {}).on('close', () => redis.destroy());
  redis.on('error', () => client.destroy());
});
server.listen(0, '127.0.0.1', () => process.send(server.address().port));
process.on('disconnect', () => process.exit());
