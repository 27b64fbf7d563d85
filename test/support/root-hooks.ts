import { inspect } from 'node:util';
import { Runner } from 'mocha';
import { skippedSuites } from './programs.js';

// A parallel run sends the reporter only an error's enumerable properties, and `cause` is not one.
// No hook sees the failure of another hook, so this wraps the method that all failures pass.
const { fail } = Runner.prototype as unknown as { fail: (...args: unknown[]) => void };
Object.assign(Runner.prototype, {
  fail(test: unknown, error: unknown, ...rest: unknown[]) {
    if (error instanceof Error && error.cause !== undefined) {
      const chain = inspect(error.cause, { depth: 5 });
      const value = { message: chain };
      Reflect.defineProperty(error, 'cause', { value, enumerable: true });
    }
    fail.call(this, test, error, ...rest);
  },
});

export function warnLoudly(lines: string[]) {
  console.error(['', '!'.repeat(80), ...lines, '!'.repeat(80)].join('\n'));
}

/** Says loudly what did not run. In CI a skip is a failure. */
export const mochaHooks = {
  afterAll(this: Mocha.Context) {
    let skipped = 0;
    this.test?.parent?.eachTest(
      (test) => (skipped += test.isPending() && !('lacks' in test) ? 1 : 0),
    );
    if (skipped === 0) return;
    const lines = [`${skipped} TESTS WERE SKIPPED.`];
    if (skippedSuites.length > 0) {
      lines.push('A program is not on PATH. `npm run setup` installs redis-server, and');
      lines.push('.ci/run shows how to install the others. Not tested:');
      lines.push(...[...new Set(skippedSuites.splice(0))].map((title) => `  - ${title}`));
    }
    if (process.env.CI) throw new Error(lines.join('\n'));
    warnLoudly(lines);
  },
};
