// Finds the text that JavaScript makes of a missing value, as in `'user:' + undefined`. Every caller
// with that accident has the same name for its record, and so would get another's result.
import { unescape } from 'node:querystring';
import { keyError } from '../errors.js';

const CERTAIN = /undefined(?!\p{L})|\[object \w+\]|Invalid Date/u;
const NULL = /(?<![\p{L}\p{N}])null(?![\p{L}\p{N}])/u;
const NAN = /(?<![\p{L}\p{N}])NaN(?![\p{L}\p{N}])/u;
/** Null is a family name. */
const MAIL_ADDRESS = /(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+/g;
/** Random base64 has "NaN" between two signs once in a few million ids. */
const BASE64 = /[\w+/-]{20,}/g;

/** The word that shows an accident in `text`, if there is one. */
export function findAccident(text: string): string | undefined {
  // Speed only. With `noHeaders` in http/capture.ts, first idempotent requests gain about 10%.
  if (!CERTAIN.test(text) && !text.includes('null') && !text.includes('NaN')) return undefined;
  const found =
    CERTAIN.exec(text) ??
    NULL.exec(text.replace(MAIL_ADDRESS, '')) ??
    NAN.exec(text.replace(BASE64, (run) => (looksRandom(run) ? '' : run)));
  return found?.[0];
}

/** For a scope, or the key of a record. `subject` names the text in the error. */
export function refuseAccident(text: string, subject: string): string {
  const word = findAccident(text.includes('%') ? unescape(text) : text);
  if (word) throw keyError(`${subject} has "${word}" in the place of a value`);
  // A parser gives this one character for all bytes that it cannot decode, such as those of GBK.
  if (text.includes('\uFFFD')) throw keyError(`${subject} was not sent as UTF-8`);
  return text;
}

/** Mixed case, with more capitals than a few names in camel case have. */
function looksRandom(run: string): boolean {
  const rest = run.replaceAll('NaN', '');
  return /[a-z][A-Z]/.test(rest) && rest.match(/[A-Z]/g)!.length > 4;
}
