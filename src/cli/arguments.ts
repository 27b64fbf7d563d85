import { parseArgs } from 'node:util';
import { isRedisUrl } from '../options/redis.js';

export const HELP = `Usage: reqlock <command> [options]

Commands:
  list [pattern]   The locks whose key matches a Redis glob, such as 'order:*'. Default: all
  show <key>       Who holds a key and for how long, or the status and size of its record
  release <key>    Frees a key whoever holds it, and wakes its waiters. Forgets a record

A key is as the application wrote it (order:42), or a full Redis key (shop:RedisLock:order:42).

Options:
  --redis <url>        redis://[[user]:password@]host[:port][/db], or rediss://. Default: REDIS_URL
  --cluster            The URL is one node of a Redis Cluster
  --sys-code <code>    The locker's sysCode. Default: none
  --namespace <name>   The lock's namespace, or '' for none. Default: RedisLock
  --scope <scope>      Takes <key> as a client's idempotency key in this scope.
                       The default namespace is then Idempotency
  --json               Prints JSON
  --help               Prints this

Exit codes: 0 done, 1 no lock or record at the key, 2 wrong usage,
3 Redis or the output failed.`;

const OPTIONS = {
  redis: { type: 'string' },
  cluster: { type: 'boolean' },
  'sys-code': { type: 'string' },
  namespace: { type: 'string' },
  scope: { type: 'string' },
  json: { type: 'boolean' },
  help: { type: 'boolean' },
} as const;

export interface Invocation {
  readonly command: 'list' | 'show' | 'release';
  /** The pattern or the key. */
  readonly subject: string;
  readonly url: URL;
  readonly cluster: boolean;
  readonly sysCode: string;
  readonly namespace: string | undefined;
  /** The scope of an idempotency key, if `subject` is one. */
  readonly scope: string | undefined;
  readonly json: boolean;
}

/** The message never repeats a value, because a mistyped command line can have the password anywhere. */
export class UsageError extends Error {}

export function readArguments(args: string[], env: NodeJS.ProcessEnv): Invocation | 'help' {
  const { values, positionals } = parse(args);
  if (values.help) return 'help';

  const [command, subject = command === 'list' ? '*' : '', ...rest] = positionals;
  if (command !== 'list' && command !== 'show' && command !== 'release') {
    throw new UsageError('The command must be list, show or release.');
  }
  if (subject === '' || rest.length > 0) {
    const expected = command === 'list' ? 'one pattern at most' : 'one key';
    throw new UsageError(
      `${command} takes ${expected}. Quote it, so that the shell keeps it whole.`,
    );
  }
  if (/^rediss?:\/\//i.test(subject)) throw new UsageError('The URL goes after --redis.');

  const { redis, cluster = false, 'sys-code': sysCode = '', namespace, json = false } = values;
  const { scope } = values;
  if (scope === '') throw new UsageError('--scope cannot be empty.');
  if (scope !== undefined && command === 'list') {
    throw new UsageError(
      'list cannot take --scope, because Redis has only a hash of each scope and key. ' +
        'Use --namespace Idempotency to list all records.',
    );
  }
  const url = redis === undefined ? readUrl(env.REDIS_URL, 'REDIS_URL') : readUrl(redis, '--redis');
  return { command, subject, url, cluster, sysCode, namespace, scope, json };
}

type Parsed = ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>>;

function parse(args: string[]): Parsed {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    // Node's other messages name only known options, so they cannot contain a password.
    if (code !== 'ERR_PARSE_ARGS_UNKNOWN_OPTION') {
      throw new UsageError(message.replaceAll('\n', ' ').replace(/\.?$/, '.'));
    }
    const name = /^Unknown option '(--?[a-zA-Z-]+)'/.exec(message)?.[1];
    throw new UsageError(
      `Unknown option${name ? ` ${name}` : ''}. A key that starts with a dash goes after --.`,
    );
  }
}

function readUrl(text: string | undefined, source: string): URL {
  if (!text) throw new UsageError('Which Redis? Pass --redis <url> or set REDIS_URL.');
  if (isRedisUrl(text)) return new URL(text);
  throw new UsageError(
    `${source} is not a URL of the form redis://[[user]:password@]host[:port][/db]. ` +
      'Percent-encode any / ? # @ or % in the password.',
  );
}
