import { createHash } from 'node:crypto';
import { keyError } from '../errors.js';
import { fingerprint } from './fingerprint.js';
import { toKeyText } from './names.js';
import type { Spelling } from './uuid.js';

/** Turns a value into the text that goes into a key. `subject` names the value in an error. */
export type Filter = (value: unknown, subject: string, spell: Spelling) => string;

export const filters = new Map<string, Filter>([
  ['int', toInteger],
  ['lower', (value, subject) => toKeyText(value, subject).toLowerCase()],
  ['sha256', toSha256],
  ['fingerprint', fingerprint],
]);

/** Works on the text, so that an id of any length stays exact. */
function toInteger(value: unknown, subject: string): string {
  const text = toKeyText(value, subject);
  if (!/^-?\d+$/.test(text)) throw keyError(`${subject} is not an integer`);
  const first = text.search(/[1-9]/);
  return first === -1 ? '0' : (text.startsWith('-') ? '-' : '') + text.slice(first);
}

function toSha256(value: unknown, subject: string): string {
  const text = toKeyText(value, subject, 'To hash all of it, use |fingerprint');
  return createHash('sha256').update(text).digest('hex');
}
