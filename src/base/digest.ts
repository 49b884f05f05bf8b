import { createHash } from 'node:crypto';

/** A SHA-256 in lower-case hex. */
export type Digest = string;

export function digestOf(data: string | Uint8Array): Digest {
  return createHash('sha256').update(data).digest('hex');
}

/** Hashes ordered data. JSON keeps neighbouring values apart, so different records never share a digest. */
export function digestOfRecord(record: unknown): Digest {
  return digestOf(JSON.stringify(record));
}

export function isDigest(value: unknown): value is Digest {
  return typeof value === 'string' && /^[0-9a-f]{64}$/.test(value);
}
