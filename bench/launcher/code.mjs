// A digest of an object's machine code and data, and of those of its cubins. It is read with binutils and cuobjdump.
// Symbols and strings of the host are left out, since nvcc's unit id is in them and may differ between two plain runs.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const CUOBJDUMP = path.resolve(import.meta.dirname, '../../.tools/cuobjdump/bin/cuobjdump');
const SECTION = /^\s*\[\s*\d+\] (\S+)\s+(\S+)\s+[0-9a-f]+ ([0-9a-f]+) ([0-9a-f]+) /gm;
const CODE_AND_DATA = /^\.(text|data|rodata\.cst|nv\.constant|nv\.global\.init|hip_fatbin)/;

const digest = (data) => createHash('sha256').update(data).digest('hex');

function sectionsOf(file) {
  const bytes = fs.readFileSync(file);
  const table = execFileSync('readelf', ['-SW', file], { encoding: 'latin1', maxBuffer: 1 << 30, stdio: 'pipe' });
  const wanted = [...table.matchAll(SECTION)].filter(([, name, type]) => CODE_AND_DATA.test(name) && type !== 'NOBITS');
  const contentOf = ([, , , offset, size]) => bytes.subarray(Number(`0x${offset}`)).subarray(0, Number(`0x${size}`));
  return { digests: wanted.map((section) => digest(contentOf(section))), hasCubins: /nv_(rel)?fatbin /.test(table) };
}

export function codeOf(object) {
  const { digests, hasCubins } = sectionsOf(object);
  if (!hasCubins) return digest(digests.join());
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-cubins-'));
  try {
    execFileSync(CUOBJDUMP, ['-xelf', 'all', object], { cwd, stdio: 'pipe' });
    const cubins = fs.readdirSync(cwd).map((name) => sectionsOf(`${cwd}/${name}`).digests.join());
    return digest([digests, ...cubins.sort()].join('\n'));
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}
