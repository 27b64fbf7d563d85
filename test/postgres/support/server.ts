import { execFile, execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort } from '../../support/redis-server.js';
import { until } from '../../support/wait.js';

const HOST = '127.0.0.1';
const DEBIAN = '/usr/lib/postgresql';

/** Debian keeps the server's programs out of PATH, and PgBouncer in /usr/sbin. */
function find(program: string) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => +b - +a) : [];
  const folders = [
    ...process.env.PATH!.split(delimiter),
    ...versions.map((version) => join(DEBIAN, version, 'bin')),
    '/usr/sbin',
  ];
  return folders.map((folder) => join(folder, program)).find(existsSync) ?? program;
}

export const POSTGRES = find('postgres');
export const PGBOUNCER = find('pgbouncer');

/** Both programs refuse to run as root. */
const idOfNobody = (flag: string) => Number(execFileSync('id', [flag, 'nobody']));
const account = process.getuid?.() === 0 ? { uid: idOfNobody('-u'), gid: idOfNobody('-g') } : null;

/** A server process with a folder of its own, on a free loopback port. */
abstract class Server {
  readonly host = HOST;
  port = 0;
  protected readonly directory = mkdtempSync(join(tmpdir(), 'reqlock-postgres-'));
  #child: ChildProcess | undefined;
  readonly #pools: pg.Pool[] = [];
  // On SIGQUIT, both exit at once. PostgreSQL ends its other processes too, and saves nothing.
  readonly #quit = () => void this.#child?.kill('SIGQUIT');

  constructor() {
    if (account) chownSync(this.directory, account.uid, account.gid);
    process.on('exit', this.#quit);
  }

  protected abstract command(): [program: string, args: string[]];

  protected async launchOnFreePort() {
    for (let attempt = 1; ; attempt++) {
      this.port = await freePort();
      try {
        await this.launch();
        return this;
      } catch (error) {
        // Another process can take a port between the probe and the launch.
        if (attempt === 3) throw error;
      }
    }
  }

  /** Starts the process, again on the same port after `crash`. */
  async launch() {
    const [program, args] = this.command();
    const child = spawn(program, args, { ...account, cwd: this.directory, stdio: 'pipe' });
    this.#child = child;
    await once(child, 'spawn');
    let log = '';
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-4000)));
    await until(() => {
      if (child.exitCode !== null) throw new Error(`${program} did not start:\n${log}`);
      return /ready to accept connections|process up/.test(log);
    }, 30_000);
  }

  url(database = 'postgres', user = 'postgres') {
    return `postgres://${user}@${HOST}:${this.port}/${database}`;
  }

  /** A pool that `stop` ends. */
  pool(database?: string, config: pg.PoolConfig = {}) {
    const pool = new pg.Pool({ connectionString: this.url(database), ...config });
    // Tests cut connections on purpose, and the query that follows reports it.
    pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
    this.#pools.push(pool);
    return pool;
  }

  async crash() {
    if (this.#child?.exitCode !== null || this.#child.signalCode) return;
    this.#quit();
    await once(this.#child, 'exit');
  }

  async stop() {
    // Not awaited, because it would wait for a client that a failed test has kept.
    for (const pool of this.#pools.splice(0)) if (!pool.ending) void pool.end();
    await this.crash();
    process.off('exit', this.#quit);
    rmSync(this.directory, { recursive: true, force: true });
  }
}

export class PostgresServer extends Server {
  #settings: string[] = [];
  #databases = 0;
  #admin!: pg.Pool;

  /** `settings` are lines of postgresql.conf. */
  static async start(settings = ['fsync=off']) {
    const server = new PostgresServer();
    server.#settings = settings;
    const args = ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '-N'];
    await promisify(execFile)(find('initdb'), args, { ...account, cwd: server.directory });
    await server.launchOnFreePort();
    server.#admin = server.pool();
    return server;
  }

  protected command(): [string, string[]] {
    const settings = [`port=${this.port}`, `listen_addresses=${HOST}`, 'unix_socket_directories='];
    const flags = [...settings, ...this.#settings].flatMap((setting) => ['-c', setting]);
    return [POSTGRES, ['-D', 'data', ...flags]];
  }

  /** Resolves with the name of a new, empty database. */
  async createDatabase(options = '') {
    const name = `shop${++this.#databases}`;
    await this.#admin.query(`CREATE DATABASE ${name} ${options}`);
    return name;
  }
}

/** In transaction mode, so each transaction of a client may get another server connection. */
export class PgBouncer extends Server {
  #target!: PostgresServer;

  static start(target: PostgresServer) {
    const bouncer = new PgBouncer();
    bouncer.#target = target;
    return bouncer.launchOnFreePort();
  }

  protected command(): [string, string[]] {
    const config = `
[databases]
* = host=${HOST} port=${this.#target.port} user=postgres
[pgbouncer]
listen_addr = ${HOST}
listen_port = ${this.port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`;
    const file = join(this.directory, 'pgbouncer.ini');
    writeFileSync(file, config);
    if (account) chownSync(file, account.uid, account.gid);
    return [PGBOUNCER, [file]];
  }
}
