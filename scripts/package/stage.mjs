// Lays out an installation that needs nothing but glibc: the npm package, its dependencies, and runtime/.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { buildNative } from '../../native/build.mjs';
import { installConda, root, run } from '../setup.mjs';
import { PACKAGING } from '../tools.mjs';
import { copyNode } from './node.mjs';

const UNUSED = /\.(map|[cm]?ts|md)$|\/(tests?|docs?)$/;
const LICENCE = /^(licen[cs]e|copying|notice)/i;

const readelf = (option, file) =>
  execFileSync('readelf', [option, '-W', file], { encoding: 'utf8', maxBuffer: 1 << 26 });

function copyDependencies(folder) {
  const { packages } = JSON.parse(fs.readFileSync(`${root}/package-lock.json`, 'utf8'));
  for (const [place, { dev, devOptional, peer }] of Object.entries(packages)) {
    const isNeeded = place && !dev && !devOptional && !peer && !/@types\/|-musl$/.test(place);
    if (!isNeeded || !fs.existsSync(`${root}/${place}`)) continue;
    const filter = (file) => {
      const inside = file.slice(`${root}/${place}`.length);
      return inside !== '/node_modules' && (LICENCE.test(path.basename(file)) || !UNUSED.test(inside));
    };
    fs.cpSync(`${root}/${place}`, `${folder}/${place}`, { recursive: true, filter });
  }
}

/** The programs are static, and the libraries are linked against an old glibc, so all run on any later one. */
async function compileNative(folder) {
  const sysroot = `${installConda('sysroot', PACKAGING.conda.sysroot)}/${os.machine()}-conda-linux-gnu/sysroot`;
  const againstOldGlibc = [`--sysroot=${sysroot}`, ...['-B', '-L'].map((option) => `${option}${sysroot}/usr/lib64`)];
  const failure = await buildNative(`${folder}/dist/native`, { flags: ['-Werror'], libraryFlags: againstOldGlibc });
  if (failure) throw new Error(failure);
  const notice = 'The programs in dist/native are linked with the GNU C Library. native/build.mjs links them anew.';
  const licence = fs.readFileSync(`${sysroot}/usr/share/licenses/glibc/COPYING.LIB`, 'utf8');
  fs.writeFileSync(`${folder}/runtime/LICENSE-glibc`, `${notice}\n\n${licence}`);
}

export async function stage(folder, project) {
  fs.mkdirSync(`${folder}/runtime`, { recursive: true });
  const isSource = (file) => !/\/(__pycache__|\.kiln|\.\w+_cache)$/.test(file);
  for (const name of [
    'package.json',
    'README.md',
    'LICENSE',
    ...project.files.filter((one) => !/^(dist$|!)/.test(one)),
  ])
    fs.cpSync(`${root}/${name}`, `${folder}/${name}`, { recursive: true, filter: isSource });
  run(process.execPath, ['scripts/build.mjs', '--no-native', `${folder}/dist`]);
  copyDependencies(folder);
  copyNode(`${folder}/runtime`);
  run(`${folder}/runtime/node`, [`${folder}/dist/write-code-cache.js`]);
  await compileNative(folder);
}

/** The N of the oldest glibc 2.N that has every symbol that the installation's binaries use. */
export function glibcNeededBy(folder) {
  const isBinary = (file) => /\.node$|^runtime\/(node$|lib\/)|^dist\/native\/[a-z-]+$/.test(file);
  const binaries = fs.readdirSync(folder, { recursive: true }).filter(isBinary);
  const versions = binaries.flatMap((file) => [...readelf('-V', `${folder}/${file}`).matchAll(/GLIBC_2\.(\d+)/g)]);
  return Math.max(...versions.map(([, minor]) => Number(minor)));
}
