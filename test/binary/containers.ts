// Writers for the containers that no installed tool makes, and for inconsistent ones.
import { createHash } from 'node:crypto';
import zlib from 'node:zlib';
import { loadZstd } from '../../src/base/zstd.ts';

const zstd = await loadZstd();

/** Little-endian fields, as [bytes, value]. */
export function pack(...fields: [number, number][]): Buffer {
  return Buffer.concat(
    fields.map(([size, value]) => {
      const bytes = Buffer.alloc(8);
      bytes.writeBigUInt64LE(BigInt(value));
      return bytes.subarray(0, size);
    }),
  );
}

export function bundle(entries: [target: string, code: Uint8Array][]): Buffer {
  const ids = entries.map(([target]) => Buffer.from(`hipv4-amdgcn-amd-amdhsa--${target}`));
  let offset = ids.reduce((size, id) => size + 24 + id.length, 32);
  const table = entries.flatMap(([, code], index) => {
    const id = ids[index] as Buffer;
    offset += code.length;
    return [pack([8, offset - code.length], [8, code.length], [8, id.length]), id];
  });
  const payloads = entries.map(([, code]) => code);
  return Buffer.concat([Buffer.from('__CLANG_OFFLOAD_BUNDLE__'), pack([8, entries.length]), ...table, ...payloads]);
}

export function compressedBundle(plain: Buffer, version: number, method: 'zlib' | 'zstd', size = plain.length): Buffer {
  const data = method === 'zlib' ? zlib.deflateSync(plain) : zstd.compress(plain);
  const width = version === 3 ? 8 : 4;
  const total = version === 1 ? [] : [pack([width, 16 + 2 * width + data.length])];
  const hash = createHash('md5').update(plain).digest().subarray(0, 8);
  const start = [Buffer.from('CCOB'), pack([2, version], [2, method === 'zlib' ? 0 : 1])];
  return Buffer.concat([...start, ...total, pack([width, size]), hash, data]);
}

export interface FatbinEntry {
  kind: number;
  arch: number;
  payload: Uint8Array;
  flags?: number;
  unpackedSize?: number;
}

export function fatbin(entries: FatbinEntry[]): Buffer {
  const body = entries.map(({ kind, arch, payload, flags = 0, unpackedSize = 0 }) => {
    const entry = Buffer.alloc(64 + Math.ceil(payload.length / 8) * 8);
    pack([2, kind], [2, 0x101], [4, 64], [8, entry.length - 64], [4, unpackedSize && payload.length]).copy(entry);
    pack([4, arch], [8, 0], [8, flags], [8, 0], [8, unpackedSize]).copy(entry, 28);
    entry.set(payload, 64);
    return entry;
  });
  const content = Buffer.concat(body);
  return Buffer.concat([pack([4, 0xba55ed50], [2, 1], [2, 16], [8, content.length]), content]);
}

/** Version 2, with one image and one metadata-only entry. */
export function offloadBinaryV2(arch: string, code: Buffer): Buffer {
  const strings = Buffer.from(`arch\0${arch}\0`);
  const imageAt = 136 + strings.length;
  return Buffer.concat([
    pack([4, 0xad10ff10], [4, 2], [8, imageAt + code.length], [8, 32], [8, 2]),
    pack([2, 1], [2, 4], [4, 0], [8, 112], [8, 1], [8, imageAt], [8, code.length]),
    pack([2, 0], [2, 4], [4, 1], [8, 112], [8, 1], [8, imageAt], [8, code.length]),
    pack([8, 136], [8, 141], [8, arch.length]),
    strings,
    code,
  ]);
}

/** With BSD names, which may hold anything. */
export function ar(members: [name: string, content: Uint8Array][]): Buffer {
  const parts = members.flatMap(([text, content]) => {
    const name = Buffer.from(text);
    const size = name.length + content.length;
    const header = `${`#1/${name.length}`.padEnd(48)}${String(size).padEnd(10)}\`\n`;
    return [Buffer.from(header), name, content, Buffer.from(size % 2 ? '\n' : '')];
  });
  return Buffer.concat([Buffer.from('!<arch>\n'), ...parts]);
}
