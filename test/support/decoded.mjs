// What a compiler's output says, as binutils and the vendors' tools read it. The order of DWARF's strings, the bytes
// of compressed data, temporary names and the unit id are left out.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const CUOBJDUMP = path.resolve(import.meta.dirname, '../../.tools/cuobjdump/bin/cuobjdump');
const DEVICE_CODE = /^(\.nv_fatbin|__nv_relfatbin|\.hip_fatbin)$/;

const run = (tool, args, cwd) =>
  execFileSync(tool, args, { cwd, encoding: 'latin1', maxBuffer: 1 << 30, stdio: ['ignore', 'pipe', 'pipe'] });

const withoutIds = (text) =>
  text
    .replace(/_[0-9a-f]{8}(?=_\d+_[a-z]+_cu_)/g, '_ID')
    .replace(/(__hip_(cuid|fatbin|gpubin_handle))_[0-9a-f]+/g, '$1')
    .replace(/(nv_debug_ptx_txt)\.\d+/g, '$1');

function sectionsOf(file) {
  const rows = run('readelf', ['-SW', file]).matchAll(/^ +\[ *\d+\] (\S+) +\S+ +[0-9a-f]{16} (\S+) (\S+)/gm);
  const bytes = fs.readFileSync(file);
  const number = (hex) => Number.parseInt(hex, 16);
  return [...rows].map(([, name, at, size]) => [name, bytes.subarray(number(at), number(at) + number(size))]);
}

/** For nvcc's objects, less the files that hold generated text, whose number differs too. */
function dwarfOf(file, isNvccs) {
  const dump = (what) =>
    withoutIds(run('readelf', ['-W', `--debug-dump=${what}`, file]))
      .replace(/\(indirect (line )?string, offset: \w+\): |\(offset: \w+\): /g, '')
      .split('\n');
  if (!isNvccs) return [...dump('info'), ...dump('rawline')];
  const own = [...dump('info').filter((line) => /DW_AT_(name|comp_dir)/.test(line)), ...dump('decodedline')];
  return own.filter((line) => !/tmpxft_|\/proc\/self\/fd\//.test(line)).map((line) => line.replace(/^ +<\w+>/, ''));
}

function ofElf(file, isNvccs) {
  const isCompared = (name) => /^\.(text|rodata|data|note|eh_frame)/.test(name);
  const sections = sectionsOf(file).filter(([name]) => isCompared(name));
  return {
    sections: sections.map(([name, bytes]) => withoutIds(`${name} ${bytes.toString('latin1')}`)),
    dwarf: dwarfOf(file, isNvccs),
  };
}

function ofFatbin(file, folder) {
  for (const option of ['-xelf', '-xptx']) {
    const isListed = run(CUOBJDUMP, [option.replace('x', 'l'), '-all', file]) !== '';
    if (isListed) run(CUOBJDUMP, [option, 'all', '-all', file], folder);
  }
  const images = fs.readdirSync(folder).sort();
  return {
    headers: run(CUOBJDUMP, ['-all', '-ptx', file]).match(/^(Fatbin|arch|identifier|compressed|ptxasOptions).*/gm),
    images: images.map((name) => ofDeviceImage(`${folder}/${name}`)),
  };
}

function ofDeviceImage(file) {
  if (file.endsWith('.ptx')) return withoutIds(fs.readFileSync(file, 'latin1')).split('\n');
  // The note holds ptxas's command line, with its temporary names.
  const sections = sectionsOf(file).filter(([name]) => /debug|text/.test(name));
  // The two lengths that start the table of PTX lines count the digits of the number in its one file's name.
  const from = (name) => (name.endsWith('debug_line_sass') ? 10 : 0);
  return sections.map(([name, bytes]) => withoutIds(`${name} ${bytes.toString('latin1', from(name))}`));
}

function ofBundle(bytes, folder) {
  fs.writeFileSync(`${folder}/bundle`, bytes);
  const bundler = (...args) => run('clang-offload-bundler-22', ['--type=o', '--input=bundle', ...args], folder);
  const targets = bundler('--list').match(/^hip.*/gm);
  return targets.sort().map((target) => {
    bundler('--unbundle', `--targets=${target}`, '--output=code');
    return ofElf(`${folder}/code`);
  });
}

export function decoded(file) {
  const folder = fs.mkdtempSync(`${os.tmpdir()}/kiln-decoded-`);
  try {
    if (/\.(ptx|cubin)$/.test(file)) return ofDeviceImage(file);
    if (file.endsWith('.fatbin')) return ofFatbin(file, folder);
    const [name, code] = sectionsOf(file).find(([one]) => DEVICE_CODE.test(one)) ?? [];
    const isHip = name === '.hip_fatbin';
    return {
      ...ofElf(file, code && !isHip),
      device: code && (isHip ? ofBundle(code, folder) : ofFatbin(file, folder)),
    };
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}
