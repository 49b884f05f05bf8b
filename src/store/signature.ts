// The encoding of a candidate in a shared cache or an export: one line of text.
//
//   CHECKSUM SIGNATURE JSON
//
// The checksum is a SHA-256 and the signature an HMAC-SHA-256 under the team key, or `-`. Both cover the entry's key,
// so a line cannot be moved to another. The JSON names every blob by its digest, so they cover the content too. Each
// line stands alone: a writer passes on others' lines untouched.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { type Digest, digestOf } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { isPortable, type Portable } from './candidates.ts';

const LINE = /^([0-9a-f]{64}) ([0-9a-f]{64}|-) (.*)$/s;

const covered = (key: Digest, json: string): string => `kiln result 1\n${key}\n${json}`;
const sign = (text: string, teamKey: string): string => createHmac('sha256', teamKey).update(text).digest('hex');

export function signEntry(
  key: Digest,
  { facts, variant, blobs, result }: Portable,
  teamKey: string | undefined,
): string {
  const json = JSON.stringify({ facts, variant, blobs, result });
  const text = covered(key, json);
  return `${digestOf(text)} ${teamKey ? sign(text, teamKey) : '-'} ${json}`;
}

/** Without a team key, signatures are not looked at. */
export function verifyEntry(key: Digest, line: string, teamKey: string | undefined): Portable | 'damaged' | 'unsigned' {
  const [, checksum, signature = '', json = ''] = LINE.exec(line) ?? [];
  const text = covered(key, json);
  if (checksum !== digestOf(text)) return 'damaged';
  if (teamKey && (signature === '-' || !timingSafeEqual(Buffer.from(signature), Buffer.from(sign(text, teamKey))))) {
    return 'unsigned';
  }
  const value: unknown = attempt(() => JSON.parse(json));
  if (!isPortable(value)) return 'damaged';
  return { facts: value.facts, variant: value.variant, blobs: value.blobs, result: value.result, foreign: true };
}

export function isSigned(line: string): boolean {
  return line[65] !== '-';
}
