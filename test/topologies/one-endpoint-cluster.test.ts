import { expect } from 'chai';
import { startOneEndpointCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { countKeys } from '../support/stored.js';
import { rejection } from '../support/wait.js';
import { keepsContractByUrl, servesEveryKind, useEndpoint } from './endpoint.js';
import { useLockers } from './shared.js';
import { servesShopsUnderLoad } from './shop-load.js';

describeWithRedis('a cluster behind one endpoint', () => {
  const started = useEndpoint(startOneEndpointCluster);
  const open = useLockers();
  servesEveryKind(started);
  servesShopsUnderLoad(started);

  it('refuses a name whose second key would be in another slot, and leaves nothing', async () => {
    const locker = open(started.endpoint.url);
    for (const options of [{ fencing: true }, { mode: 'read' as const }]) {
      expect((await rejection(locker.lock('a{b', options))).code).to.equal('LOCK_KEY_INVALID');
    }
    expect(await (await locker.lock('a{b')).unlock()).to.be.true;
    expect(await countKeys(started.admins[0]!)).to.equal(0);
  });

  keepsContractByUrl(started);
});
