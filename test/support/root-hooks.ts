import { skippedForRedis } from './redis-server.js';

/** Says loudly what did not run. In CI a skip is a failure. */
export const mochaHooks = {
  afterAll(this: Mocha.Context) {
    let skipped = 0;
    this.test?.parent?.eachTest((test) => (skipped += test.isPending() ? 1 : 0));
    if (skipped === 0) return;
    const lines = [`${skipped} TESTS WERE SKIPPED.`];
    if (skippedForRedis.length > 0) {
      lines.push('redis-server is not on PATH; `npm run setup` installs it. Not tested:');
      lines.push(...[...new Set(skippedForRedis.splice(0))].map((title) => `  - ${title}`));
    }
    if (process.env.CI) throw new Error(lines.join('\n'));
    console.error(['', '!'.repeat(80), ...lines, '!'.repeat(80)].join('\n'));
  },
};
