import { expect } from 'chai';
import { bin, exec, INSTALL_TIMEOUT_MS, tarball } from './install.js';

describe('the tarball', function () {
  this.timeout(INSTALL_TIMEOUT_MS);

  it('passes publint', async () => {
    expect(await bin('.', 'publint', '--strict', await tarball())).to.include('All good');
  });

  it('has the right types under every module resolution', async () => {
    expect(await bin('.', 'attw', await tarball())).to.include('No problems found');
  });

  it('holds the builds and the manual, and nothing else', async () => {
    const paths = (await exec('.', 'tar', '-tzf', await tarball())).trim().split('\n');
    const top = new Set(paths.map((path) => path.split('/')[1]));
    expect([...top]).to.have.members(['dist', 'docs', 'README.md', 'CHANGELOG.md', 'package.json']);
  });
});
