import { skippedSuites } from './programs.js';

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
