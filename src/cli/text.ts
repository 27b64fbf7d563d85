import { isUtf8 } from 'node:buffer';

/** What a terminal would obey, reorder or not show. A plain space is none of these. */
const UNPRINTABLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
/** Bytes that are not UTF-8 become the lone surrogates from here on, which no real key has. */
const RAW_BYTES = 0xdc00;

export function escapeUnprintable(text: string): string {
  const escapeUnit = (unit: string): string =>
    `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNPRINTABLE, (character) => character.split('').map(escapeUnit).join(''));
}

/** JSON.stringify by itself lets DEL, the C1 controls and the bidirectional marks through. */
export function toJson(value: unknown): string {
  return escapeUnprintable(JSON.stringify(value));
}

/** The text itself if it reads as one word, or else a JSON string. */
export function quote(text: string): string {
  return /^[^" ]+$/.test(text) && text.search(UNPRINTABLE) < 0 ? text : toJson(text);
}

/** The text that `quote` printed as this JSON string, if it did. */
export function unquote(printed: string): string | undefined {
  try {
    const text: unknown = JSON.parse(printed);
    return typeof text === 'string' && quote(text) === printed ? text : undefined;
  } catch {
    return undefined;
  }
}

export function fromBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return Array.from(bytes, (byte) =>
    String.fromCharCode(byte < 0x80 ? byte : RAW_BYTES + byte),
  ).join('');
}

export function toBytes(text: string): Buffer {
  // Latin-1 keeps the low byte of each unit.
  return Buffer.from(text, text.isWellFormed() ? 'utf8' : 'latin1');
}
