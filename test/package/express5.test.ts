import { expect } from 'chai';
import { bin, exec, freshProject, INSTALL_TIMEOUT_MS } from './install.js';

describe('a strict TypeScript project on Express 5, in CommonJS', function () {
  this.timeout(INSTALL_TIMEOUT_MS);
  let project: string;

  before(async () => (project = await freshProject('express5')));

  it('has its types inferred, and its mistakes refused', async () => {
    expect(await bin(project, 'tsc')).to.equal('');
  });

  it('instruments a locker once, whichever build does it', async () => {
    expect(await exec(project, process.execPath, 'telemetry.mjs')).to.equal('1 1 0\n');
  });
});
