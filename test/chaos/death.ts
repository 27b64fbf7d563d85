import { setTimeout as pause } from 'node:timers/promises';
import { SIGN_OF_LIFE } from '../support/stored.js';
import { until } from '../support/wait.js';
import { now, type Violation } from './history.js';
import type { NodeWorker } from './node-worker.js';
import { Random } from './random.js';
import type { Rig } from './rig.js';
import { WITNESS_KINDS } from './witness.js';
import { SHORT_LEASE_MS as PERIOD_MS } from './workload.js';

const SETTLE_MS = 30_000;

/**
 * Kills one process and pauses another for three periods of `watchdogTimeout`, while the third tries
 * to take their locks. The dead one's keys must come free within a period and `allowanceMs`. If the
 * paused one loses a key, the history shows an overlap.
 *
 * The load runs meanwhile, but no other fault: a paused process whose connections are cut cannot be
 * told from a dead one, and a restart of Redis makes a dead one look paused.
 */
export async function playDeath(rig: Rig, round: number) {
  const { recorder, nodes, proxies, setup } = rig;
  const { admin } = rig.shards[0]!;
  const random = new Random(setup.seed, 'death', round);
  const [dead, paused, rival] = random.shuffle(nodes) as [NodeWorker, NodeWorker, NodeWorker];
  const [ofDead, ofPaused] = [`${round}:of-dead`, `${round}:of-paused`];
  const hasAll = (node: NodeWorker, prefix: string) =>
    node.open.filter(({ keys }) => keys[0]!.startsWith(prefix)).length === WITNESS_KINDS.length;
  async function signsOf(prefix: string) {
    const fields = await Promise.all(WITNESS_KINDS.map((kind) => admin.hkeys(`${prefix}:${kind}`)));
    const owners = fields.flat().filter((field) => field.includes(':'));
    return owners.map((owner) => SIGN_OF_LIFE + owner.split(':')[0]);
  }
  const showsLife = async (sign: string) =>
    (await admin.exists(sign)) && (await admin.pubsub('NUMSUB', sign))[1];

  dead.send({ keep: ofDead });
  paused.send({ keep: ofPaused });
  await until(() => hasAll(dead, ofDead) && hasAll(paused, ofPaused), SETTLE_MS);
  // The last round's faults and its clean-up may have taken these.
  const [signsOfDead, signsOfPaused] = [await signsOf(ofDead), await signsOf(ofPaused)];
  for (const sign of [...signsOfDead, ...signsOfPaused])
    await until(() => showsLife(sign), SETTLE_MS);

  const waitMs = round % 2 === 0 ? 0 : 10 * PERIOD_MS;
  for (const prefix of [ofDead, ofPaused])
    rival.send({ rival: prefix, waitMs: prefix === ofDead ? waitMs : 0 });
  paused.signal('SIGSTOP');
  const killedAt = now();
  await dead.kill();
  if (setup.broken === 'sign of life') {
    await admin.del(signsOfDead);
    proxies[nodes.indexOf(paused)]!.cutSubscribers();
  }
  await pause(3 * PERIOD_MS);
  paused.signal('SIGCONT');

  const deadline = killedAt + PERIOD_MS + setup.allowanceMs;
  const takeovers = () =>
    recorder.holds.filter(
      ({ client, keys }) => client === rival.client && keys[0]!.startsWith(ofDead),
    );
  // A report takes a moment.
  await until(
    () => takeovers().length === WITNESS_KINDS.length || now() > deadline + PERIOD_MS,
    SETTLE_MS,
  );
  for (const node of [rival, paused]) node.send({ dismiss: true });
  await dead.launch();
  dead.start(round);

  const violations: Violation[] = [];
  for (const kind of WITNESS_KINDS) {
    const key = `${ofDead}:${kind}`;
    const takenAt = takeovers().find(({ keys }) => keys[0] === key)?.from ?? Infinity;
    if (takenAt > deadline)
      violations.push({ rule: 'stuck', evidence: { key, killedAt, takenAt } });
    else recorder.takeoversMs.push(takenAt - killedAt);
  }
  return violations;
}
