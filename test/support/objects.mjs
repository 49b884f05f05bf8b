// Compares outputs with binutils, so that the oracle shares no code with Kiln.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import lz4 from 'lz4-napi';

const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const tool = (name, ...args) => execFileSync(name, args, { encoding: 'latin1', maxBuffer: 1 << 30 });

const FATBIN = Buffer.from('50ed55ba01001000', 'hex');
const LZ4_FLAG = 0x2000;

/** The entries of a file's one fat binary. A cubin with new file times is compressed by another library than NVIDIA's. */
function unpackedFatbin(bytes) {
  const start = bytes.indexOf(FATBIN) + 16;
  const parts = [];
  for (let at = start; at < start + bytes.readUInt32LE(start - 8); ) {
    const header = Buffer.from(bytes.subarray(at, at + bytes.readUInt32LE(at + 4)));
    const [kind, size, packedSize, flags] = [header[0], ...[8, 16, 40].map((field) => header.readUInt32LE(field))];
    const payload = bytes.subarray(at + header.length, at + header.length + size);
    const input = payload.subarray(0, packedSize);
    at += header.length + size;
    if (kind !== 2 || packedSize === 0) parts.push(header, payload);
    else if (flags & LZ4_FLAG)
      parts.push(header.fill(0, 8, 20), lz4.uncompressSync(Buffer.concat([header.subarray(56, 60), input])));
    else parts.push(header.fill(0, 8, 20), execFileSync('zstd', ['-dc'], { input, maxBuffer: 1 << 30 }));
  }
  return Buffer.concat(parts);
}

/**
 * What must be equal between two outputs. Most are compared byte for byte. nvcc's objects name a
 * temporary file in the FILE symbol and in debug strings, so there it is every symbol, relocation
 * and other section, and the line table as decoded.
 */
export function meaning(file) {
  const bytes = fs.readFileSync(file);
  if (file.endsWith('.d')) return bytes.toString();
  if (!bytes.includes('tmpxft_') || bytes.toString('latin1', 0, 4) !== '\x7fELF') return digest(bytes);
  const parts = {};
  for (const section of tool('objdump', '-s', '-r', file)
    .split(/^(?=Contents of section |RELOCATION RECORDS FOR )/m)
    .slice(1)) {
    const [title] = section.split('\n');
    if (title.includes('.note.nv.tkinfo:'))
      parts[title] = wording(bytes.toString('latin1').match(/tmpxft_\S+ -[^\0]*/)?.[0] ?? '');
    else if (
      /^Contents of section (\.nv_|__nv_rel)fatbin:/.test(title) &&
      bytes.indexOf(FATBIN) === bytes.lastIndexOf(FATBIN)
    )
      parts[title] = digest(unpackedFatbin(bytes));
    else if (!title.includes('.debug_')) parts[title] = digest(`${parts[title]}${section}`);
  }
  const symbols = tool('readelf', '-sW', file).split('\n');
  parts.symbols = digest(symbols.filter((line) => !line.includes(' FILE ')).join('\n'));
  const lines = tool('readelf', '-W', '--debug-dump=decodedline', file).split('\n');
  parts.lines = digest(lines.filter((line) => !line.includes('tmpxft_')).join('\n'));
  return parts;
}

/** Messages less what varies between two plain runs. */
export function wording(text) {
  return text
    .replace(/tmpxft_[0-9a-f]+_[0-9a-f]+(-\d+)?/g, 'tmpxft')
    .replace(/(?<=\/tmp\/[\w-]+)-[0-9a-f]{6}(?=\.o\b|\/[\w-]+\.o\b)/g, '')
    .replace(/Compile time = [\d.]+ ms/g, 'Compile time');
}
