// Lays out an installation that needs nothing but glibc and libstdc++: the npm package, its dependencies, and runtime/.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { installConda, root, run } from '../setup.mjs';
import { conda } from '../tools/package.mjs';

/** `relocate` runs on a build farm's workers, which must be x86-64, as the machine that sends it must. */
const PROGRAMS = ['client', 'trace', 'watch', ...(process.arch === 'x64' ? ['relocate'] : [])];
const LIBRARIES = ['realpath', 'park', 'park-clang', 'catch'];
/** Those that every manylinux system has. */
const SYSTEM_LIBRARY = /^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*)\.so/;
const UNUSED = /\.(map|[cm]?ts|md)$|\/(dist-es|dist-types|tests?|docs?)$/;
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

function copyNode(runtime) {
  const node = fs.realpathSync(process.execPath);
  const needed = [...readelf('-d', node).matchAll(/Shared library: \[(.*)\]/g)].map(([, library]) => library);
  const prefix = path.resolve(node, '../..');
  const licence = ['LICENSE', 'share/doc/nodejs/LICENSE'].map((file) => `${prefix}/${file}`).find(fs.existsSync);
  const obstacle = needed.find((library) => !SYSTEM_LIBRARY.test(library));
  if (obstacle || !licence) {
    const fault = obstacle ? `needs ${obstacle}` : `has no LICENSE in ${prefix}`;
    throw new Error(`${node} ${fault}; run this with the Node project's own build of Node`);
  }
  fs.copyFileSync(node, `${runtime}/node`);
  fs.copyFileSync(licence, `${runtime}/LICENSE-node`);
}

/** The programs are static, and the libraries are linked against an old glibc, so all run on any later one. */
function compileNative(runtime, buildId) {
  const sysroot = `${installConda('sysroot', conda.sysroot)}/${os.machine()}-conda-linux-gnu/sysroot`;
  const againstOldGlibc = [`--sysroot=${sysroot}`, ...['-B', '-L'].map((option) => `${option}${sysroot}/usr/lib64`)];
  for (const name of [...PROGRAMS, ...LIBRARIES]) {
    // src/base/install.ts links them in the same ways.
    const needs = name === 'catch' ? ['-ffreestanding', '-nostdlib', '-Wl,--no-as-needed', '-l:libdl.so.2'] : ['-ldl'];
    const linking = PROGRAMS.includes(name) ? ['-static'] : [...againstOldGlibc, '-shared', '-fPIC', ...needs];
    run('cc', [
      '-O1',
      '-s',
      `-DBUILD_ID="${buildId}"`,
      '-D_GNU_SOURCE=',
      ...JSON.parse(fs.readFileSync(`${root}/native/programs.json`, 'utf8'))[name].map((file) => `native/${file}`),
      '-o',
      `${runtime}/${name}`,
      ...linking,
    ]);
  }
  const notice = `${PROGRAMS.join(', ')}: linked with the GNU C Library. Their sources are in ../native, to link them anew.`;
  const licence = fs.readFileSync(`${sysroot}/usr/share/licenses/glibc/COPYING.LIB`, 'utf8');
  fs.writeFileSync(`${runtime}/LICENSE-glibc`, `${notice}\n\n${licence}`);
}

export function stage(folder, project) {
  fs.mkdirSync(`${folder}/runtime`, { recursive: true });
  const isSource = (file) => !/\/(__pycache__|\.kiln|\.\w+_cache)$/.test(file);
  for (const name of [
    'package.json',
    'README.md',
    'LICENSE',
    ...project.files.filter((one) => !/^(dist$|!)/.test(one)),
  ])
    fs.cpSync(`${root}/${name}`, `${folder}/${name}`, { recursive: true, filter: isSource });
  run(process.execPath, ['scripts/build.mjs', `${folder}/dist`]);
  copyDependencies(folder);
  copyNode(`${folder}/runtime`);
  compileNative(`${folder}/runtime`, /native\/(\w+)-/.exec(fs.readFileSync(`${folder}/dist/kiln`, 'utf8'))[1]);
}

/** The N of the oldest glibc 2.N that has every symbol that the installation's binaries use. */
export function glibcNeededBy(folder) {
  const isBinary = (file) => /\.node$|^runtime\/[a-z-]+$/.test(file);
  const binaries = fs.readdirSync(folder, { recursive: true }).filter(isBinary);
  const versions = binaries.flatMap((file) => [...readelf('-V', `${folder}/${file}`).matchAll(/GLIBC_2\.(\d+)/g)]);
  return Math.max(...versions.map(([, minor]) => Number(minor)));
}
