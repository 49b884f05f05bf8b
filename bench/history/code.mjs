// A digest of an output's machine code, data and global symbols, and of those of its cubins. It is read with binutils and
// cuobjdump. Debug information is left out, and so is nvcc's unit id, which may differ between two plain runs.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const OWN_CUOBJDUMP = path.resolve(import.meta.dirname, '../../.tools/cuobjdump/bin/cuobjdump');
const CUOBJDUMP = fs.existsSync(OWN_CUOBJDUMP) ? OWN_CUOBJDUMP : 'cuobjdump';
const SECTION = /^\s*\[\s*\d+\] (\S+)\s+(\S+)\s+[0-9a-f]+ ([0-9a-f]+) ([0-9a-f]+) /gm;
const CODE_AND_DATA = /^\.(text|data|rodata|tdata|nv\.constant|nv\.global\.init|hip_fatbin)/;
const BUNDLE = '__CLANG_OFFLOAD_BUNDLE__';
const UNIT_ID = /_[0-9a-f]{8}_\d+_/;

const digest = (data) => createHash('sha256').update(data).digest('hex');
const readelf = (...args) => execFileSync('readelf', args, { encoding: 'latin1', maxBuffer: 1 << 30, stdio: 'pipe' });

/** A name that holds a unit id loses its digits, and the padding that its length decides. */
const withoutUnitIds = (text) =>
  UNIT_ID.test(text)
    ? text.replace(/\w+/g, (word) => (UNIT_ID.test(word) ? word.replace(/[0-9a-f]/g, '') : word)).replace(/\0+/g, '\0')
    : text;

function ofElf(file, bytes) {
  const table = readelf('-SW', file);
  const sections = [...table.matchAll(SECTION)]
    .filter(([, name, type]) => CODE_AND_DATA.test(name) && type !== 'NOBITS')
    .map(([, , , offset, size]) => bytes.subarray(Number(`0x${offset}`)).subarray(0, Number(`0x${size}`)))
    .flatMap((content) => ofBundle(content) ?? digest(withoutUnitIds(content.toString('latin1'))));
  const symbols = [...readelf('-sW', file).matchAll(/ (?:GLOBAL|WEAK|UNIQUE) .* (\S+)$/gm)].map(([, name]) => name);
  const device = /nv_(rel)?fatbin /.test(table) ? ofFatBinary(file) : [];
  return [...sections, ...symbols.map(withoutUnitIds).sort(), ...device];
}

/** The code objects of an offload bundle that is not compressed. Undefined for any other bytes. */
function ofBundle(bytes) {
  if (bytes.toString('latin1', 0, BUNDLE.length) !== BUNDLE) return undefined;
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-code-objects-'));
  const number = (at) => Number(bytes.readBigUInt64LE(at));
  let at = BUNDLE.length + 8;
  try {
    return Array.from({ length: number(BUNDLE.length) }, () => {
      fs.writeFileSync(`${folder}/code`, bytes.subarray(number(at), number(at) + number(at + 8)));
      at += 24 + number(at + 16);
      return codeOf(`${folder}/code`);
    });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

/** cicc may number registers differently in two plain runs, so PTX counts only where there is no cubin. */
function ofFatBinary(file) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-cubins-'));
  try {
    for (const option of ['-xelf', '-xptx'])
      if (fs.readdirSync(cwd).length === 0) execFileSync(CUOBJDUMP, [option, 'all', file], { cwd, stdio: 'pipe' });
    return fs
      .readdirSync(cwd)
      .map((name) => codeOf(`${cwd}/${name}`))
      .sort();
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

/** A file of any other format counts by its bytes. */
export function codeOf(file) {
  const bytes = fs.readFileSync(file);
  const magic = bytes.toString('latin1', 0, 4);
  if (magic === '\x7fELF') return digest(ofElf(file, bytes).join('\n'));
  if (magic === 'P\xedU\xba') return digest(ofFatBinary(file).join('\n'));
  if (file.endsWith('.ptx')) return digest(withoutUnitIds(bytes.toString('latin1').replace(/^\s*\.file\s.*/gm, '')));
  return digest(bytes);
}
