import { describeWithRedis } from '../support/redis-server.js';
import { freshProject, INSTALL_TIMEOUT_MS } from './install.js';
import { describeWebApp } from './web-behaviour.js';
import { useWebServer, withWebApp } from './web-server.js';

const RUNTIMES = {
  Bun: 'DO_NOT_TRACK=1 node_modules/.bin/bun --no-install',
  Deno: 'DENO_NO_UPDATE_CHECK=1 node_modules/.bin/deno run --allow-net=127.0.0.1 --allow-env --allow-sys',
};

describeWithRedis('a project on another runtime', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  let project: string;

  before(async () => (project = withWebApp(await freshProject('runtimes'))));

  for (const [name, command] of Object.entries(RUNTIMES)) {
    describe(name, () => {
      const server = useWebServer(() => ({ project, command: [...command.split(' '), 'main.js'] }));
      const limits = { measured: name === 'Deno' ? ['blob'] : [] };
      describeWebApp(server, 'fetch', limits);
      describeWebApp(server, 'hono', limits);
    });
  }
});
