import { setTimeout as pause } from 'node:timers/promises';
import { expect } from 'chai';
import type { Locker } from '../../src/index.js';
import { rejection } from '../support/wait.js';
import { everyKind, hold, KINDS } from './kinds.js';

const WAVES = 2;
const STEMS_PER_WAVE = 250;
/** An orphan or a queued command takes several times this. */
const BYTES_PER_CALL = 150;

/** Fails thousands of calls to let every buffer fill, and as many again, which must add nothing. */
export async function expectBoundedMemory(locker: Locker, stem = 'outage') {
  let calls = 0;
  const fail = () => everyKind((kind) => rejection(hold(locker, kind, `${stem}${calls++}`)));
  const heapAfterWaves = async (bound = Infinity) => {
    for (let wave = 0; wave < WAVES; wave++) {
      await Promise.all(Array.from({ length: STEMS_PER_WAVE }, fail));
    }
    // Retries come in rounds, and the lowest sample falls between two of them. On a busy machine a
    // round is longer, so it takes more samples to find a gap. A leak is in all of them.
    const samples = [];
    while (samples.length < 8 || (samples.length < 60 && Math.min(...samples) >= bound)) {
      await pause(60);
      gc!();
      samples.push(process.memoryUsage().heapUsed);
    }
    return Math.min(...samples);
  };
  // The releases that undo the first calls have yet to time out during the first samples.
  await heapAfterWaves();
  const filled = await heapAfterWaves();
  const moreCalls = WAVES * STEMS_PER_WAVE * KINDS.length;
  const growth = (await heapAfterWaves(filled + moreCalls * BYTES_PER_CALL)) - filled;
  expect(growth / moreCalls).to.be.below(BYTES_PER_CALL);
}
