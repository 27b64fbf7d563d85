/** Rewrites a text on its way into a key. */
export type Spelling = (text: string) => string;

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi;

export const asSent: Spelling = (text) => text;

export const lowerUuids: Spelling = (text) =>
  text.includes('-') ? text.replace(UUID, (uuid) => uuid.toLowerCase()) : text;

/**
 * The keys that `build` gives, and also those with every UUID in lower case. The lower-case keys
 * make all spellings of a UUID exclude each other. The keys as sent are what Java and format 2 lock.
 */
export function withLowerUuids(build: (spell: Spelling) => string[]): string[] {
  let hasUpperCase = false;
  const sent = build((text) => {
    hasUpperCase ||= lowerUuids(text) !== text;
    return text;
  });
  return hasUpperCase ? [...new Set([...sent, ...build(lowerUuids)])] : sent;
}
