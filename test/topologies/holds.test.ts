import { holdContract } from '../core/hold-contract.js';
import type { RedisCluster } from '../support/cluster.js';
import { describeWithRedis } from '../support/redis-server.js';
import { describeWithTwemproxy, Twemproxy } from '../support/twemproxy.js';
import { useEndpoint } from './endpoint.js';
import { useCluster } from './shared.js';

describeWithRedis('a hold in a Cluster', () => {
  let cluster: RedisCluster;
  useCluster((started) => ({ cluster } = started));
  holdContract(() => ({ redis: cluster.client() }));
});

describeWithTwemproxy('a hold behind twemproxy', () => {
  const started = useEndpoint(() => Twemproxy.start());
  holdContract(() => ({ redis: started.endpoint.url }));
});
