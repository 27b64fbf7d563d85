import { expect } from 'chai';
import { onRedis } from '../stores/on-redis.js';
import { describeWithRedis } from '../support/redis-server.js';
import { reqlock } from './support.js';

describeWithRedis('the command and a hold', () => {
  const redis = onRedis();

  it('shows it as a hold, prints nothing that resumes it, and releases it', async () => {
    const locker = await redis.locker();
    const token = await locker.hold('seat:A1', { expireTime: 60_000 });
    const [, secret] = JSON.parse(Buffer.from(token, 'base64url').toString());
    const flags = ['--redis', redis.server.url, '--sys-code', 'shop'];
    for (const command of ['list', 'list --json', 'show seat:A1', 'show seat:A1 --json']) {
      const { output } = await reqlock(...command.split(' '), ...flags);
      expect(output).to.include('seat:A1').and.include('(hold)');
      expect(output).not.to.include(secret).and.not.include(token).and.not.include('dead');
    }
    await reqlock('release', 'seat:A1', ...flags);
    expect(await locker.resume(token)).to.equal(null);
  });
});
