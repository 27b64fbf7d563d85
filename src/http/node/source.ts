// Tells whether a job still feeds the stream from which a response was being sent.
import type { Duplex } from 'node:stream';
import { beforeCall } from '../../support/methods.js';
import type { Exchange } from '../exchange.js';
import { isByteStream } from '../web/body.js';

type Job = Pick<Exchange, 'jobWrote' | 'jobEnded'>;

/**
 * Is called when nobody reads the stream any more. Its reader was waiting for the stream, was behind it,
 * or was failed by the server. Returns false if no job can be at work. Otherwise `job` hears of what can be seen.
 */
export type FollowJob = (job: Job, reader: 'waiting' | 'behind' | 'failed') => boolean;

export function followerOf(source: object): FollowJob {
  if ('pipe' in source) {
    const stream = source as Duplex;
    const follow = isCompressor(stream)
      ? upstreamFollower(stream)
      : (job: Job) => followNodeJob(stream, job);
    // A source that has broken its response has done so because its job has failed.
    return (job, reader) => !(reader === 'failed' && stream.destroyed) && follow(job);
  }
  // A web stream hides its writer. One that waits for its reader is failed at once by the cancel.
  const mayHaveJob = 'getReader' in source && !isByteStream(source as ReadableStream);
  return (_job, reader) => mayHaveJob && reader === 'waiting';
}

function isCompressor(stream: Duplex): boolean {
  return 'bytesWritten' in stream && '_transform' in stream;
}

/** Compression hides the stream that is piped into it, until their pipe is taken apart. */
function upstreamFollower(compressor: Duplex): (job: Job) => boolean {
  let upstream: Duplex | undefined;
  compressor.once('unpipe', (source: Duplex) => (upstream = source));
  return (job) => {
    if (upstream) return followNodeJob(upstream, job);
    compressor.once('unpipe', (source: Duplex) => followNodeJob(source, job) || job.jobEnded());
    return followNodeJob(compressor, job);
  };
}

/** A source that is only pulled, such as a file, does no work once nobody pulls. */
function followNodeJob(source: Duplex, job: Job): boolean {
  if (source.readableEnded) return false;
  if (typeof source.write === 'function') {
    if (source.writableEnded) return false;
    // The framework destroys the source, which then has no events. The job's calls still show.
    beforeCall(source, 'write', () => job.jobWrote());
    beforeCall(source, 'end', () => job.jobEnded());
    return true;
  }
  // A job can also push into `new Readable({ read() {} })`. A source that has something to clean up
  // when it is destroyed, as those of `Readable.from` have, stops there.
  const mayBePushed = Object.hasOwn(source, '_read') && !Object.hasOwn(source, '_destroy');
  if (!mayBePushed || source.readableLength > 0) return false;
  beforeCall(source, 'push', (chunk) => (chunk === null ? job.jobEnded() : job.jobWrote()));
  return true;
}
