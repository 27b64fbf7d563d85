import { configError } from '../errors.js';
import type { Lock } from '../lock.js';
import { isInstanceName } from '../stores/owner.js';
import { LONGEST_TIMER_MS } from '../support/timer.js';
import { aRedis } from './redis.js';
import { aBoolean, aDuration, aFunction, aLease, aString, either, LONGEST_MS } from './rules.js';
import { oneOf, oneOrSeveral, rule, someText, wholeNumber } from './rules.js';
import type { CallOptions, CloseOptions, CommonOptions, DefaultOptions } from './types.js';
import type { HttpOnlyOptions, LockerOptions, ManualOptions, TimeUnit } from './types.js';
import { validate, type Rules, type Schema } from './validate.js';

const UNIT_MS: Record<TimeUnit, number> = {
  milliseconds: 1,
  seconds: 1000,
  minutes: 60_000,
  hours: 3_600_000,
  days: 86_400_000,
};

const templates = oneOrSeveral(someText);
export const aPermitCount = wholeNumber(1);

export const commonRules: Rules<CommonOptions> = {
  timeOut: either(oneOf(-1), aDuration),
  expireTime: either(
    rule<-1>('-1 (renewed until released)', (value) => value === -1),
    aLease,
  ),
  timeUnit: oneOf(...(Object.keys(UNIT_MS) as TimeUnit[])),
  retryTimes: wholeNumber(0),
  sleepMills: aDuration,
  status: wholeNumber(400, 599),
  namespace: aString,
  name: someText,
  maxWaiters: wholeNumber(0),
  mode: oneOf('read', 'write'),
  fencing: aBoolean,
  cooldown: aDuration,
  minReplicas: wholeNumber(0),
};
export const httpOnlyRules: Rules<HttpOnlyOptions> = {
  onUnavailable: oneOf('reject', 'proceed'),
  forwardErrors: aBoolean,
  abortGrace: aDuration,
};
export const callRules: Rules<CallOptions<unknown[]>> = {
  key: either(templates, aFunction),
  permits: either(aPermitCount, aFunction),
  errorMsg: either(aString, aFunction),
  skip: aFunction,
};
export const aSignal = rule<AbortSignal>('an AbortSignal', (value) => value instanceof AbortSignal);
const aLock = rule<Lock>('a Lock', (value) => typeof (value as Lock | null)?.unlock === 'function');

function hint(names: string[], advice: string): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, advice]));
}

/** What to say about an option that is misnamed, or that belongs to another function. */
export const hints = {
  ...hint(['value'], 'Java\'s "value" is "key" here.'),
  ...hint(['fallbackMethod'], 'Java\'s "fallbackMethod" is "fallback" here.'),
  ...hint(['ttl', 'lease', 'leaseTime'], 'Did you mean "expireTime"?'),
  ...hint(['wait', 'waitTime'], 'Did you mean "timeOut"?'),
  ...hint(['retries'], 'Did you mean "retryTimes"?'),
  ...hint(['message'], 'Did you mean "errorMsg"?'),
  ...hint(['sysCode'], 'Give it to createLocker.'),
  ...hint(Object.keys(httpOnlyRules), 'It is for the HTTP middleware only.'),
  ...hint(['signal', 'owner'], 'It is for lock, tryLock and withLock only.'),
  ...hint(['skip', 'fallback'], 'Give it to a middleware or a decorator.'),
};

export const manualSchema: Schema<ManualOptions> = {
  rules: {
    ...commonRules,
    permits: aPermitCount,
    errorMsg: aString,
    signal: aSignal,
    owner: aLock,
  },
  hints: { ...hints, key: 'The key is the first argument.' },
};
export const defaultsSchema: Schema<DefaultOptions> = {
  rules: {
    ...commonRules,
    ...httpOnlyRules,
    permits: aPermitCount,
    errorMsg: aString,
    key: templates,
  },
  hints,
};

export const lockerSchema: Schema<LockerOptions> = {
  rules: {
    redis: aRedis,
    store: oneOf('memory'),
    sysCode: aString,
    instance: rule(
      'a name of up to 255 characters, without spaces or braces and not ending in ":write"',
      isInstanceName,
    ),
    defaults: rule('an object', (value) => typeof value === 'object'),
    redisTimeout: wholeNumber(1, LONGEST_TIMER_MS),
    watchdogTimeout: wholeNumber(3, LONGEST_TIMER_MS),
    reentrant: aBoolean,
  },
  hints: hint(Object.keys(defaultsSchema.rules), 'Lock options go under "defaults".'),
};
export const closeSchema: Schema<CloseOptions> = {
  rules: { drainMs: aDuration, force: aBoolean },
};

type Durations = Pick<CommonOptions, 'timeOut' | 'expireTime' | 'timeUnit'>;

/** Validates one layer of lock options, and turns its durations into milliseconds. */
export function readOptions<Options extends Durations>(
  options: Options,
  schema: Schema,
  where: string,
): Options {
  const layer = validate(options, schema, where);
  if (layer.timeUnit === undefined) return layer;
  for (const name of ['timeOut', 'expireTime'] as const) {
    const value = layer[name];
    if (value === undefined || value === -1) continue;
    const ms = Math.max(Math.round(value * UNIT_MS[layer.timeUnit]), Math.sign(value));
    if (ms > LONGEST_MS) {
      throw configError(`${name} of ${where} is over 100 years. Check timeUnit.`);
    }
    layer[name] = ms;
  }
  return layer;
}

/** As `readOptions`, for a layer that others build on. They do not inherit its `timeUnit`. */
export function readBaseOptions<Options extends Durations>(
  options: Options,
  schema: Schema,
  where: string,
): Options {
  const layer = readOptions(options, schema, where);
  const { timeUnit = 'milliseconds', timeOut, expireTime } = layer;
  if (timeUnit !== 'milliseconds' && timeOut === undefined && expireTime === undefined) {
    const advice = 'It scales only the timeOut and expireTime written beside it.';
    process.emitWarning(`timeUnit of ${where} has no effect. ${advice}`, 'ReqlockWarning');
  }
  return layer;
}
