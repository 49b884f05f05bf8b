// Compares outputs with binutils, so that the oracle shares no code with Kiln.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';

const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const tool = (name, ...args) => execFileSync(name, args, { encoding: 'latin1', maxBuffer: 1 << 30 });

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
    .replace(/Compile time = [\d.]+ ms/g, 'Compile time');
}
